package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/recovery"
)

// CheckDisk returns the first objection of an enforcing ProtectionPolicy to the destruction of a kept disk, or nil.
//
// It asks about the volume, and about the recorded claim as if that and its namespace were still there:
// a protected claim can go without an override, as while Belay is down. The override on the volume lifts both.
func (v *View) CheckDisk(pv *corev1.PersistentVolume, record *recovery.Record, now time.Time) (*protection.Refusal, error) {
	volume := object.NewObject(object.KindVolume, &pv.ObjectMeta)
	if protection.Lifted(volume) {
		return nil, nil
	}
	refusals, err := v.CheckDelete(protection.Request{Object: volume, Now: now})
	if err != nil {
		return nil, err
	}
	if record != nil {
		claim, namespace := record.Objects()
		ofClaim, err := v.Set.Protection.Check(protection.Request{Object: claim, Now: now}, formerNamespace{v.liveWorld(), namespace})
		if err != nil {
			return nil, err
		}
		refusals = append(refusals, ofClaim...)
	}
	for _, r := range refusals {
		if !r.Audit {
			return &r, nil
		}
	}
	return nil, nil
}

// formerNamespace is the live cluster, with one namespace as it once was.
type formerNamespace struct {
	liveWorld
	namespace *object.Object
}

func (w formerNamespace) Get(ref object.Ref) (*object.Object, error) {
	if ref == w.namespace.Ref {
		return w.namespace, nil
	}
	return w.liveWorld.Get(ref)
}

func (w formerNamespace) Recall(ref object.Ref) (*object.Object, error) {
	if ref == w.namespace.Ref {
		return w.namespace, nil
	}
	return w.liveWorld.Recall(ref)
}
