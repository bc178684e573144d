package diagnose

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

const accountPrefix = "system:serviceaccount:"

type account struct{ namespace, name string }

func (a account) ref() kube.Ref {
	return kube.Ref{Kind: "ServiceAccount", Namespace: a.namespace, Name: a.name}
}

func (a account) String() string { return a.ref().String() }

// access is what an account may do to one object. It is zero if that could not be found out.
type access struct {
	reads, writes bool
	// denied lists the verbs that a controller uses and that the account lacks.
	denied []string
}

func (a access) sufficient() bool { return a.reads && a.writes }

type accessQuestion struct {
	account account
	object  kube.Ref
}

func (x *Examiner) accessOf(ctx context.Context, a account, o *kube.Object) access {
	return x.rights.get(accessQuestion{a, o.Ref()}, func() (got access) {
		for _, verb := range []string{"get", "list", "update", "patch"} {
			switch allowed, err := x.review(ctx, o, a, verb); {
			case err != nil:
				return access{}
			case !allowed:
				got.denied = append(got.denied, verb)
			case verb == "get" || verb == "list":
				got.reads = true
			default:
				got.writes = true
			}
		}
		return got
	})
}

// accessEverywhere is what an account may do to every object of o's kind.
func (x *Examiner) accessEverywhere(ctx context.Context, a account, o *kube.Object) access {
	anywhere := *o
	anywhere.Namespace, anywhere.Name = "", ""
	return x.accessOf(ctx, a, &anywhere)
}

// isAbsent is false for an account that can't be read.
func (x *Examiner) isAbsent(ctx context.Context, a account) bool {
	return x.absentAccounts.get(a, func() bool {
		_, err := x.cluster.Find(ctx, a.ref())
		return kube.Absent(err)
	})
}

// lockedOut is nil unless the account is seen to be unable to remove a finalizer from o.
func (x *Examiner) lockedOut(ctx context.Context, o *kube.Object, a account) *Finding {
	if x.isAbsent(ctx, a) {
		return x.accountGone(ctx, o, a)
	}
	// One answer for the whole cluster spares a scan the questions about each namespace.
	if x.accessEverywhere(ctx, a, o).sufficient() {
		return nil
	}
	got := x.accessOf(ctx, a, o)
	if got.sufficient() || len(got.denied) == 0 {
		return nil
	}
	where := ""
	if o.Namespace != "" {
		where = " in " + o.Namespace
	}
	last := len(got.denied) - 1
	verbs := strings.Join(got.denied[:last], ", ") + " or " + got.denied[last]
	return confirmed(causeOperatorForbidden, "%s may not %s %s%s", a, verbs, o.Kind.Resource(), where).naming(a.ref()).fix(x.grant(ctx, o, a))
}

func (x *Examiner) accountGone(ctx context.Context, o *kube.Object, a account) *Finding {
	f := confirmed(causeAccountGone, "%s doesn't exist, so its token is refused", a).naming(a.ref())
	if ns := x.lookUp(ctx, namespaceRef(a.namespace)); ns == nil || ns.Terminating() {
		return f.fix(x.reinstall(ctx, o))
	}
	return f.fix(Fix{
		Risk: RiskSafe, Summary: "Create the ServiceAccount again, then restart the controller so that it gets a new token.",
		Commands: x.Commands(change.CreateAccount{Namespace: a.namespace, Name: a.name}),
	})
}

func (x *Examiner) review(ctx context.Context, o *kube.Object, a account, verb string) (bool, error) {
	asked := attributes(o, verb)
	return x.operatorSource().Allowed(ctx, operator.Account{Namespace: a.namespace, Name: a.name}, operator.Request{
		Verb: verb, Resource: schema.GroupResource{Group: asked.Group, Resource: asked.Resource}, Namespace: asked.Namespace, Name: asked.Name,
	})
}

// userMay says whether whoever runs the command may do that to o.
func (x *Examiner) userMay(ctx context.Context, verb string, o *kube.Object) bool {
	allowed, err := x.cluster.Allowed(ctx, authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: attributes(o, verb)})
	return err == nil && allowed
}

func attributes(o *kube.Object, verb string) *authorizationv1.ResourceAttributes {
	a := &authorizationv1.ResourceAttributes{Namespace: o.Namespace, Verb: verb, Group: o.Kind.Group, Resource: o.Kind.Plural, Name: o.Name}
	if o.Kind.GroupKind == object.KindNamespace {
		// A request for a Namespace is authorized as one inside it.
		a.Namespace = o.Name
	}
	return a
}

// grant gives back as little as can be known to be needed.
func (x *Examiner) grant(ctx context.Context, o *kube.Object, a account) Fix {
	fix := Fix{Risk: RiskSafe, Summary: fmt.Sprintf("Give %s its access to %s back.", a, o.Kind.Resource())}
	namespace := o.Namespace
	if x.inTerminatingNamespace(ctx, o) {
		namespace = ""
		fix.Summary += " A terminating namespace accepts no new RoleBinding, so this is cluster-wide until you undo it."
	}
	custom := operator.Custom(o.Kind.GroupKind)
	if !custom {
		fix.Risk, fix.Cost = RiskTradeoff, "Whoever can use that account can then read and change other people's "+o.Kind.Resource()+" too."
	}
	// Each tenant's copy of an operator may have an account of the same name.
	name := "finish-" + o.Kind.Plural + "-" + a.namespace + "-" + a.name
	fix.Commands = x.Commands(
		change.CreateRole{
			Namespace: namespace, Name: name, Verbs: []string{"get", "list", "watch", "update", "patch"}, Resource: o.Address().Resource.GroupResource(), WithStatus: custom,
		},
		change.CreateBinding{Namespace: namespace, Name: name, Account: types.NamespacedName{Namespace: a.namespace, Name: a.name}},
	)
	fix.Afterwards = x.Commands(change.Revoke{Namespace: namespace, Name: name, Bound: true})
	return fix
}

// onlyLocally says that an account may update an object, but not objects of that kind in every namespace.
func (x *Examiner) onlyLocally(ctx context.Context, o *kube.Object, a account) bool {
	got := x.accessEverywhere(ctx, a, o)
	return o.Namespace != "" && len(got.denied) > 0 && !got.writes && x.accessOf(ctx, a, o).writes
}
