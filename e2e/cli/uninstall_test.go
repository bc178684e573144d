package cli

import (
	"bufio"
	"os"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// remains asks kubectl for whatever Belay may have left.
func remains(e *harness.Env) (left []string) {
	e.T.Helper()
	out, err := e.Kubectl("", "get", "belay,mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "name")
	e.Expect(err).NotTo(HaveOccurred(), out)
	left = strings.Fields(out)
	out, err = e.Kubectl("", "get", "secrets,configmaps,roles,namespaces,widgets,gadgets", "-A", "-o", `jsonpath={range .items[*]}{.metadata}{"\n"}{end}`)
	e.Expect(err).NotTo(HaveOccurred(), out)
	for line := range strings.Lines(out) {
		for _, key := range []string{v1alpha1.LabelManaged, v1alpha1.LabelOwnerPrefix, v1alpha1.AnnotationBindings, v1alpha1.AnnotationOrphaning, v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade} {
			if strings.Contains(line, key) {
				left = append(left, line)
			}
		}
	}
	return left
}

func uninstallWithBelayDown(e *harness.Env) {
	e.Must(e.Belay.Start(e.Ctx))
	p := e.Ownership(harness.Widgets, harness.Secrets, roles)
	e.Apply(p, e.Teardown())
	home, shop := e.Namespace().Name, e.Namespace()
	owner := cluster.Widget.New(home, "owner")
	child := harness.Annotated(harness.Marked(harness.Secret(home, "child"), e.Mark(owner)), v1alpha1.AnnotationKeep, "false")
	access := harness.Marked(role(home, "access"), e.Mark(owner))
	e.Create(owner, child, access)
	e.Bound(owner, child, access)
	e.Must(e.Belay.Kill(e.Ctx))
	e.Delete(owner)
	e.Delete(shop)

	before := remains(e)
	shown := belay(e, "uninstall", "--dry-run")
	e.Expect(shown.stdout).To(MatchRegexp(`(?s)delete OwnershipPolicy/.*delete ValidatingWebhookConfiguration/belay.*from secrets \(\d+\).*already being deleted`))
	for _, answer := range []string{"", "no\n"} {
		e.Expect(answering(e, answer, "uninstall").code).To(Equal(1))
	}
	reader, _ := e.Account(home, "", cluster.Rule("*", "*", "get", "list"))
	refused := belay(e, "uninstall", "--yes", as(e, reader))
	e.Expect(refused.stdout).To(ContainSubstring("cannot delete"))
	e.Expect(refused.code).To(Equal(1))
	e.Expect(remains(e)).To(HaveLen(len(before)))

	// Who can't take the stamps off must leave the policy, which records where they are.
	limited, _ := e.Account(home, "", cluster.Rule("*", "*", "get", "list"), cluster.Rule("belay.dev", "*", "delete", "patch"), cluster.Rule("admissionregistration.k8s.io", "*", "delete"))
	e.Expect(belay(e, "uninstall", "--yes", as(e, limited)).stderr).To(ContainSubstring("not finished"))
	e.Expect(e.Live(p)()).To(And(harness.BeTerminating(), harness.HaveFinalizer(v1alpha1.FinalizerPolicy)))
	explained(e, "BelayPolicyFinalizer > BelayDown?", "opol/"+p.Name)

	interrupted := e.CLI("uninstall", "--yes")
	stdout, err := interrupted.StdoutPipe()
	e.Must(err)
	e.Must(interrupted.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "Removing the stamps"); {
	}
	e.Must(interrupted.Process.Signal(os.Interrupt))
	e.Expect(interrupted.Wait()).To(MatchError("exit status 130"))

	e.Expect(answering(e, "y\n", "uninstall").code).To(BeZero())
	e.Expect(remains(e)).To(BeEmpty())
	e.Gone(owner, shop)
	e.Stays(child, access)
	e.Expect(e.Live(child)()).To(HaveField("Annotations", And(HaveKey(v1alpha1.AnnotationOwner), HaveKey(v1alpha1.AnnotationKeep))))
	e.Expect(belay(e, "uninstall").stdout).To(ContainSubstring("Belay has no policy"))
}

// The chart's hook runs beside the service, with Belay's own rights and the right to delete its policies and configurations.
func uninstallAsTheHook(e *harness.Env) {
	e.Must(e.Belay.Start(e.Ctx))
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	home := e.Namespace().Name
	owner := cluster.Widget.New(home, "owner")
	child := harness.Marked(harness.Secret(home, "child"), e.Mark(owner))
	copied := harness.Labelled(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "copy"}}, v1alpha1.LabelManaged, "true")
	e.Create(owner, child, copied)
	e.Bound(owner, child)
	_, _, err := e.Cluster.Bind(e.Ctx, cluster.BelayAccount, "", e.Name("hook"), rbacv1.PolicyRule{
		APIGroups: []string{"belay.dev", "admissionregistration.k8s.io"}, Resources: []string{"*"}, Verbs: []string{"delete"},
	})
	e.Must(err)
	hook, err := e.Cluster.AsServiceAccount(e.Ctx, cluster.BelayAccount)
	e.Must(err)

	r := belay(e, "uninstall", "--yes", as(e, hook))
	e.Expect(r.code).To(BeZero())
	e.Expect(r.stdout).To(ContainSubstring("that you may not patch, such as LimitRange/"))
	e.Stays(owner, child)
	e.Expect(remains(e)).To(BeEmpty(), "the running service must put nothing back")
}
