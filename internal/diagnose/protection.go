package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// ReasonDeleteRefused is that of the event that Belay records of a refusal.
const ReasonDeleteRefused = "DeleteRefused"

var (
	// protectionRefusal finds the policy in the text of a refusal, and refusedObject the object in the override that it ends with.
	protectionRefusal = regexp.MustCompile(`is (?:protected|held) by ProtectionPolicy ([a-z0-9.-]*[a-z0-9])`)
	refusedObject     = regexp.MustCompile(`kubectl label ([a-z0-9.-]+)/(\S+)(?: -n ([a-z0-9-]+))?`)
	// refusalEvent finds the object and the user in the event that Belay records of a refusal.
	refusalEvent = regexp.MustCompile(`delete of ([^/\s]+)/(?:([^/\s]+)/)?(\S+) by (\S+?):? `)
)

// protected is nil unless a ProtectionPolicy would refuse o's deletion.
func (x *Examiner) protected(ctx context.Context, o *kube.Object) *Finding {
	if len(x.policies(ctx).Protection) == 0 || x.loadWorld(ctx) == nil {
		return nil
	}
	r, refused := x.loadWorld(ctx).Refusal(&o.Object)
	if !refused {
		return nil
	}
	return x.Protected(ctx, o, r)
}

// Protected explains a ProtectionPolicy's refusal of o's deletion.
func (x *Examiner) Protected(ctx context.Context, o *kube.Object, r protection.Refusal) *Finding {
	subject := o.String()
	if r.Object.UID != o.UID {
		subject = fmt.Sprintf("%s, which would go with %s", kube.RefTo(r.Object.Ref), o)
	}
	reason := r.Reason(func(*object.Object) bool { return true }) + protection.Aside(r.Message)
	f := confirmed(CauseProtected, "ProtectionPolicy %s protects %s: %s", r.Policy, subject, reason).naming(kube.RefTo(r.Object.Ref))
	f.because(x.keptFromCollector(ctx, o, r))
	// A dependent that is being explained is already going, and waits for this very delete.
	if slices.ContainsFunc(r.Dependents, func(d *object.Object) bool { return !x.open[d.UID] }) {
		f.fix(Fix{Risk: RiskSafe, Summary: "Delete what needs it first, and wait until that has gone."})
	}
	lift := x.liftProtection(x.toLabel(ctx, o, r)...)
	if len(r.Overrides) > 0 {
		lift.Summary += " Only those whom the policy's override names may do that."
	}
	return f.fix(x.askAboutProtection(r.Policy), lift)
}

func (x *Examiner) askAboutProtection(policy string) Fix {
	return Fix{
		Risk: RiskSafe, Summary: "Ask whoever wrote ProtectionPolicy " + policy + " whether it may go.",
		Commands: x.Commands(change.RunKubectl("get", "protectionpolicy/"+policy, "-o", "yaml")),
	}
}

// toLabel reads the objects on which the allow-delete label overrides a refusal of o's deletion.
func (x *Examiner) toLabel(ctx context.Context, o *kube.Object, r protection.Refusal) (objects []*kube.Object) {
	for _, named := range r.ToLabel() {
		if named.UID == r.Target.UID {
			objects = append(objects, o)
		} else {
			objects = append(objects, cmp.Or(x.lookUp(ctx, kube.RefTo(named.Ref)), o))
		}
	}
	return objects
}

func (x *Examiner) liftProtection(objects ...*kube.Object) Fix {
	var named []string
	var labels []change.Operation
	for _, o := range objects {
		named, labels = append(named, o.String()), append(labels, change.Label{Target: change.On(o), Key: v1alpha1.LabelAllowDelete, Value: "true"})
	}
	which := strings.Join(named, ", ")
	return Fix{
		Risk: RiskTradeoff, Summary: "Lift the protection of " + which + ". This works with Belay down too.",
		Cost: "What the policy protects can then be deleted, whoever still needs it.", Assumes: which + " may go",
		Commands: x.Commands(labels...),
	}
}

// refusedByProtection is nil unless the error of a dry run is a ProtectionPolicy's refusal. It serves a user who may not read the policies.
func (x *Examiner) refusedByProtection(o *kube.Object, err error) *Finding {
	match := protectionRefusal.FindStringSubmatch(err.Error())
	if match == nil {
		return nil
	}
	message := err.Error()
	if _, reason, cut := strings.Cut(message, "denied the request: "); cut {
		message = reason
	}
	return confirmed(CauseProtected, "a dry run of its deletion was refused: %s", excerpt(message)).about(o).fix(x.askAboutProtection(match[1]), x.liftProtection(o))
}

// cleanUpRefused finds a protected object that the controller of a stuck one tries to delete.
// Account is the controller's, or zero if that isn't known.
func (x *Examiner) cleanUpRefused(ctx context.Context, o *kube.Object, account kube.Ref) *Finding {
	messages := complaintsIn(x.documentOf(ctx, o).Status)
	if warning := x.lastWarning(ctx, o); warning != nil {
		messages = append(messages, warning.Summary)
	}
	for _, message := range messages {
		if f := x.reportedRefusal(ctx, message); f != nil {
			return f
		}
	}
	if f := x.pruneRefused(ctx, o); f != nil {
		return f
	}
	if len(x.policies(ctx).Protection) == 0 || account.Name == "" {
		return nil
	}
	for _, refused := range x.refusedTo(ctx, account, o) {
		if f := x.protected(ctx, refused); f != nil {
			return guess(causeCleanUpRefused, "its clean-up may be what is refused: Belay has refused %s the delete of %s", account, refused).because(f)
		}
	}
	for _, candidate := range x.mayCleanUp(ctx, o) {
		if mayDelete, _ := x.review(ctx, candidate, accountOf(account), "delete"); !mayDelete {
			continue
		}
		if f := x.protected(ctx, candidate); f != nil {
			return guess(causeCleanUpRefused, "its clean-up may be trying to delete %s", candidate).because(f)
		}
	}
	return nil
}

// pruneRefused finds a protected object that a terminating Flux or Argo CD object manages. Its own delete
// got past protection, by an override or with Belay down, and Flux's helm-controller doesn't quote the refusal.
func (x *Examiner) pruneRefused(ctx context.Context, o *kube.Object) *Finding {
	if !graph.MayPrune(&o.Object) {
		return nil
	}
	beforeDelete := *o
	beforeDelete.Deleted, beforeDelete.Labels = time.Time{}, nil
	cause := x.protected(ctx, &beforeDelete)
	if cause == nil || slices.Contains(cause.Objects, o.Ref()) {
		return nil
	}
	return guess(causeCleanUpRefused, "its clean-up deletes what it manages, and some of that is protected").because(cause)
}

func accountOf(ref kube.Ref) account { return account{ref.Namespace, ref.Name} }

// reportedRefusal is nil unless a controller's message quotes a refusal that still stands.
func (x *Examiner) reportedRefusal(ctx context.Context, message string) *Finding {
	policy := protectionRefusal.FindStringSubmatch(message)
	if policy == nil {
		return nil
	}
	f := confirmed(causeCleanUpRefused, "its clean-up deletes something that ProtectionPolicy %s protects", policy[1])
	named := refusedObject.FindStringSubmatch(message)
	if named == nil {
		return f.fix(x.askAboutProtection(policy[1]))
	}
	refused := x.readNamed(ctx, named[1], named[3], named[2])
	if refused == nil || protection.Lifted(&refused.Object) {
		return nil
	}
	if cause := x.protected(ctx, refused); cause != nil {
		return f.because(cause)
	}
	if len(x.policies(ctx).Protection) > 0 {
		return nil
	}
	return f.fix(x.askAboutProtection(policy[1]))
}

// readNamed is nil for an object that has gone or can't be read. The kind may be written in any way that kubectl accepts.
func (x *Examiner) readNamed(ctx context.Context, kindName, namespace, name string) *kube.Object {
	kind, err := x.cluster.Resolve(kindName)
	if err != nil {
		return nil
	}
	return x.lookUp(ctx, kube.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name})
}

// refusedTo lists the objects whose delete Belay has refused an account since o was deleted.
func (x *Examiner) refusedTo(ctx context.Context, account kube.Ref, o *kube.Object) []*kube.Object {
	events := x.refusalEvents.get(func() []corev1.Event {
		// The events of a cluster-scoped policy are in this namespace. They only add to an explanation, so a failure is no blind spot.
		events, _ := selectWhole[corev1.Event](ctx, x, eventKind, metav1.NamespaceDefault, metav1.ListOptions{FieldSelector: "reason=" + ReasonDeleteRefused})
		return events
	})
	var refused []*kube.Object
	for _, event := range events {
		match := refusalEvent.FindStringSubmatch(event.Message)
		if match == nil || match[4] != (operator.Account{Namespace: account.Namespace, Name: account.Name}).Username() || lastSeen(&event).Before(Began(o)) {
			continue
		}
		if target := x.readNamed(ctx, match[1], match[2], match[3]); target != nil && len(refused) < maxBranches {
			refused = append(refused, target)
		}
	}
	return refused
}

// mayCleanUp lists the live objects that look like o's to delete: those that it owns, and those beside it that are named after it.
// What its spec names is left out, since a clean-up usually only reads that.
func (x *Examiner) mayCleanUp(ctx context.Context, o *kube.Object) []*kube.Object {
	if o.Namespace == "" {
		return nil
	}
	candidates := filter(x.contentsOf(ctx, o.Namespace).objects, func(other *kube.Object) bool {
		namedAfter := strings.Contains("-"+other.Name+"-", "-"+o.Name+"-") && other.Kind.GroupKind != o.Kind.GroupKind
		return !other.Terminating() && (graph.Owns(&o.Object, &other.Object) || namedAfter)
	})
	var whole []*kube.Object
	for _, candidate := range candidates[:min(maxBranches, len(candidates))] {
		// A listing leaves out the annotations, which a policy may read.
		if read := x.lookUp(ctx, candidate.Ref()); read != nil {
			whole = append(whole, read)
		}
	}
	return whole
}

// labelledProtected is for a user who may neither read the policies nor try the delete. It is nil unless o asks to be protected.
func (x *Examiner) labelledProtected(ctx context.Context, o *kube.Object) *Finding {
	value := o.Labels[v1alpha1.LabelProtect]
	if !strings.EqualFold(value, "true") || protection.Lifted(&o.Object) {
		return nil
	}
	if w := x.loadWorld(ctx); w == nil || w.Unsure == nil {
		return nil
	}
	return guess(CauseProtected, "it has the label %s=%s, which a ProtectionPolicy may enforce", v1alpha1.LabelProtect, value).about(o).
		fix(Fix{Risk: RiskSafe, Summary: "Ask whoever set the label whether it may go."}, x.liftProtection(o))
}
