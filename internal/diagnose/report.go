// Package diagnose traces a stuck deletion to its root cause. It needs nothing of
// Belay's in the cluster and changes nothing: besides reading, it sends only
// access reviews and dry runs. Its fixes are typed operations, for others to print or carry out.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

// Report explains one object.
type Report struct {
	Object kube.Ref `json:"object"`
	// TerminatingSince is zero for an object that is not being deleted.
	TerminatingSince time.Time `json:"terminatingSince,omitzero"`
	// Findings are the first links of the chains that end in root causes.
	Findings []*Finding `json:"findings"`
	// Fixes has the safest first.
	Fixes      []Fix            `json:"fixes"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`
	// Gone is set in the last report of a watch.
	Gone bool `json:"gone,omitempty"`
	// At is the moment that the report describes.
	At time.Time `json:"-"`
	// UID tells the object from a later one of its name. It is empty if the object can't be read.
	UID types.UID `json:"-"`
}

// Pending says whether the object's deletion has begun, or is about to with its namespace or its owner.
func (r *Report) Pending() bool {
	if !r.TerminatingSince.IsZero() {
		return true
	}
	return len(r.Findings) > 0 && slices.Contains([]Cause{causeTerminating, causeBelayCascade, causeConversionDown}, r.Findings[0].Cause)
}

// Headline says what state an object that is not terminating is in, to follow its name. It is empty if nothing was found.
func (r *Report) Headline() string {
	if len(r.Findings) == 0 {
		return ""
	}
	switch first := r.Findings[0]; {
	case first.Cause == causeConversionDown:
		return "can't be read"
	case first.leftBehind:
		return "is not being deleted, and was left behind"
	case slices.Contains([]Cause{causeTerminating, causeBelayCascade, causeBelayScheduled, causeBelayHold, causeHelmRelease}, first.Cause):
		return "is not being deleted yet"
	}
	return "is not being deleted, and its deletion would be refused"
}

// Finding is one link in a chain.
type Finding struct {
	Cause Cause `json:"cause"`
	// Confirmed is false for a guess. What stands beneath a guess is true, but may be beside the point.
	Confirmed bool       `json:"confirmed"`
	Summary   string     `json:"summary"`
	Objects   []kube.Ref `json:"objects,omitempty"`
	Because   []*Finding `json:"because,omitempty"`

	fixes []Fix
	// secondary marks evidence and symptoms, which are not root causes even at the end of a chain.
	secondary bool
	// leftBehind marks the finding that says what left a live object behind.
	leftBehind bool
	// above stands in for Because where the object was explained earlier in the report.
	above []*Finding
	// sameAs, if set, is equal among the findings of this cause that are one fault.
	sameAs string
}

// Cause names a kind of finding for programs.
type Cause string

// The causes.
const (
	causeTerminating        Cause = "Terminating"
	CauseInProgress         Cause = "InProgress"
	causeUnknown            Cause = "Unknown"
	causeCycle              Cause = "Cycle"
	causeMore               Cause = "More"
	causeFinalizer          Cause = "Finalizer"
	causeNamespaceFinalizer Cause = "NamespaceFinalizer"
	causeCondition          Cause = "NamespaceCondition"
	causeOperator           Cause = "Operator"
	causeOperatorForbidden  Cause = "OperatorForbidden"
	CauseOperatorGone       Cause = "OperatorGone"
	causeOperatorFailing    Cause = "OperatorFailing"
	causeAccountGone        Cause = "ServiceAccountGone"
	causeScaledToZero       Cause = "ScaledToZero"
	causeNoReadyPods        Cause = "NoReadyPods"
	causeAPIService         Cause = "APIServiceUnavailable"
	causeServiceGone        Cause = "ServiceGone"
	causeNoEndpoints        Cause = "NoEndpoints"
	causeWebhookDown        Cause = "AdmissionWebhookDown"
	causeAdmissionDenied    Cause = "AdmissionDenied"
	causeConversionDown     Cause = "ConversionWebhookDown"
	causePodsFirst          Cause = "PodsFirst"
	causeKubelet            Cause = "Kubelet"
	CauseNodeDown           Cause = "NodeDown"
	causeVolumeInUse        Cause = "VolumeInUse"
	causeForeground         Cause = "ForegroundDeletion"
	causeInstances          Cause = "CustomResourcesRemain"
	causeRecreated          Cause = "DependentsRecreated"
	causeReference          Cause = "Reference"
	causeReferenceGone      Cause = "ReferenceGone"
	causeCleanUpRefused     Cause = "CleanUpRefused"
	causeStatus             Cause = "Status"
	causeVolumeAttached     Cause = "VolumeAttached"
	causeMutated            Cause = "MutatingWebhook"
	causeCandidates         Cause = "OperatorUnclear"
	causeLookalike          Cause = "NotTheOperator"
	causeHelmRelease        Cause = "HelmRelease"
	causeControlPlane       Cause = "ControllerManager"
	causeBelayHold          Cause = "BelayHold"
	causeBelayCascade       Cause = "BelayCascade"
	causeBelayChild         Cause = "BelayChildFinalizer"
	causeBelayPolicy        Cause = "BelayPolicyFinalizer"
	causeBelayPaused        Cause = "BelayPaused"
	causeBelayDegraded      Cause = "BelayDegraded"
	causeBelayForbidden     Cause = "BelayForbidden"
	causeBelayScheduled     Cause = "BelayScheduled"
	CauseProtected          Cause = "Protected"
	causeBelayDown          Cause = "BelayDown"
)

// Fix is one way forward.
type Fix struct {
	Risk    Risk   `json:"risk"`
	Summary string `json:"summary"`
	// RestsOnGuess says that the chain to this fix has a link that is not confirmed.
	RestsOnGuess bool `json:"restsOnGuess,omitempty"`
	// Cost is what the fix gives up or leaks.
	Cost string `json:"cost,omitempty"`
	// Commands are its operations. In JSON each is a shell line.
	Commands []change.Command `json:"commands,omitempty"`
	// Afterwards undoes what was only needed until the deletion finished.
	Afterwards []change.Command `json:"afterwards,omitempty"`
	// Assumes is what the fix takes for granted, and only a person can know, such as "the machine is switched off".
	Assumes string `json:"-"`
	// Prepares says that the fix finishes nothing itself, and makes the next one safer.
	Prepares bool `json:"-"`
}

// Automatic says whether Belay can carry the fix out.
func (f Fix) Automatic() bool {
	return len(f.Commands) > 0 && !slices.ContainsFunc(f.Commands, func(c change.Command) bool {
		_, manual := c.Operation.(change.Manual)
		return manual
	})
}

func (f Fix) text() string { return fmt.Sprint(f.Summary, f.Commands) }

// Risk ranks a fix.
type Risk string

// The risks. Safe lets the deletion finish as it was meant to; tradeoff gives
// something up; force skips a clean-up.
const (
	RiskSafe     Risk = "safe"
	RiskTradeoff Risk = "tradeoff"
	RiskForce    Risk = "force"
)

var risks = []Risk{RiskSafe, RiskTradeoff, RiskForce}

func confirmed(cause Cause, format string, args ...any) *Finding {
	return &Finding{Cause: cause, Confirmed: true, Summary: fmt.Sprintf(format, args...)}
}

func guess(cause Cause, format string, args ...any) *Finding {
	return &Finding{Cause: cause, Summary: fmt.Sprintf(format, args...)}
}

// because skips nil, which stands for a check that found nothing.
func (f *Finding) because(causes ...*Finding) *Finding {
	f.Because = append(f.Because, found(causes...)...)
	return f
}

func found(findings ...*Finding) []*Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f *Finding) bool { return f == nil })
}

func (f *Finding) about(objects ...*kube.Object) *Finding {
	for _, o := range objects {
		f.Objects = append(f.Objects, o.Ref())
	}
	return f
}

func (f *Finding) naming(refs ...kube.Ref) *Finding {
	f.Objects = append(f.Objects, refs...)
	return f
}

func (f *Finding) aside() *Finding {
	f.secondary = true
	return f
}

func (f *Finding) fix(fixes ...Fix) *Finding {
	f.fixes = append(f.fixes, fixes...)
	return f
}

// Fixes gathers the fixes of findings, ordered by risk and then from the root cause outwards.
func Fixes(findings []*Finding) []Fix {
	fixes, seen := []Fix{}, map[string]bool{}
	var walk func([]*Finding, bool)
	walk = func(findings []*Finding, guessed bool) {
		for _, f := range findings {
			walk(f.Because, guessed || !f.Confirmed)
			for _, fix := range f.fixes {
				if text := fix.text(); !seen[text] {
					seen[text], fix.RestsOnGuess = true, guessed || !f.Confirmed
					fixes = append(fixes, fix)
				}
			}
		}
	}
	walk(findings, false)
	slices.SortStableFunc(fixes, func(a, b Fix) int {
		return cmp.Compare(slices.Index(risks, a.Risk), slices.Index(risks, b.Risk))
	})
	return fixes
}

// Outline describes findings without the words that change by themselves, such as ages. It is equal for two looks between which nothing has happened.
func Outline(findings ...*Finding) string {
	var b strings.Builder
	for _, f := range findings {
		fmt.Fprint(&b, "(", f.Cause, f.Objects, Outline(f.Because...), ")")
		if f.Cause == causeStatus || f.Cause == causeFinalizer {
			b.WriteString(f.Summary)
		}
	}
	return b.String()
}
