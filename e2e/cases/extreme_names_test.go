package cases

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestLongOddAndGeneratedNamesWork(t *testing.T) {
	e := harness.Shared(t)
	roles := v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "Role"}
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, roles), e.Ownership(roles, harness.Secrets))
	ns := e.Namespace().Name
	role := func(name string) *rbacv1.Role {
		return &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}}
	}
	owner, colons := cluster.Widget.New(ns, strings.Repeat("o", 253)), role("system:shop:owner")
	generated := secretOf(e, "", owner)
	generated.GenerateName = "generated-"
	children := []client.Object{secretOf(e, strings.Repeat("c", 253), owner), generated, harness.Marked(role("system:shop:child"), e.Mark(owner))}
	ofColons := secretOf(e, "of-colons", colons)
	e.Create(owner, colons)
	e.Expect(e.Create(append(children, ofColons)...)).To(BeEmpty())
	e.Expect(children).To(HaveEach(harness.BeBoundTo(owner)))
	e.Expect(ofColons).To(harness.BeBoundTo(colons))
	e.Bound(owner, children...)

	e.Delete(owner)
	e.Delete(colons)
	e.Gone(append(children, ofColons, owner, colons)...)
	e.Eventually(e.Events(owner, "Cascaded")).ShouldNot(BeEmpty())
}

// The other policy changes faster than Belay can read this many owners.
func TestAChildOfFiveHundredOwnersGoesWithTheLast(t *testing.T) {
	e := harness.Exclusive(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	owners := make([]client.Object, 1001)
	for i := range owners {
		owners[i] = cluster.Widget.New(ns, fmt.Sprint("owner-", i))
	}
	tooMany := secretOf(e, "too-many", owners...)
	e.Expect(e.Create(tooMany)).To(ContainElement(And(MatchRegexp(`1,?000 owners`), ContainSubstring("limit"))))
	e.Expect(tooMany).To(harness.BeUnstamped())
	e.Delete(tooMany)

	owners = owners[:500]
	last, child := owners[0], secretOf(e, "shared", owners...)
	e.Create(owners...)
	e.Create(child)
	for _, owner := range owners {
		e.Eventually(e.Live(owner)).Should(harness.HaveFinalizer(v1alpha1.FinalizerCascade))
	}

	keepEditingAnotherPolicy(e)

	// Most go while Belay is down, so that one decision has to read them all.
	e.Must(e.Belay.Kill(e.Ctx))
	for _, owner := range owners[20:] {
		e.Delete(owner)
	}
	e.Must(e.Belay.Start(e.Ctx))
	for _, owner := range owners[1:20] {
		e.Delete(owner)
	}
	e.Gone(owners[1:]...)
	e.Expect(e.Live(child)()).To(And(harness.BeBoundTo(last), HaveField("Labels", HaveLen(2)), Not(harness.BeTerminating())))
	e.Delete(last)
	e.Gone(child, last)
}
