package cases

import (
	"context"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

var (
	decoratorKind  = cluster.CustomKind{Group: "metacontroller.k8s.io", Kind: "DecoratorController", ClusterScoped: true}
	podDefaultKind = cluster.CustomKind{Group: "kubeflow.org", Kind: "PodDefault"}
)

const decoratorAnnotation = "metacontroller.k8s.io/decorator-controller"

// attached marks obj as Metacontroller does when a decorator attaches it to parent.
func attached[T client.Object](obj T, decorator, parent client.Object) T {
	kind := "Namespace"
	if _, ok := parent.(*corev1.ConfigMap); ok {
		kind = "ConfigMap"
	}
	obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, corev1.SchemeGroupVersion.WithKind(kind))})
	return harness.Annotated(obj, decoratorAnnotation, decorator.GetName())
}

// decorate stands in for Metacontroller, which puts an attachment back for as
// long as its decorator can be read. The channel closes when it has stopped.
func decorate(e *harness.Env, decorator, attachment client.Object) <-chan struct{} {
	decorator, attachment = decorator.DeepCopyObject().(client.Object), attachment.DeepCopyObject().(client.Object)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = wait.PollUntilContextCancel(e.Ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			if _, err := e.Cluster.Metadata(ctx, decorator); err != nil {
				return apierrors.IsNotFound(err), nil
			}
			_ = e.Client.Create(ctx, attachment.DeepCopyObject().(client.Object))
			return false, nil
		})
	}()
	e.T.Cleanup(func() { <-stopped })
	return stopped
}

func attachmentsGoWithTheirDecorator(e *harness.Env) {
	const spec = `{resources: [{apiVersion: v1, resource: namespaces}]}`
	ns := e.Namespace()
	decorator, other := withSpec(e, decoratorKind.New("", e.Name("deleted")), spec), withSpec(e, decoratorKind.New("", e.Name("other")), spec)
	e.Create(decorator, other)
	config := attached(harness.ConfigMap(ns.Name, "config"), decorator, ns)
	account := attached(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "runner"}}, decorator, ns)
	others := attached(harness.Secret(ns.Name, "others"), other, ns)
	disowned := harness.Annotated(harness.Secret(ns.Name, "disowned"), decoratorAnnotation, decorator.GetName())
	e.Create(config, account, others, disowned)
	// Without a UID it stands for every Secret that ever has this name.
	restored := attached(harness.Secret(ns.Name, "restored"), decorator, ns)
	stopped := decorate(e, decorator, restored)
	e.Bound(decorator, config, account, restored)

	e.Delete(decorator)

	e.Eventually(stopped).Should(BeClosed())
	e.Gone(decorator, config, account, restored)
	e.Stays(others, disowned)
	keptOnRequest(e, disowned)
}

func attachmentsGoWhenTheirNamespaceOptsOut(e *harness.Env) {
	ns, loyal := e.Namespace(map[string]string{"team": "a", "tier": "gold"}), e.Namespace(map[string]string{"team": "a", "tier": "gold"})
	e.Change(ns, func() { ns.Annotations = map[string]string{"note": "yes", "lasting": "yes"} })
	parent := harness.ConfigMap(ns.Name, "parent")
	e.Create(parent)
	namespaces := func(selectors string) string {
		return `{resources: [{apiVersion: v1, resource: namespaces, ` + selectors + `}]}`
	}
	byTeam := namespaces(`labelSelector: {matchLabels: {team: a}}`)

	var going, staying []client.Object
	for _, c := range []struct {
		name, spec string
		parent     client.Object
		goes       bool
	}{
		{"label", byTeam, ns, true},
		{"exists", namespaces(`labelSelector: {matchExpressions: [{key: team, operator: Exists}]}`), ns, true},
		{"in", namespaces(`labelSelector: {matchExpressions: [{key: tier, operator: In, values: [gold]}]}`), ns, true},
		{"not-in", namespaces(`labelSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [iron]}]}`), ns, true},
		{"absent", namespaces(`labelSelector: {matchExpressions: [{key: frozen, operator: DoesNotExist}]}`), ns, true},
		{"annotation", namespaces(`annotationSelector: {matchAnnotations: {note: "yes"}}`), ns, true},
		{"no-selector", `{resources: [{apiVersion: v1, resource: namespaces}]}`, ns, false},
		{"still-selected", namespaces(`annotationSelector: {matchAnnotations: {lasting: "yes"}}, labelSelector: {matchExpressions: [
			{key: tier, operator: Exists}, {key: tier, operator: In, values: [gold, iron]},
			{key: team, operator: NotIn, values: [b]}, {key: closed, operator: DoesNotExist}]}`), ns, false},
		{"finalize-hook", `{hooks: {finalize: {webhook: {}}}, resources: [{apiVersion: v1, resource: namespaces, labelSelector: {matchLabels: {team: a}}}]}`, ns, false},
		{"of-another-namespace", byTeam, loyal, false},
		{"of-another-kind", `{resources: [{apiVersion: v1, resource: configmaps, labelSelector: {matchLabels: {team: a}}}]}`, parent, false},
	} {
		decorator := withSpec(e, decoratorKind.New("", e.Name(c.name)), c.spec)
		e.Create(decorator)
		attachment := attached(harness.Secret(ns.Name, c.name), decorator, c.parent)
		e.Create(attachment)
		e.Bound(decorator, attachment)
		if c.goes {
			going = append(going, attachment)
		} else {
			staying = append(staying, attachment)
		}
		if c.name == "label" {
			sibling := attached(harness.Secret(loyal.Name, c.name), decorator, loyal)
			e.Create(sibling)
			staying = append(staying, sibling)
		}
	}

	e.Change(ns, func() {
		ns.Labels = e.Labels(map[string]string{"tier": "iron", "frozen": "true"})
		delete(ns.Annotations, "note")
	})

	e.Gone(going...)
	e.Stays(staying...)
	// They would also stay if keepWhile failed.
	policy := &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: "metacontroller"}}
	e.Eventually(e.Counts(policy)).Should(And(HaveField("Unreadable", BeZero()), HaveField("Bound", BeNumerically(">=", len(staying)))))
}

func kubeflowAttachmentsGo(e *harness.Env) {
	const optIn = "user.kubeflow.org/enabled"
	dispatcher := withSpec(e, decoratorKind.New("", "kubeflow-resource-dispatcher-controller"),
		`{resources: [{apiVersion: v1, resource: namespaces, labelSelector: {matchExpressions: [{key: `+optIn+`, operator: Exists}]}}]}`)
	home := e.Namespace()
	relation := func(name string) *corev1.ConfigMap {
		obj := harness.Labelled(harness.ConfigMap(home.Name, name), "policies.belay.dev/kubeflow-relation", "true")
		obj.Data = map[string]string{"namespaceLabel": optIn}
		return obj
	}
	mlflow, feast := relation("mlflow"), relation("feast")
	e.Create(dispatcher, mlflow, feast)
	e.Bound(dispatcher, mlflow, feast)

	type profile struct {
		ns                 *corev1.Namespace
		mlflow, feast, own client.Object
		unmarked           []client.Object
	}
	newProfile := func() profile {
		ns := e.Namespace(map[string]string{optIn: "true"})
		named := metav1.ObjectMeta{Namespace: ns.Name, Name: "dispatched"}
		p := profile{
			ns:     ns,
			mlflow: attached(harness.Marked(harness.Secret(ns.Name, "mlflow"), e.Mark(mlflow)), dispatcher, ns),
			feast:  attached(harness.Marked(podDefaultKind.New(ns.Name, "feast"), e.Mark(feast)), dispatcher, ns),
			own:    harness.Secret(ns.Name, "own"),
			unmarked: []client.Object{
				attached(&corev1.Secret{ObjectMeta: named}, dispatcher, ns),
				attached(&corev1.ConfigMap{ObjectMeta: named}, dispatcher, ns),
				attached(podDefaultKind.New(ns.Name, named.Name), dispatcher, ns),
				attached(&rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{cluster.Rule("", "pods", "create")}}, dispatcher, ns),
				attached(&rbacv1.RoleBinding{ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name}}, dispatcher, ns),
			},
		}
		e.Create(append(p.unmarked, p.mlflow, p.feast, p.own)...)
		e.Bound(dispatcher, p.unmarked...)
		e.Bound(mlflow, p.mlflow)
		e.Bound(feast, p.feast)
		return p
	}
	leaving, staying := newProfile(), newProfile()

	e.Delete(mlflow)
	e.Gone(mlflow, leaving.mlflow, staying.mlflow)
	e.Stays(append(leaving.unmarked, leaving.feast)...)

	e.Change(leaving.ns, func() { delete(leaving.ns.Labels, optIn) })
	e.Gone(append(leaving.unmarked, leaving.feast)...)
	e.Stays(append(staying.unmarked, staying.feast)...)

	e.Delete(dispatcher)
	e.Gone(append(staying.unmarked, dispatcher, feast, staying.feast)...)
	e.Stays(leaving.own, staying.own)
}

func compositeChildrenGoWithARelationThatWentFirst(e *harness.Env) {
	relation := harness.Labelled(harness.ConfigMap(e.Namespace().Name, "pipelines"), "policies.belay.dev/kubeflow-relation", "true")
	ns := e.Namespace()
	manifest := func() client.Object {
		return harness.Labelled(harness.Marked(harness.ConfigMap(ns.Name, "launcher"), e.Mark(relation)), "controller-uid", string(ns.UID))
	}
	child := manifest()
	e.Create(relation, child)
	e.Bound(relation, child)
	e.Delete(relation)
	e.Gone(child, relation)

	// Metacontroller still has the manifest, and makes the child once more.
	again := manifest()
	e.Create(again)
	e.Stays(again)
	policy := &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: "kubeflow-relation-attachments"}}
	e.Change(policy, func() { policy.Spec.PendingGrace = seconds(1) })
	e.Gone(again)
}
