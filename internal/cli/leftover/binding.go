package leftover

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

type subject struct{ Kind, Namespace, Name string }

type binding struct {
	Metadata struct{ Namespace, Name string }
	Subjects []subject
	RoleRef  struct{ Kind, Name string }
}

// ofSubjects finds a binding that grants its role to nobody but ServiceAccounts that have gone.
func (f *Finder) ofSubjects(ctx context.Context, o *kube.Object) *Leftover {
	if o.Kind.Group != rbacv1.GroupName || !strings.HasSuffix(o.Kind.Kind, "RoleBinding") || builtIn(o) {
		return nil
	}
	var accounts []string
	var source kube.Ref
	for _, s := range f.subjectsOf(ctx, o) {
		account, ok := s.account(o.Namespace)
		if !ok || !f.gone(ctx, account) {
			return nil
		}
		source = kube.RefTo(account)
		accounts = append(accounts, source.String())
	}
	if len(accounts) == 0 {
		return nil
	}
	slices.Sort(accounts)
	summary := source.String() + " has gone"
	if accounts = slices.Compact(accounts); len(accounts) > 1 {
		summary = strings.Join(accounts, ", ") + " have gone"
	}
	return &Leftover{
		Cause: SubjectsGone, Confirmed: true, Source: source, Summary: summary,
		Evidence: []string{"the binding has no other subject", "whoever creates a ServiceAccount of that name gets its rights"},
		Cost:     "An account that is created again won't have these rights.",
	}
}

// builtIn recognises the bindings of Kubernetes and of its distributions, which
// name the accounts of optional controllers whether or not those run.
func builtIn(o *kube.Object) bool {
	return o.Labels["kubernetes.io/bootstrapping"] != "" || o.Labels["addonmanager.kubernetes.io/mode"] != "" ||
		slices.ContainsFunc([]string{"system:", "kubeadm:", "eks:", "gce:", "gke:", "aks-"}, func(prefix string) bool { return strings.HasPrefix(o.Name, prefix) })
}

func (s subject) account(bindingNamespace string) (object.Ref, bool) {
	ref := object.Ref{Kind: schema.GroupKind{Kind: rbacv1.ServiceAccountKind}, Namespace: cmp.Or(s.Namespace, bindingNamespace), Name: s.Name}
	if s.Kind != rbacv1.UserKind {
		return ref, s.Kind == rbacv1.ServiceAccountKind
	}
	var err error
	ref.Namespace, ref.Name, err = serviceaccount.SplitUsername(s.Name)
	return ref, err == nil
}

func (f *Finder) subjectsOf(ctx context.Context, o *kube.Object) []subject {
	if !f.bulk {
		b, err := kube.Whole[binding](ctx, f.client, o.Ref())
		if err != nil {
			f.client.Note(o.String(), err)
			return nil
		}
		return b.Subjects
	}
	list := f.bindingsOf(ctx, o.Kind.GroupKind, f.namespace)
	return list.byName[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}].Subjects
}

type bindingsKey struct {
	kind      schema.GroupKind
	namespace string
}

type bindingList struct {
	byName map[types.NamespacedName]binding
	err    error
}

func (f *Finder) bindingsOf(ctx context.Context, gk schema.GroupKind, namespace string) bindingList {
	return f.bindings.get(bindingsKey{gk, namespace}, func() bindingList {
		kind, _ := f.client.Kind(gk)
		bindings, err := kube.ListJSON[binding](ctx, f.client, kind, namespace)
		if err != nil {
			f.note(gk, err)
		}
		list := bindingList{byName: map[types.NamespacedName]binding{}, err: err}
		for _, b := range bindings {
			list.byName[types.NamespacedName(b.Metadata)] = b
		}
		return list
	})
}
