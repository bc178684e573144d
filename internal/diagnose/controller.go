package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// ControllerState says whether anything is there to remove a finalizer.
type ControllerState string

// The states of a controller.
const (
	// ControllerBuiltIn is part of the control plane.
	ControllerBuiltIn ControllerState = "BuiltIn"
	// ControllerRunning has a ready Pod, and is not seen to lack rights.
	ControllerRunning ControllerState = "Running"
	// ControllerDown exists, but doesn't run or is locked out.
	ControllerDown ControllerState = "Down"
	// ControllerOutside acts as a User, so whether it runs can't be seen.
	ControllerOutside ControllerState = "Outside"
	// ControllerGone was not found.
	ControllerGone ControllerState = "Gone"
	// ControllerUnknown may be in a blind spot, or one of several candidates.
	ControllerUnknown ControllerState = "Unknown"
)

const causeOperatorOutside Cause = "OperatorOutside"

// Controller is what is known of whoever removes a finalizer.
type Controller struct {
	State ControllerState
	// Workload and Account are zero unless the evidence singles one out.
	Workload, Account kube.Ref
	// Candidates are the workloads and accounts between which the evidence doesn't decide.
	Candidates []kube.Ref
	// Certain says that the evidence is good enough for a ProtectionPolicy to protect the workload as an operator.
	Certain bool
	// LocalAccess says that only a binding in the object's own namespace lets the account update it.
	LocalAccess bool
	// Finding gives the evidence and the fixes. It is nil for the control plane, and for Belay at work.
	Finding *Finding
}

// Controller finds who should remove a finalizer from o, which may be live, and what stops them.
func (x *Examiner) Controller(ctx context.Context, o *kube.Object, finalizer string) Controller {
	switch class := object.ClassOf(finalizer); {
	case class == object.ByCollector || class == object.ByControlPlane:
		return Controller{State: ControllerBuiltIn}
	case class == object.ByBelay:
		return x.belayController(ctx)
	case x.Operator != nil:
		return x.namedController(ctx, o)
	}
	manager := operator.FieldManager(o.ManagedFields, finalizer)
	answer, err := x.Finder(ctx).Identify(&o.Object, finalizer, manager)
	if w := x.correctedWorkload(ctx, o, finalizer, answer.Operator()); w != nil {
		c := x.examine(ctx, o, w, w.account, confirmed(causeOperator, "its controller is %s (a ProtectionPolicy says so)", w.Ref).naming(w.Ref))
		c.Certain = true
		return c
	}
	switch {
	case err != nil:
		return Controller{State: ControllerUnknown, Finding: guess(causeUnknown, "its controller is unknown: %v", err)}
	case answer.Attribution == graph.Outside:
		return x.outside(ctx, o, answer.Suspects)
	case answer.Likely:
		c := x.likely(ctx, o, answer.Suspects)
		c.Certain = answer.Attribution.Certain()
		return c
	case len(answer.Suspects) > 0:
		return x.undecided(ctx, o, answer.Suspects)
	}
	return x.noController(ctx, o, finalizer, manager, answer)
}

// Finder returns the search for operators that the examiner uses, so that a command reads what it needs once.
func (x *Examiner) Finder(ctx context.Context) *operator.Finder {
	return x.operators.get(func() *operator.Finder { return operator.NewFinder(ctx, x.operatorSource()) })
}

func (x *Examiner) operatorSource() *operator.Read {
	return x.workloads.get(func() *operator.Read { return operator.NewRead(x.cluster) })
}

// seesEveryone says that no workload or role is hidden, so that a controller that was not found is not there.
func (x *Examiner) seesEveryone(ctx context.Context, hidden bool) bool {
	if _, err := x.operatorSource().RBAC(ctx); err != nil {
		x.cluster.Note("the cluster's roles and their bindings", err)
	}
	return !hidden
}

// KindController finds who works on a kind's objects. Anyone whose role names the kind counts, even if they only read it.
func (x *Examiner) KindController(ctx context.Context, kind kube.Kind) Controller {
	users, alike, hidden, err := x.Finder(ctx).WorkOn(kind.GroupKind)
	if err != nil {
		return Controller{State: ControllerUnknown, Finding: guess(causeUnknown, "the controller of %s is unknown: %v", kind.Resource(), err)}
	}
	if len(users) == 0 {
		if len(alike) > 0 || !x.seesEveryone(ctx, hidden) {
			return Controller{State: ControllerUnknown, Candidates: refsOf(alike), Finding: guess(causeUnknown, "no role that could be read names %s", kind.Resource())}
		}
		f := guess(CauseOperatorGone, "no workload has a role that names %s, or a name like it", kind.Resource())
		return Controller{State: ControllerGone, Finding: f.because(x.helmOrigin(ctx, &kube.Object{Kind: kind}))}
	}
	f := guess(causeOperator, "%s a role that names %s", subject(users, "has", "have"), kind.Resource()).naming(refsOf(users)...)
	result := Controller{State: ControllerDown, Finding: f}
	if len(users) == 1 && users[0].Workload != nil {
		result.Workload, result.Account = kube.RefTo(users[0].Ref()), kube.RefTo(users[0].Account.Ref())
	} else {
		result.Candidates = refsOf(users)
	}
	for _, s := range users {
		if s.Workload == nil {
			result.State, f.Because = ControllerOutside, nil
			break
		}
		down := x.workloadDown(ctx, workloadOf(s.Workload))
		if down == nil {
			result.State, f.Because = ControllerRunning, nil
			break
		}
		f.because(down)
	}
	return result
}

func (x *Examiner) belayController(ctx context.Context) Controller {
	switch down := x.belayDown(ctx); {
	case down == nil:
		return Controller{State: ControllerRunning}
	case !world.Installed(x.cluster):
		return Controller{State: ControllerGone, Finding: down}
	default:
		return Controller{State: ControllerDown, Finding: down}
	}
}

func (x *Examiner) namedController(ctx context.Context, o *kube.Object) Controller {
	named := x.Operator.Ref
	f := confirmed(causeOperator, "its controller is %s (from --operator)", named).naming(named)
	workloads := x.workloadsIn(ctx, named.Namespace)
	for _, w := range slices.Concat(workloads.items, x.loosePods(ctx, named.Namespace)) {
		isNamed := w.Kind == named.Kind && w.Name == named.Name
		if isNamed || w.account.ref() == named {
			return x.examine(ctx, o, &w, w.account, f)
		}
	}
	switch {
	case named.Kind == "ServiceAccount":
		return x.examine(ctx, o, nil, account{named.Namespace, named.Name}, f)
	case workloads.partial:
		return Controller{State: ControllerUnknown, Finding: f.because(guess(causeUnknown, "%s can't be read", named))}
	}
	return Controller{State: ControllerGone, Finding: f.because(x.gone(ctx, o, confirmed(CauseOperatorGone, "%s doesn't exist", named)))}
}

// correctedWorkload is the one that a ProtectionPolicy names for a finalizer. It is nil if none does, or if that has gone.
func (x *Examiner) correctedWorkload(ctx context.Context, o *kube.Object, finalizer string, learned graph.Operator) *workload {
	if !world.Installed(x.cluster) {
		return nil
	}
	policies := x.corrections.get(func() *protection.Set {
		// For a user who may not read the policies, the controller is a guess, and is marked as one.
		in, _ := x.cluster.API.Policies(ctx)
		return new(protection.NewSet(in.Protection, nil, nil, ""))
	})
	named := policies.NamedOperator(o.Object.Kind, finalizer)
	if named.Name == "" {
		return nil
	}
	named = protection.LocalCopy(named, o.Namespace, learned)
	for _, w := range x.workloadsIn(ctx, named.Namespace).items {
		if w.Ref == kube.RefTo(named) {
			return &w
		}
	}
	return nil
}

// likely examines the best guess. Of several copies of one operator, any that runs will do.
func (x *Examiner) likely(ctx context.Context, o *kube.Object, copies []operator.Suspect) Controller {
	running := slices.IndexFunc(copies, func(s operator.Suspect) bool { return s.Workload != nil && s.Workload.Template.Ready > 0 })
	s := copies[max(running, 0)]
	f := guess(causeOperator, "its controller is %s (%s)", s, strings.Join(s.Evidence, "; ")).naming(kube.RefTo(s.Ref()))
	a := account{s.Account.Namespace, s.Account.Name}
	if s.Workload == nil {
		return x.examine(ctx, o, nil, a, f)
	}
	w := workloadOf(s.Workload)
	if owner := operator.WorkloadOf(s.Workload.Object); w.Kind == podKind.Kind && owner.Kind.Group == appsv1.GroupName {
		w.outlivesOwner = owner.Kind != object.KindReplicaSet && !x.workloadsIn(ctx, w.Namespace).partial
	}
	return x.examine(ctx, o, &w, a, f)
}

// outside can only say where to look: neither the controller's health nor its log is in the cluster.
func (x *Examiner) outside(ctx context.Context, o *kube.Object, users []operator.Suspect) Controller {
	f := guess(causeOperatorOutside, "its controller runs outside the cluster, as %s (%s)", names(users), strings.Join(users[0].Evidence, "; "))
	f.sameAs = fmt.Sprint(refsOf(users))
	f.because(x.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of the controller that acts as " + names(users) + ". On a managed cluster, that is among the control plane's logs."})
	return Controller{State: ControllerOutside, Finding: f}
}

// examine adds to f what stops a controller that has been singled out. The workload is nil if only its account is known.
func (x *Examiner) examine(ctx context.Context, o *kube.Object, w *workload, a account, f *Finding) Controller {
	result := Controller{State: ControllerDown, Account: a.ref(), Finding: f}
	if w == nil {
		// Rights are of no use to an account that nothing runs as, unless the user knows better.
		locked := x.lockedOut(ctx, o, a)
		if x.Operator != nil && locked != nil {
			f.because(locked)
			return result
		}
		result.State = ControllerGone
		if x.workloadsIn(ctx, a.namespace).partial {
			result.State = ControllerUnknown
		}
		f.because(x.gone(ctx, o, guess(CauseOperatorGone, "no workload is seen to run as %s: it is gone, or runs outside the cluster", a)))
		if locked != nil {
			locked.fixes = []Fix{x.askAgain(o, a.ref(), "If it runs outside the cluster")}
			f.because(locked.aside())
		}
		return result
	}
	result.Workload = w.Ref
	if w.outlivesOwner {
		f.Summary += ", a Pod whose workload has gone"
	}
	f.because(x.lockedOut(ctx, o, a), x.workloadDown(ctx, *w))
	if len(f.Because) > 0 {
		return result
	}
	result.State, result.LocalAccess = ControllerRunning, x.onlyLocally(ctx, o, a)
	f.because(guess(causeOperatorFailing, "it runs and is not seen to lack rights, so its clean-up is still going on, or failing").
		because(x.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of " + w.String() + ".", Commands: x.Commands(logs(*w))}))
	return result
}

// undecided lists the candidates. It offers no fix that touches one, since that would be a bet.
func (x *Examiner) undecided(ctx context.Context, o *kube.Object, candidates []operator.Suspect) Controller {
	f := guess(causeCandidates, "the evidence doesn't single out its controller; it may be %s", names(candidates)).naming(refsOf(candidates)...)
	result := Controller{State: ControllerUnknown, Candidates: refsOf(candidates), Finding: f}
	for _, s := range candidates[:min(maxBranches, len(candidates))] {
		about := guess(causeOperator, "%s: %s", s, strings.Join(s.Evidence, "; ")).naming(kube.RefTo(s.Ref()))
		if s.Workload != nil && s.Workload.Template.Wanted == 0 {
			about.Summary += "; it is scaled to zero"
		} else if s.Workload != nil && s.Workload.Template.Ready == 0 {
			about.Summary += "; it has no ready Pod"
		}
		f.because(about.aside())
		if s.User == "" {
			f.fix(x.askAgain(o, asOperatorFlag(s), "If it is "+s.String()))
		}
	}
	f.sameAs = fmt.Sprint(result.Candidates)
	f.because(x.lastWarning(ctx, o))
	return result
}

// asOperatorFlag is how --operator names a suspect.
func asOperatorFlag(s operator.Suspect) kube.Ref {
	if s.Ref().Kind == object.KindPod {
		return kube.RefTo(s.Account.Ref())
	}
	return kube.RefTo(s.Ref())
}

func (x *Examiner) askAgain(o *kube.Object, named kube.Ref, condition string) Fix {
	object := o.Ref()
	object.Kind = o.Kind.Resource()
	return Fix{
		Risk: RiskSafe, Summary: condition + ", say so and ask again.",
		Commands: x.Commands(change.RunBelay("why", object.String(), "--operator", strings.ToLower(named.Kind)+"/"+named.Namespace+"/"+named.Name)),
	}
}

func (x *Examiner) noController(ctx context.Context, o *kube.Object, finalizer, manager string, answer operator.Answer) Controller {
	origin := "no field manager owns the finalizer"
	if manager != "" {
		origin = fmt.Sprintf("field manager %q set the finalizer", manager)
	}
	result := Controller{State: ControllerGone, Finding: guess(CauseOperatorGone, "its controller is gone: %s, and no workload looks like its controller", origin)}
	if !x.seesEveryone(ctx, answer.Hidden != nil) {
		result = Controller{State: ControllerUnknown, Finding: guess(causeUnknown, "its controller is unknown: %s, and no workload that could be read looks like its controller", origin)}
	}
	f := result.Finding
	f.sameAs = finalizer + " " + manager
	for _, s := range answer.Lookalikes[:min(maxQuotes, len(answer.Lookalikes))] {
		f.because(guess(causeLookalike, "it is not %s, which looks similar but %s", s.Suspect, s.Reason).naming(kube.RefTo(s.Ref())).aside())
	}
	x.gone(ctx, o, f).fix(Fix{Risk: RiskSafe, Summary: "If the controller does exist, name it: `belay why OBJECT --operator deployment/NAMESPACE/NAME`."})
	return result
}

// gone adds to f what is known of a missing controller, and how to get it back.
func (x *Examiner) gone(ctx context.Context, o *kube.Object, f *Finding) *Finding {
	return f.because(x.lastWarning(ctx, o), x.helmOrigin(ctx, o)).fix(x.reinstall(ctx, o))
}

func (x *Examiner) reinstall(ctx context.Context, o *kube.Object) Fix {
	fix := Fix{Risk: RiskSafe, Summary: "Install the controller again, and leave it until its " + o.Kind.Plural + " have gone."}
	if x.inTerminatingNamespace(ctx, o) {
		fix.Summary += " Use a namespace that is not terminating: " + o.Namespace + " accepts nothing new."
	}
	return fix
}

func refsOf(suspects []operator.Suspect) []kube.Ref {
	var refs []kube.Ref
	for _, s := range suspects {
		refs = append(refs, kube.RefTo(s.Ref()))
	}
	return refs
}
