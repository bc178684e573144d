package cases

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestMarksAsPeopleTypeThemGiveTheSameStampsAsACleanOne(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "app")
	clean := harness.Marked(harness.Secret(ns, "clean"), e.Mark(owner))
	e.Create(owner, clean)
	e.Expect(clean).To(harness.BeBoundTo(owner))

	children := []client.Object{clean}
	for i, mark := range []string{
		"Widget.example.com/app",
		"  Widget.example.com/NS/app ",
		"Widget.example.com / NS / app",
		"Widget.example.com/NS/app,",
		"Widget.example.com/app\n",
		"Widget.example.com/app, Widget.example.com/NS/app",
		"widget.example.com/app",
		"widgets.example.com/app",
		"WIDGETS.Example.com/app",
		"Widget/app",
		"widgets/NS/app",
	} {
		child := harness.Marked(harness.Secret(ns, fmt.Sprint("typed-", i)), strings.ReplaceAll(mark, "NS", ns))
		e.Expect(e.Create(child)).To(BeEmpty(), mark)
		e.Expect(child.Labels).To(Equal(clean.Labels), mark)
		e.Expect(child.Finalizers).To(Equal(clean.Finalizers), mark)
		binding := strings.Replace(child.Annotations[v1alpha1.AnnotationBindings], `"`+child.Name+`"`, `"clean"`, 1)
		e.Expect(binding).To(Equal(clean.Annotations[v1alpha1.AnnotationBindings]), mark)
		children = append(children, child)
	}
	e.Bound(owner, children...)

	e.Delete(owner)
	e.Gone(children...)
}

func TestAnUnreadableMarkIsAdmittedUnstampedWithTheRightForm(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "app")
	e.Create(owner)

	var children []client.Object
	for i, mark := range []string{"app", "Widget:app", "Widget.example.com/", "/app", "Widget.example.com/a/b/app", `{"kind":"Widget","name":"app"}`} {
		child := harness.Marked(harness.Secret(ns, fmt.Sprint("unreadable-", i)), mark)
		e.Expect(e.Create(child)).To(ContainElement(And(ContainSubstring(v1alpha1.AnnotationOwner), ContainSubstring("Kind[.group]/[namespace/]name"))), mark)
		e.Expect(child).To(harness.BeUnstamped(), mark)
		children = append(children, child)
	}
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Unreadable: int32(len(children))}))

	mended := children[0]
	e.Change(mended, func() { harness.Marked(mended, e.Mark(owner)) })
	e.Expect(mended).To(harness.BeBoundTo(owner))
	e.Bound(owner, mended)
	e.Delete(owner)
	e.Gone(owner, mended)
	e.Stays(children[1:]...)
}

func TestAChildThatPrecedesItsOwnerIsPendingUntilTheOwnerAppears(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "late")
	child := harness.Marked(harness.Secret(ns, "early"), e.Mark(owner))

	e.Expect(e.Create(child)).To(ConsistOf(And(ContainSubstring(e.Mark(owner)), ContainSubstring("pending"))))
	e.Expect(child.Labels).NotTo(HaveKey(v1alpha1.LabelManaged))
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Pending: 1}))

	e.Create(owner)
	e.Bound(owner, child)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 1}))
}
