package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

// operator is a running workload, with the objects that carry its finalizers.
type operator struct {
	diagnose.Controller
	groups []*finalizers.Group
	// guests are the groups in other namespaces than its own, to which only a RoleBinding there gives it access.
	guests []*finalizers.Group
}

func (op *operator) add(g *finalizers.Group, localAccess bool) {
	op.groups = append(op.groups, g)
	if localAccess && g.Sample.Namespace != op.Workload.Namespace {
		op.guests = append(op.guests, g)
	}
}

// removal finds an operator that nothing stops from going before its objects.
func (s *scanner) removal(ctx context.Context, op *operator) *Finding {
	workload, err := s.client.Find(ctx, op.Workload)
	if err != nil {
		if !kube.Absent(err) {
			s.client.Note(op.Workload.String(), err)
		}
		return nil
	}
	if s.protected(ctx, workload) {
		return nil
	}
	objects, release := objectsOf(op.groups), leftover.HelmRelease(&workload.Object)
	f := &Finding{
		Section: WouldStrand, Cause: causeOperatorRemoval, Confirmed: op.Finding.Confirmed, Objects: objects,
		Evidence: []string{carried(op.groups), op.Finding.Summary},
	}
	uninstall, deletion := "uninstalling "+workload.String(), "deleting namespace "+workload.Namespace
	if release != "" {
		uninstall = "uninstalling Helm release " + release
	}
	// If the objects go with the operator, the removal is right and only its order is wrong.
	// A refusal would be no cure, since nobody else is going to delete them.
	together := release != "" && !slices.ContainsFunc(op.groups, func(g *finalizers.Group) bool {
		return g.Release != release || g.Sample.Namespace != workload.Namespace
	})
	var ways []string
	if !together || !s.ordersUninstall(ctx, workload.Namespace) {
		ways = append(ways, uninstall)
	}
	outlastsItsObjects := together && s.holds(ctx, workload.Namespace, object.KindPod)
	if deletable(workload.Namespace) && !outlastsItsObjects {
		ways = append(ways, deletion)
	}
	// The guardrails hold any candidate, but refuse a delete only for an operator that is certain.
	f.guardrails = together || op.Certain
	if !f.guardrails {
		f.cures = []readymade.File{protectionOf(op)}
	}
	if len(ways) == 0 {
		return nil
	}
	f.Summary = fmt.Sprintf("%s would strand %s", strings.Join(ways, ", or "), display.Count(len(objects), "object", "objects"))
	f.Fixes = []diagnose.Fix{
		{Risk: diagnose.RiskSafe, Summary: "Delete the objects, and see them go, before " + workload.String() + " does. `belay delete` keeps that order."},
		s.suggestFix(),
	}
	return f
}

// lockout finds the namespaces whose deletion would take an operator's access before it has finished there.
func (s *scanner) lockout(ctx context.Context, op *operator) *Finding {
	exposed := slices.DeleteFunc(slices.Clone(op.guests), func(g *finalizers.Group) bool {
		return !deletable(g.Sample.Namespace) || s.holds(ctx, g.Sample.Namespace, schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"})
	})
	if len(exposed) == 0 {
		return nil
	}
	objects := objectsOf(exposed)
	which := "their namespaces"
	if first := objects[0].Namespace; first == objects[len(objects)-1].Namespace {
		which = "namespace " + first
	}
	return &Finding{
		Section: WouldStrand, Cause: causeNamespaceLockout, Confirmed: op.Finding.Confirmed, Objects: objects,
		Summary: fmt.Sprintf("deleting %s would lock %s out of %s", which, op.Workload, display.Count(len(objects), "object", "objects")),
		Evidence: []string{
			carried(exposed), op.Finding.Summary,
			fmt.Sprintf("%s may update them only by a RoleBinding in their namespace, which Kubernetes deletes at the same time", op.Account),
		},
		Fixes:      []diagnose.Fix{{Risk: diagnose.RiskSafe, Summary: "Delete such a namespace with `belay delete`, which removes its access last."}, s.suggestFix()},
		guardrails: true,
	}
}

func (s *scanner) suggestFix() diagnose.Fix {
	return diagnose.Fix{Risk: diagnose.RiskSafe, Summary: "Have Belay enforce the order, as --suggest says."}
}

// deletable is false for the namespaces that the API server refuses to delete.
func deletable(namespace string) bool {
	return !slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}, namespace)
}

// holds says that an enforcing policy holds objects of the kind while that namespace is deleted.
func (s *scanner) holds(ctx context.Context, namespace string, kind schema.GroupKind) bool {
	ns := s.namespaceNamed(ctx, namespace)
	return ns != nil && slices.ContainsFunc(s.policies.Teardown.ForNamespace(ns).Policies, func(p *teardown.Policy) bool {
		return p.Spec.HoldNeeded || slices.Contains(p.HeldKinds(), kind)
	})
}

// namespaceNamed is nil where no TeardownPolicy could select it.
func (s *scanner) namespaceNamed(ctx context.Context, name string) *object.Object {
	if len(s.stored.Teardown) == 0 {
		return nil
	}
	if s.namespaces == nil {
		s.namespaces = map[string]*object.Object{}
		kind, _ := s.client.Kind(object.KindNamespace)
		listed, _ := s.client.List(ctx, kube.Query{Kinds: []kube.Kind{kind}})
		for _, ns := range listed {
			s.namespaces[ns.Name] = new(ns.Object)
		}
	}
	return s.namespaces[name]
}

// protected says that an enforcing policy would refuse the workload's deletion now.
func (s *scanner) protected(ctx context.Context, workload *kube.Object) bool {
	refusal := s.examiner.Refusal(ctx, workload)
	return refusal != nil && refusal.Cause == diagnose.CauseProtected
}

// ordersUninstall says that an enforcing policy orders the uninstall of the releases in that namespace.
func (s *scanner) ordersUninstall(ctx context.Context, namespace string) bool {
	ns := s.namespaceNamed(ctx, namespace)
	return ns != nil && len(s.policies.Teardown.Uninstall(ns, time.Now()).Policies) > 0
}
