package operator

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

func TestTheCensusKeepsOnlyWhatOperatorsFinalize(t *testing.T) {
	g, part := NewWithT(t), &kindCensus{cohorts: cohorts{}}
	c := &census{kinds: map[schema.GroupKind]*kindCensus{object.KindConfigMap: part}}
	put := func(name, manager string, finalizers ...string) bool {
		return part.cohorts.put(&metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), ManagedFields: managedBy(manager, finalizers...)}, finalizers)
	}
	g.Expect(put("plain", "dns", "kubernetes.io/pvc-protection")).To(BeFalse())
	g.Expect(put("a", "dns", "dns.test/x", "dns.test/y")).To(BeTrue())
	put("b", "dns", "dns.test/x")
	put("c", "kubectl", "dns.test/x")
	g.Expect(put("b", "another", "dns.test/x")).To(BeFalse(), "who set a finalizer first still counts")

	all, err := c.finalized()
	g.Expect(all, err).To(HaveExactElements(HaveField("Count", 2), HaveField("FieldManager", "kubectl"), HaveField("Finalizer", "dns.test/y")))
	g.Expect(c.members(all)).To(HaveExactElements(HaveField("Finalizers", HaveLen(2)), HaveField("Name", "b"), HaveField("Name", "c")))

	for _, name := range []string{"a", "b", "c"} {
		g.Expect(put(name, "dns")).To(BeTrue())
	}
	g.Expect(part.cohorts).To(BeEmpty())

	part.err = ErrCounting
	_, err = c.finalized()
	g.Expect(err).To(MatchError(ErrCounting))
}

func TestTheCensusFollowsAKindsWatch(t *testing.T) {
	g, part := NewWithT(t), &kindCensus{cohorts: cohorts{}, terminating: terminating{}}
	d := &Directory{census: census{kinds: map[schema.GroupKind]*kindCensus{object.KindConfigMap: part}}}
	watch := &censusMirror{Directory: d, ctx: t.Context(), kind: part}
	inUse := func() bool {
		used, known := d.InUse(object.KindConfigMap)
		g.Expect(known).To(BeTrue())
		return used
	}
	o := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a", UID: "a"}}

	g.Expect(watch.Add(o)).To(Succeed())
	g.Expect(d.census.finalized()).To(BeEmpty())
	g.Expect(inUse()).To(BeTrue())

	o.Finalizers = []string{"dns.test/x"}
	g.Expect(watch.Update(o)).To(Succeed())
	g.Expect(d.census.finalized()).To(HaveExactElements(HaveField("Sample", "a")))

	g.Expect(watch.Delete(o)).To(Succeed())
	g.Expect(d.census.finalized()).To(BeEmpty())
	g.Expect(inUse()).To(BeFalse())
}
