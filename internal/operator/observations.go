package operator

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// AnnotationObservations, on Belay's ValidatingWebhookConfiguration, has what admission has seen of finalizers.
// Every replica watches that object and may update it, and tenants can do neither.
const AnnotationObservations = "belay.dev/observed-finalizers"

const (
	// An object's annotations may have 256 KiB in all.
	maxObservationBytes = 160 << 10
	// One namespace's accounts get only a share of that, so that a tenant can't crowd the others out.
	maxNamespaceBytes = 24 << 10
	// lateRemoval is when a finalizer's removal is as likely to be somebody's force as its operator's work.
	lateRemoval = 5 * time.Minute
)

const loosePod = "Pod"

// Observation says that admission saw an account add or remove a finalizer.
type Observation struct {
	Finalizer string `json:"finalizer"`
	// Kinds are written as KIND.GROUP.
	Kinds     []string `json:"kinds"`
	Namespace string   `json:"namespace"`
	Account   string   `json:"account"`
	// Workload is KIND/NAME. It is loosePod for a Pod that belongs to none, and empty where the token named no Pod.
	Workload string `json:"workload,omitempty"`
	Removed  bool   `json:"removed,omitempty"`
}

// Observations is all that has been observed.
type Observations []Observation

// ParseObservations reads the annotation. What can't be read is nothing, since it will be observed again.
func ParseObservations(annotation string) Observations {
	var all Observations
	if json.Unmarshal([]byte(annotation), &all) != nil {
		return nil
	}
	return all
}

func (all Observations) String() string {
	text, _ := json.Marshal(all) // Strings always encode.
	return string(text)
}

func (o Observation) account() Account { return Account{o.Namespace, o.Account} }

func (o Observation) sameButForKinds(other Observation) bool {
	return o.Finalizer == other.Finalizer && o.account() == other.account() && o.Workload == other.Workload && o.Removed == other.Removed
}

// has says whether an observation of one kind is known.
func (all Observations) has(seen Observation) bool {
	return slices.ContainsFunc(all, func(o Observation) bool { return o.sameButForKinds(seen) && slices.Contains(o.Kinds, seen.Kinds[0]) })
}

// with adds an observation of one kind, if there is room. To make room it drops those that are stale.
func (all Observations) with(seen Observation, stale func(Observation) bool) Observations {
	if all.has(seen) {
		return all
	}
	more := slices.Clone(all)
	if i := slices.IndexFunc(more, seen.sameButForKinds); i >= 0 {
		more[i].Kinds = slices.Concat(more[i].Kinds, seen.Kinds)
	} else {
		more = append(more, seen)
	}
	if !more.fits(seen.Namespace) {
		more = slices.DeleteFunc(more, stale)
	}
	if !more.fits(seen.Namespace) {
		return all
	}
	return more
}

func (all Observations) fits(namespace string) bool {
	own := filter(all, func(o Observation) bool { return o.Namespace == namespace })
	return len(own.String()) <= maxNamespaceBytes && len(all.String()) <= maxObservationBytes
}

// about keeps the observations of one finalizer on one kind.
func (all Observations) about(kind schema.GroupKind, finalizer string) Observations {
	return filter(all, func(o Observation) bool { return o.Finalizer == finalizer && slices.Contains(o.Kinds, kind.String()) })
}

// of says whether the observation may be of that suspect.
func (o Observation) of(s Suspect) bool {
	if s.Workload == nil || s.Account != o.account() {
		return false
	}
	ref := s.Workload.Ref
	if ref.Kind == object.KindPod {
		if o.Workload == loosePod {
			return true
		}
		ref = WorkloadOf(s.Workload.Object)
	}
	return o.Workload == "" || o.Workload == workloadName(ref)
}

func workloadName(ref object.Ref) string { return ref.Kind.Kind + "/" + ref.Name }

// Update is an update that admission is asked about.
type Update struct {
	Old, New *object.Object
	// ManagedFields are those of the new object, and FieldManager is the one in the request's options.
	ManagedFields []metav1.ManagedFieldsEntry
	FieldManager  string
	Account       Account
	// Pod is the one that the token is bound to. Its name is empty if there is none.
	Pod object.Mark
	At  time.Time
}

// observations lists what an update says about operators, without their workloads.
func (u Update) observations() (seen Observations) {
	if isApplier(u.FieldManager) {
		return nil
	}
	observe := func(finalizer string, removed bool) {
		seen = append(seen, Observation{
			Finalizer: finalizer, Kinds: []string{u.New.Kind.String()}, Namespace: u.Account.Namespace, Account: u.Account.Name, Removed: removed,
		})
	}
	for _, finalizer := range u.New.FinalizersBy(object.ByOperator) {
		if u.Old.HasFinalizer(finalizer) {
			continue
		}
		// A finalizer that a mutating webhook added to somebody's update belongs to no field manager.
		// But on an object that has no managed fields at all, Kubernetes records none.
		manager := FieldManager(u.ManagedFields, finalizer)
		byCaller := manager != "" || len(u.ManagedFields) == 0
		if byCaller && !isApplier(manager) {
			observe(finalizer, false)
		}
	}
	removed := filter(u.Old.FinalizersBy(object.ByOperator), func(finalizer string) bool { return !u.New.HasFinalizer(finalizer) })
	// An operator removes its own finalizers, from an object that is being deleted. Force comes later, and takes everybody's.
	inTime := u.Old.Terminating() && u.At.Sub(u.Old.Deleted) < lateRemoval
	if inTime && !slices.ContainsFunc(removed, func(finalizer string) bool { return domainOf(finalizer) != domainOf(removed[0]) }) {
		for _, finalizer := range removed {
			observe(finalizer, true)
		}
	}
	return seen
}

func domainOf(finalizer string) string {
	domain, _, _ := strings.Cut(finalizer, "/")
	return domain
}
