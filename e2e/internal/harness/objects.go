package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// Secret returns a Secret, not yet created.
func Secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// ConfigMap returns a ConfigMap, not yet created.
func ConfigMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// Annotated sets an annotation on obj and returns obj.
func Annotated[T client.Object](obj T, key, value string) T {
	obj.SetAnnotations(with(obj.GetAnnotations(), key, value))
	return obj
}

// Labelled sets a label on obj and returns obj.
func Labelled[T client.Object](obj T, key, value string) T {
	obj.SetLabels(with(obj.GetLabels(), key, value))
	return obj
}

// Marked sets the default mark on obj and returns obj.
func Marked[T client.Object](obj T, mark string) T {
	return Annotated(obj, v1alpha1.AnnotationOwner, mark)
}

// Finalized adds a finalizer to obj and returns obj.
func Finalized[T client.Object](obj T, finalizer string) T {
	obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
	return obj
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// Mark returns the default mark that names owner.
func (e *Env) Mark(owner client.Object) string {
	e.T.Helper()
	gvk, err := e.Client.GroupVersionKindFor(owner)
	e.Must(err)
	if owner.GetNamespace() == "" {
		return fmt.Sprintf("%s/%s", gvk.GroupKind(), owner.GetName())
	}
	return fmt.Sprintf("%s/%s/%s", gvk.GroupKind(), owner.GetNamespace(), owner.GetName())
}

// Create creates the objects, which then hold the API server's answer, and returns its warnings.
func (e *Env) Create(objs ...client.Object) (warnings []string) {
	e.T.Helper()
	return e.Warnings(func(ctx context.Context) {
		e.T.Helper()
		for _, obj := range objs {
			e.Must(e.Client.Create(ctx, obj))
			e.DeleteLater(obj)
		}
	})
}

// Warnings returns the warnings for the requests that act makes with its context.
func (e *Env) Warnings(act func(context.Context)) []string {
	e.T.Helper()
	ctx, warnings := cluster.CaptureWarnings(e.Ctx)
	act(ctx)
	return warnings.List()
}

// Refresh reads obj again.
func (e *Env) Refresh(obj client.Object) {
	e.T.Helper()
	e.Must(e.Client.Get(e.Ctx, client.ObjectKeyFromObject(obj), obj))
}

// Change reads obj, calls edit and updates it, again after a conflict.
func (e *Env) Change(obj client.Object, edit func()) {
	e.T.Helper()
	e.Must(e.Cluster.Change(e.Ctx, obj, edit))
}

// RemoveFinalizer removes one finalizer, as its operator would.
func (e *Env) RemoveFinalizer(obj client.Object, finalizer string) {
	e.T.Helper()
	e.Must(e.Cluster.RemoveFinalizer(e.Ctx, obj, finalizer))
}

// Delete asks for obj's deletion and doesn't wait.
func (e *Env) Delete(obj client.Object, options ...client.DeleteOption) {
	e.T.Helper()
	e.Must(e.Client.Delete(e.Ctx, obj, options...))
}

// Live returns a function, for Eventually and Consistently, that reads obj's current metadata.
func (e *Env) Live(obj client.Object) func() (*metav1.PartialObjectMetadata, error) {
	return func() (*metav1.PartialObjectMetadata, error) { return e.Cluster.Metadata(e.Ctx, obj) }
}

// Gone waits until the objects have gone.
func (e *Env) Gone(objs ...client.Object) {
	e.T.Helper()
	e.Must(e.Cluster.AwaitGone(e.Ctx, objs...))
}

// Stays checks for 3 seconds that the objects exist, with the same UID, and are not being deleted.
func (e *Env) Stays(objs ...client.Object) {
	e.T.Helper()
	e.Consistently(func() error {
		for _, obj := range objs {
			live, err := e.Cluster.Metadata(e.Ctx, obj)
			if err != nil {
				return err
			}
			if live.DeletionTimestamp != nil || obj.GetUID() != "" && obj.GetUID() != live.UID {
				return fmt.Errorf("%s %s was deleted", live.Kind, client.ObjectKeyFromObject(obj))
			}
		}
		return nil
	}).Should(succeed)
}

// Events returns a function, for Eventually and Consistently, that lists the events about obj with that reason.
func (e *Env) Events(obj client.Object, reason string) func() ([]eventsv1.Event, error) {
	return func() ([]eventsv1.Event, error) {
		events, err := e.Cluster.EventsOn(e.Ctx, obj)
		return slices.DeleteFunc(events, func(event eventsv1.Event) bool { return event.Reason != reason }), err
	}
}

// NewKind returns a custom kind in a group of this test's own, not yet installed.
func (e *Env) NewKind(kind string, clusterScoped bool) cluster.CustomKind {
	return cluster.CustomKind{Group: e.ID + ".example.com", Kind: kind, ClusterScoped: clusterScoped}
}

// Install installs a kind's CRD until the end of the test. The garbage collector learns of it up to 30 seconds later.
func (e *Env) Install(kind cluster.CustomKind) {
	e.T.Helper()
	crd := kind.CRD()
	e.Must(e.Cluster.InstallCRDs(e.Ctx, crd))
	e.DeleteLater(crd)
}

// Account creates a ServiceAccount in namespace home, gives it rules in
// namespace where (cluster-wide if empty) and connects with its token. The role and its binding share the account's name.
func (e *Env) Account(home, where string, rules ...rbacv1.PolicyRule) (as *cluster.Cluster, account client.ObjectKey) {
	e.T.Helper()
	account = client.ObjectKey{Namespace: home, Name: cluster.UniqueName(e.ID)}
	as, err := e.Cluster.AsServiceAccount(e.Ctx, account)
	e.Must(err)
	role, binding, err := e.Cluster.Bind(e.Ctx, account, where, account.Name, rules...)
	e.Must(err)
	e.DeleteLater(role, binding)
	return as, account
}
