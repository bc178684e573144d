package why

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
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

type accessQuestion struct {
	account account
	object  kube.Ref
}

func (x *Examiner) accessOf(ctx context.Context, a account, o *kube.Object) access {
	return x.rights.get(accessQuestion{a, o.Ref()}, func() (got access) {
		for _, verb := range []string{"get", "list", "update", "patch"} {
			switch allowed, err := x.review(ctx, o, a, verb); {
			case err != nil:
				x.cluster.Note("the rights of "+a.String(), err)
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

// lockedOut is nil unless the account is seen to be unable to remove a finalizer from o.
func (x *Examiner) lockedOut(ctx context.Context, o *kube.Object, a account) *Finding {
	if _, err := x.cluster.Find(ctx, a.ref()); kube.Absent(err) {
		return x.accountGone(ctx, o, a)
	}
	got := x.accessOf(ctx, a, o)
	if got.reads && got.writes || len(got.denied) == 0 {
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
		Commands: []string{x.Kubectl("create", "serviceaccount", "-n", a.namespace, a.name)},
	})
}

func (x *Examiner) review(ctx context.Context, o *kube.Object, a account, verb string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User:               accountPrefix + a.namespace + ":" + a.name,
		Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + a.namespace, "system:authenticated"},
		ResourceAttributes: attributes(o, verb),
	}
	reviews := x.cluster.Typed.AuthorizationV1()
	review, err := reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if !apierrors.IsForbidden(err) || o.Namespace == "" {
		return err == nil && review.Status.Allowed, err
	}
	// A namespace's admin may ask about that namespace.
	local, err := reviews.LocalSubjectAccessReviews(o.Namespace).Create(ctx,
		&authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace}, Spec: spec}, metav1.CreateOptions{})
	return err == nil && local.Status.Allowed, err
}

// userMay says whether whoever runs the command may do that to o.
func (x *Examiner) userMay(ctx context.Context, verb string, o *kube.Object) bool {
	review, err := x.cluster.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes(o, verb)},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed
}

func attributes(o *kube.Object, verb string) *authorizationv1.ResourceAttributes {
	a := &authorizationv1.ResourceAttributes{Namespace: o.Namespace, Verb: verb, Group: o.Kind.Group, Resource: o.Kind.Plural, Name: o.Name}
	if o.Kind.GroupKind == policy.KindNamespace {
		// A request for a Namespace is authorized as one inside it.
		a.Namespace = o.Name
	}
	return a
}

// grant gives back as little as can be known to be needed.
func (x *Examiner) grant(ctx context.Context, o *kube.Object, a account) Fix {
	name := "finish-" + o.Kind.Plural + "-" + a.name
	fix := Fix{Risk: RiskSafe, Summary: fmt.Sprintf("Give %s its access to %s back.", a, o.Kind.Resource())}
	role, binding, scope := "role", "rolebinding", []string{"-n", o.Namespace}
	if terminating := x.inTerminatingNamespace(ctx, o); terminating || o.Namespace == "" {
		role, binding, scope = "clusterrole", "clusterrolebinding", nil
		if terminating {
			fix.Summary += " A terminating namespace accepts no new RoleBinding, so this is cluster-wide until you undo it."
		}
	}
	resources := o.Kind.Resource()
	if custom(o.Kind) {
		resources += "," + resources + "/status"
	} else {
		fix.Risk, fix.Cost = RiskTradeoff, "Whoever can use that account can then read and change other people's "+o.Kind.Resource()+" too."
	}
	kubectl := func(args ...string) string { return x.Kubectl(append(args, scope...)...) }
	fix.Commands = []string{
		kubectl("create", role, name, "--verb=get,list,watch,update,patch", "--resource="+resources),
		kubectl("create", binding, name, "--"+role+"="+name, "--serviceaccount="+a.namespace+":"+a.name),
	}
	fix.Afterwards = []string{kubectl("delete", binding+"/"+name, role+"/"+name)}
	return fix
}

// onlyLocally says that an account may update an object, but not objects of that kind in every namespace.
func (x *Examiner) onlyLocally(ctx context.Context, o *kube.Object, a account) bool {
	anywhere := *o
	anywhere.Namespace, anywhere.Name = "", ""
	got := x.accessOf(ctx, a, &anywhere)
	return o.Namespace != "" && len(got.denied) > 0 && !got.writes && x.accessOf(ctx, a, o).writes
}
