package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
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
	// ControllerGone was not found. One that runs outside the cluster looks the same.
	ControllerGone ControllerState = "Gone"
	// ControllerUnknown may be in a blind spot, or one of several candidates.
	ControllerUnknown ControllerState = "Unknown"
)

// Controller is what is known of whoever removes a finalizer.
type Controller struct {
	State ControllerState
	// Workload and Account are zero unless the evidence singles one out.
	Workload, Account kube.Ref
	// Candidates are the workloads and accounts between which the evidence doesn't decide.
	Candidates []kube.Ref
	// LocalAccess says that only a binding in the object's own namespace lets the account update it.
	LocalAccess bool
	// Finding gives the evidence and the fixes. It is nil for the control plane, and for Belay at work.
	Finding *Finding
}

// Controller finds who should remove a finalizer from o, which may be live, and what stops them.
func (x *Examiner) Controller(ctx context.Context, o *kube.Object, finalizer string) Controller {
	switch {
	case policy.ControlPlaneFinalizer(finalizer):
		return Controller{State: ControllerBuiltIn}
	case policy.OwnFinalizer(finalizer):
		return x.belayController(ctx)
	case x.Operator != nil:
		return x.namedController(ctx, o)
	}
	c := cluesOf(o, finalizer)
	v := c.judge(x.suspects(ctx, o, c))
	switch {
	case v.controller != nil:
		s := v.controller
		return x.examine(ctx, o, s.workload, s.account, guess(causeOperator, "its controller is %s (%s)", s, strings.Join(s.evidence, "; ")).naming(s.ref))
	case len(v.candidates) > 0:
		return x.undecided(ctx, o, v.candidates)
	}
	return x.noController(ctx, o, finalizer, c, v.others)
}

// KindController finds who works on a kind's objects. Any workload whose role names the kind counts, even one that only reads it.
func (x *Examiner) KindController(ctx context.Context, kind kube.Kind) Controller {
	g, c := x.readGrants(ctx), newClues(&kube.Object{Kind: kind}, "", "")
	users, rest := partition(x.everyone(ctx, ""), func(s suspect) bool {
		return len(g.naming(s.account, kind, "get", "list", "watch", "update", "patch")) > 0
	})
	users = filter(x.withPods(ctx, users), func(s suspect) bool { return s.workload != nil })
	if len(users) == 0 {
		// An operator that runs as cluster-admin has no role that names its kinds.
		alike := filter(rest, func(s suspect) bool {
			_, described := s.programs()
			return s.workload != nil && len(c.sharedWords(described)) > 0
		})
		if len(alike) > 0 || !x.seesEveryone(ctx) {
			return Controller{State: ControllerUnknown, Candidates: refsOf(alike), Finding: guess(causeUnknown, "no role that could be read names %s", kind.Resource())}
		}
		f := guess(causeOperatorGone, "no workload has a role that names %s, or a name like it", kind.Resource())
		return Controller{State: ControllerGone, Finding: f.because(x.helmOrigin(ctx, &kube.Object{Kind: kind}))}
	}
	result := Controller{State: ControllerDown, Finding: guess(causeOperator, "%s a role that names %s", subject(users, "has", "have"), kind.Resource())}
	if result.Finding.naming(refsOf(users)...); len(users) == 1 {
		result.Workload, result.Account = users[0].ref, users[0].account.ref()
	} else {
		result.Candidates = refsOf(users)
	}
	for _, s := range users {
		down := x.workloadDown(ctx, *s.workload)
		if result.Finding.because(down); down == nil {
			result.State, result.Finding.Because = ControllerRunning, nil
			break
		}
	}
	return result
}

func (x *Examiner) belayController(ctx context.Context) Controller {
	switch down := x.belayDown(ctx); {
	case down == nil:
		return Controller{State: ControllerRunning}
	case !graph.Installed(x.cluster):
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
		if w.Kind == named.Kind && w.Name == named.Name || w.account().ref() == named {
			return x.examine(ctx, o, &w, w.account(), f)
		}
	}
	switch {
	case named.Kind == "ServiceAccount":
		return x.examine(ctx, o, nil, account{named.Namespace, named.Name}, f)
	case workloads.partial:
		return Controller{State: ControllerUnknown, Finding: f.because(guess(causeUnknown, "%s can't be read", named))}
	}
	return Controller{State: ControllerGone, Finding: f.because(x.gone(ctx, o, confirmed(causeOperatorGone, "%s doesn't exist", named)))}
}

// examine adds to f what stops a controller that has been singled out. The workload is nil if only its account is known.
func (x *Examiner) examine(ctx context.Context, o *kube.Object, w *workload, a account, f *Finding) Controller {
	result := Controller{State: ControllerDown, Account: a.ref(), Finding: f}
	if w == nil {
		// Rights are of no use to an account that nothing runs as, unless the user knows better.
		if x.Operator != nil && len(f.because(x.lockedOut(ctx, o, a)).Because) > 0 {
			return result
		}
		if result.State = ControllerGone; x.workloadsIn(ctx, a.namespace).partial {
			result.State = ControllerUnknown
		}
		f.because(x.gone(ctx, o, guess(causeOperatorGone, "no workload is seen to run as %s: it is gone, or runs outside the cluster", a)))
		if locked := x.lockedOut(ctx, o, a); locked != nil {
			locked.fixes = []Fix{x.askAgain(o, a.ref(), "If it runs outside the cluster")}
			f.because(locked.aside())
		}
		return result
	}
	if result.Workload = w.Ref; w.outlivesOwner {
		f.Summary += ", a Pod whose workload has gone"
	}
	if f.because(x.lockedOut(ctx, o, a), x.workloadDown(ctx, *w)); len(f.Because) > 0 {
		return result
	}
	result.State, result.LocalAccess = ControllerRunning, x.onlyLocally(ctx, o, a)
	f.because(guess(causeOperatorFailing, "it runs and is not seen to lack rights, so its clean-up is still going on, or failing").
		because(x.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of " + w.String() + ".", Commands: []string{x.logs(*w)}}))
	return result
}

// undecided lists the candidates. It offers no fix that touches one, since that would be a bet.
func (x *Examiner) undecided(ctx context.Context, o *kube.Object, candidates []suspect) Controller {
	f := guess(causeCandidates, "the evidence doesn't single out its controller; it may be %s", names(candidates)).naming(refsOf(candidates)...)
	result := Controller{State: ControllerUnknown, Candidates: refsOf(candidates), Finding: f}
	for _, s := range candidates[:min(maxBranches, len(candidates))] {
		f.because(guess(causeOperator, "%s: %s", s, strings.Join(s.evidence, "; ")).naming(s.ref).aside())
		f.fix(x.askAgain(o, s.operator(), "If it is "+s.String()))
	}
	f.sameAs = fmt.Sprint(result.Candidates)
	f.because(x.lastWarning(ctx, o))
	return result
}

// operator is how --operator names the suspect.
func (s suspect) operator() kube.Ref {
	if s.ref.Kind == podKind.Kind {
		return s.account.ref()
	}
	return s.ref
}

func (x *Examiner) askAgain(o *kube.Object, operator kube.Ref, condition string) Fix {
	object := o.Ref()
	object.Kind = o.Kind.Resource()
	return Fix{
		Risk: RiskSafe, Summary: condition + ", say so and ask again.",
		Commands: []string{x.belayCommand("why", object.String(), "--operator", strings.ToLower(operator.Kind)+"/"+operator.Namespace+"/"+operator.Name)},
	}
}

func (x *Examiner) noController(ctx context.Context, o *kube.Object, finalizer string, c clues, others []suspect) Controller {
	origin := "no field manager owns the finalizer"
	if c.manager != "" {
		origin = fmt.Sprintf("field manager %q set the finalizer", c.manager)
	}
	result := Controller{State: ControllerGone, Finding: guess(causeOperatorGone, "its controller is gone: %s, and no workload looks like its controller", origin)}
	if !x.seesEveryone(ctx) {
		result = Controller{State: ControllerUnknown, Finding: guess(causeUnknown, "its controller is unknown: %s, and no workload that could be read looks like its controller", origin)}
	}
	f := result.Finding
	f.sameAs = finalizer + " " + c.manager
	for _, s := range others[:min(maxQuotes, len(others))] {
		reason := "may only read " + o.Kind.Resource()
		if s.ownNamespaceOnly {
			reason = "may change " + o.Kind.Resource() + " only in its own namespace"
		}
		f.because(guess(causeLookalike, "it is not %s, which looks similar but %s", s, reason).naming(s.ref).aside())
	}
	x.gone(ctx, o, f).fix(Fix{Risk: RiskSafe, Summary: "If the controller does exist, ask again with --operator deployment/NAMESPACE/NAME."})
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

func refsOf(suspects []suspect) []kube.Ref {
	var refs []kube.Ref
	for _, s := range suspects {
		refs = append(refs, s.ref)
	}
	return refs
}
