package operator

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// fixedList is a mirror of the inventory's that lists those objects, and does nothing else.
type fixedList struct {
	kube.Mirror
	objects []*metav1.PartialObjectMetadata
}

func (l fixedList) ListShowing(_ context.Context, show func(*metav1.ObjectMeta)) (string, error) {
	for _, o := range l.objects {
		show(&o.ObjectMeta)
	}
	return "1", nil
}

func (fixedList) Add(any) error               { return nil }
func (fixedList) Replace([]any, string) error { return nil }

func TestAKindStaysCountedWhileATapComesAndGoes(t *testing.T) {
	g, resource := NewWithT(t), corev1.SchemeGroupVersion.WithResource("configmaps")
	d := &Directory{census: census{taps: map[schema.GroupVersionResource]*censusMirror{}}}
	f, kinds := d.newFollower(), object.Kinds{object.KindConfigMap: {Resource: resource, Deletable: true}}
	var own []*censusMirror
	f.watch = func(_ schema.GroupKind, m *censusMirror) { own = append(own, m) }
	finalized := func(name string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Finalizers: []string{"dns.test/x"}}}
	}
	counted := func() (names []string, err error) {
		f.follow(t.Context(), kinds)
		cohorts, err := d.census.finalized()
		for _, o := range d.census.members(cohorts) {
			names = append(names, o.Name)
		}
		return names, err
	}
	a, b := finalized("a"), finalized("b")

	g.Expect(counted()).Error().To(MatchError(ErrCounting))
	g.Expect(own[0].list(t.Context(), fixedList{objects: []*metav1.PartialObjectMetadata{a}}.ListShowing)).Error().NotTo(HaveOccurred())
	g.Expect(own[0].Replace(nil, "1")).To(Succeed())
	g.Expect(counted()).To(ConsistOf("a"))

	tapping, stopTapping := context.WithCancel(t.Context())
	tap := d.Tap(tapping, resource, fixedList{objects: []*metav1.PartialObjectMetadata{a, b}})
	g.Expect(counted()).To(ConsistOf("a"))
	g.Expect(own[0].ctx.Err()).NotTo(HaveOccurred(), "the census's own watch must last until the tap has listed the kind")

	g.Expect(tap.List(tapping)).Error().NotTo(HaveOccurred())
	g.Expect(tap.Replace(nil, "1")).To(Succeed())
	g.Expect(counted()).To(ConsistOf("a", "b"))
	g.Expect(own[0].ctx.Err()).To(HaveOccurred())
	g.Expect(tap.Add(finalized("c"))).To(Succeed())
	g.Expect(counted()).To(ConsistOf("a", "b", "c"))

	stopTapping()
	// A number, since gomega would print the watches, and so read the census without its lock.
	g.Eventually(func() int {
		g.Expect(counted()).To(ConsistOf("a", "b", "c"))
		return len(own)
	}).Should(Equal(2))
	g.Expect(tap.Add(finalized("late"))).To(Succeed())
	g.Expect(own[1].Add(finalized("d"))).To(Succeed())
	g.Expect(counted()).To(ConsistOf("a", "b", "c", "d"))
}
