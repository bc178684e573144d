package chaos

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/v1alpha1"
)

func TestTheCheckerFindsDisksThatWentEarlyOrStayed(t *testing.T) {
	start := time.Now()
	version := func(after time.Duration, phase corev1.PersistentVolumePhase, reclaim corev1.PersistentVolumeReclaimPolicy) volumeChange {
		return volumeChange{at: start.Add(after), PersistentVolume: &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "disk", Annotations: map[string]string{v1alpha1.AnnotationRecoverySeal: "sealed"}},
			Spec: corev1.PersistentVolumeSpec{
				PersistentVolumeReclaimPolicy: reclaim, ClaimRef: &corev1.ObjectReference{UID: "claim"},
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{}},
			},
			Status: corev1.PersistentVolumeStatus{Phase: phase, LastPhaseTransitionTime: new(metav1.NewTime(start))},
		}}
	}
	gone := func(c volumeChange) volumeChange {
		c.gone = true
		return c
	}
	bound, released := version(0, "Bound", "Retain"), version(0, "Released", "Retain")
	for name, c := range map[string]struct {
		changes         []volumeChange
		exists          bool
		wrongful, stuck int
	}{
		"bound":                 {[]volumeChange{bound}, true, 0, 0},
		"expired in time":       {[]volumeChange{released, gone(version(keepFor, "Released", "Delete"))}, false, 0, 0},
		"expired early":         {[]volumeChange{released, gone(version(keepFor-time.Second, "Released", "Delete"))}, false, 1, 0},
		"expired while rebound": {[]volumeChange{bound, gone(version(keepFor, "Released", "Delete"))}, false, 1, 0},
		"bound without data":    {[]volumeChange{bound}, false, 1, 0},
		"outlasted":             {[]volumeChange{released}, true, 0, 1},
		"leaked":                {[]volumeChange{released, gone(released)}, true, 0, 1},
	} {
		var v Verdict
		v.judgeDisks(c.changes, func(string) bool { return c.exists })
		NewWithT(t).Expect(v).To(And(HaveField("Wrongful", HaveLen(c.wrongful)), HaveField("Stuck", HaveLen(c.stuck))), name)
	}
}
