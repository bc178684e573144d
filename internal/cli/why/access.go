package why

import (
	"context"
	"fmt"
	"slices"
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

// lockedOut is nil unless the account is seen to be unable to remove a finalizer from o.
func (q *inquiry) lockedOut(ctx context.Context, o *kube.Object, a account) *Finding {
	if _, err := q.client.Typed.CoreV1().ServiceAccounts(a.namespace).Get(ctx, a.name, metav1.GetOptions{}); kube.Absent(err) {
		return q.accountGone(ctx, o, a)
	}
	var denied []string
	for _, verb := range []string{"get", "list", "update", "patch"} {
		allowed, err := q.review(ctx, o, a, verb)
		if err != nil {
			q.client.Note("the rights of "+a.String(), err)
			return nil
		}
		if !allowed {
			denied = append(denied, verb)
		}
	}
	lacks := func(a, b string) bool { return slices.Contains(denied, a) && slices.Contains(denied, b) }
	if !lacks("get", "list") && !lacks("update", "patch") {
		return nil
	}
	where := ""
	if o.Namespace != "" {
		where = " in " + o.Namespace
	}
	verbs := strings.Join(denied[:len(denied)-1], ", ") + " or " + denied[len(denied)-1]
	f := confirmed(causeOperatorForbidden, "%s may not %s %s%s", a, verbs, o.Kind.Resource(), where)
	f.Objects = []kube.Ref{a.ref()}
	return f.fix(q.grant(ctx, o, a))
}

func (q *inquiry) accountGone(ctx context.Context, o *kube.Object, a account) *Finding {
	f := confirmed(causeAccountGone, "%s doesn't exist, so its token is refused", a)
	f.Objects = []kube.Ref{a.ref()}
	if ns := q.lookUp(ctx, namespaceRef(a.namespace)); ns == nil || ns.Terminating() {
		return f.fix(q.reinstall(ctx, o))
	}
	return f.fix(Fix{
		Risk: RiskSafe, Summary: "Create the ServiceAccount again, then restart the controller so that it gets a new token.",
		Commands: []string{q.kubectl("create", "serviceaccount", "-n", a.namespace, a.name)},
	})
}

func (q *inquiry) review(ctx context.Context, o *kube.Object, a account, verb string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User:               accountPrefix + a.namespace + ":" + a.name,
		Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + a.namespace, "system:authenticated"},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: o.Namespace, Verb: verb, Group: o.Kind.Group, Resource: o.Kind.Plural, Name: o.Name},
	}
	if o.Kind.GroupKind == policy.KindNamespace {
		// A request for a Namespace is authorized as one inside it.
		spec.ResourceAttributes.Namespace = o.Name
	}
	reviews := q.client.Typed.AuthorizationV1()
	review, err := reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if !apierrors.IsForbidden(err) || o.Namespace == "" {
		return err == nil && review.Status.Allowed, err
	}
	// A namespace's admin may ask about that namespace.
	local, err := reviews.LocalSubjectAccessReviews(o.Namespace).Create(ctx,
		&authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace}, Spec: spec}, metav1.CreateOptions{})
	return err == nil && local.Status.Allowed, err
}

// grant gives back as little as can be known to be needed.
func (q *inquiry) grant(ctx context.Context, o *kube.Object, a account) Fix {
	name := "finish-" + o.Kind.Plural + "-" + a.name
	fix := Fix{Risk: RiskSafe, Summary: fmt.Sprintf("Give %s its access to %s back.", a, o.Kind.Resource())}
	role, binding, scope := "role", "rolebinding", []string{"-n", o.Namespace}
	if terminating := q.terminatingNamespace(ctx, o.Namespace) != nil; terminating || o.Namespace == "" {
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
	kubectl := func(args ...string) string { return q.kubectl(append(args, scope...)...) }
	fix.Commands = []string{
		kubectl("create", role, name, "--verb=get,list,watch,update,patch", "--resource="+resources),
		kubectl("create", binding, name, "--"+role+"="+name, "--serviceaccount="+a.namespace+":"+a.name),
	}
	fix.Afterwards = []string{kubectl("delete", binding+"/"+name, role+"/"+name)}
	return fix
}
