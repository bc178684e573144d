package cli

import (
	"bufio"
	"io"
	"maps"
	"strings"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

type orphan struct {
	State     string
	Deletable bool
}

func orphansIn(e *harness.Env, namespace string, args ...string) map[string]orphan {
	found := map[string]orphan{}
	for _, item := range report[struct {
		Items []struct {
			Object ref
			orphan
		}
	}](e, append([]string{"orphans", "-n", namespace}, args...)...).Items {
		found[item.Object.Name] = item.orphan
	}
	return found
}

func orphansAreListedAndDeleted(e *harness.Env) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	shop := e.Namespace().Name
	marked := func(name, owner string) client.Object {
		return harness.Marked(harness.Secret(shop, name), "Widget/"+owner)
	}
	living, vanishing := cluster.Widget.New(shop, "living"), cluster.Widget.New(shop, "vanishing")
	bound, orphaned := marked("bound", "living"), marked("orphaned", "vanishing")
	pending, adopted, protected := marked("pending", "never"), marked("adopted", "late"), marked("protected", "never")
	kept := harness.Annotated(marked("kept", "never"), v1alpha1.AnnotationKeep, "true")
	elsewhere := harness.Marked(harness.Secret(e.Namespace().Name, "elsewhere"), "Widget/never")
	e.Create(living, vanishing, bound, orphaned, pending, adopted, protected, kept, elsewhere)
	e.Bound(living, bound)
	e.Bound(vanishing, orphaned)
	e.Refresh(orphaned)
	copied := harness.Secret(shop, "copied")
	copied.Annotations = maps.Clone(orphaned.GetAnnotations())
	e.Create(copied)

	e.Must(e.Belay.Kill(e.Ctx))
	e.RemoveFinalizer(vanishing, v1alpha1.FinalizerCascade)
	e.Delete(vanishing)
	want := map[string]orphan{
		"orphaned": {"orphaned", true}, "pending": {"pending", true}, "adopted": {"pending", true}, "protected": {"pending", true},
		"kept": {"pending", false}, "copied": {"copied", false},
	}
	e.Expect(orphansIn(e, shop)).To(Equal(want), "with Belay down")
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(func() string { e.Refresh(orphaned); return orphaned.GetAnnotations()[v1alpha1.AnnotationBindings] }).Should(ContainSubstring(`"state":"orphaned"`))
	e.Expect(orphansIn(e, shop)).To(Equal(want))
	e.Expect(orphansIn(e, shop, "--older-than=1h")).To(BeEmpty())
	e.Expect(belay(e, "orphans", "-A", "--exit-code").code).To(Equal(2))

	for _, answer := range []string{"", "n\n"} {
		r := answering(e, answer, "orphans", "-n", shop, "--delete")
		e.Expect(r.stderr).To(ContainSubstring("nothing was changed"))
		e.Expect(r.code).To(Equal(1))
	}
	e.Expect(orphansIn(e, shop)).To(Equal(want))

	// While the question waits, one child's owner appears and another child is annotated to be kept.
	cmd := e.CLI("orphans", "-n", shop, "--delete")
	var out strings.Builder
	cmd.Stdout = &out
	stdin, err := cmd.StdinPipe()
	e.Must(err)
	stderr, err := cmd.StderrPipe()
	e.Must(err)
	e.Must(cmd.Start())
	e.Expect(bufio.NewReader(stderr).ReadString(']')).To(HavePrefix("Delete 4 deletable children?"))
	e.Create(cluster.Widget.New(shop, "late"))
	e.Change(protected, func() { harness.Annotated(protected, v1alpha1.AnnotationKeep, "true") })
	_, err = io.WriteString(stdin, "y\n")
	e.Must(err)
	e.Expect(cmd.Wait()).To(Succeed(), out.String())
	e.Expect(out.String()).To(MatchRegexp(`(?s)adopted skipped: it has an owner now.*protected skipped: it has changed`))
	e.Gone(orphaned, pending)
	e.Stays(bound, adopted, protected, kept, copied, elsewhere)
}
