package recovery

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A record's time that is further than this in the future was written by a clock that was wrong.
const tolerableSkew = 5 * time.Minute

// State is what a volume is to the policies.
type State int

// The states.
const (
	// Ignored is a volume that no policy has to do with.
	Ignored State = iota
	// Bound is a volume that has a claim, and whose disk will be kept if that goes.
	Bound
	// Kept is a volume that has outlived its claim.
	Kept
)

// Action is the write that a volume needs.
type Action int

// The actions.
const (
	None Action = iota
	// Retain sets reclaim policy Retain, and records the claim as it is now.
	Retain
	// Amend changes the terms in the record of a claim that has gone.
	Amend
	// GiveBack removes the record from a bound volume, and sets its reclaim policy to [Decision.Reclaim].
	GiveBack
	// Expire sets reclaim policy Delete, which destroys the disk. It also takes
	// [Decision.LeftByServer] to be zero, and that no ProtectionPolicy objects.
	Expire
)

// Decision says what should happen to a volume.
type Decision struct {
	State  State
	Action Action
	// Policies lists those that select the volume's claim, in any mode, or that are in force for its record.
	Policies []*Policy
	// Terms are those that the record should have.
	Terms Terms
	// Reclaim is the reclaim policy that GiveBack sets.
	Reclaim corev1.PersistentVolumeReclaimPolicy
	// Until is when a kept volume expires. If it is zero, Reason says why it doesn't.
	Until  time.Time
	Reason string
	// Fault says why the volume's record can't be relied on.
	Fault error
}

// Decide decides a volume. Claim and namespace are those of the names in its claimRef, or nil if there are none.
// Only a decision on objects that were read live, the volume first, may be carried out.
func (s *Set) Decide(v *Volume, claim *Claim, namespace *Namespace, now time.Time) Decision {
	retain := v.Reclaim == corev1.PersistentVolumeReclaimRetain
	switch {
	case retain && v.Fault != nil:
		return s.decideUntrusted(v, claim, namespace)
	case v.Retained() && v.Unclaimed():
		return s.decideKept(v, claim, namespace, now)
	case v.Unclaimed():
		// Under Delete the provisioner may have begun to destroy the disk, and Retain would not stop it.
		return Decision{}
	case v.Retained() || v.Reclaim == corev1.PersistentVolumeReclaimDelete:
		return s.decideBound(v, claim, namespace)
	}
	return Decision{}
}

// decideUntrusted takes over a bound volume that another installation has set to Retain, as after a reinstall.
// Its record is written anew, so all that is taken from the old one is that this very volume was at Delete.
func (s *Set) decideUntrusted(v *Volume, claim *Claim, namespace *Namespace) Decision {
	if errors.Is(v.Fault, ErrUnsealed) && !v.Unclaimed() {
		if d := s.decideBound(v, claim, namespace); d.Action == Retain {
			return d
		}
	}
	return s.distrust(v, claim, namespace, v.Fault)
}

func (s *Set) decideBound(v *Volume, claim *Claim, namespace *Namespace) Decision {
	if claim == nil || claim.UID != v.Claim.UID || namespace == nil {
		// The claim has just gone, and the volume is about to be released.
		return s.unchanged(v)
	}
	recorded := v.Retained() && v.Record.Claim == v.Claim
	var d Decision
	if recorded || !claim.ephemeral {
		d.Policies = s.selecting(v.Class, claim.labels, namespace.labels)
	}
	d.Terms.Policies = termsOf(d.Policies)
	going := claim.Terminating || namespace.Terminating
	if going && v.Retained() {
		// One command can remove a namespace and a policy. The deletion began under the policy, so its terms stay.
		d.Terms.Policies = s.extend(v.Record.Policies, d.Policies)
	}
	if len(d.Policies) > 0 || len(d.Terms.Policies) > 0 {
		d.State = Bound
	}
	current := recorded && v.Record.claimDigest == claim.digest && v.Record.namespaceDigest == namespace.digest && v.Record.equal(d.Terms)
	awaitingFinalizer := slices.ContainsFunc(d.Policies, (*Policy).Enforcing)
	switch {
	case v.Terminating && !v.Retained():
		// The object goes with its claim, and under Retain nothing would be left that names the disk.
		return Decision{}
	case len(d.Terms.Policies) > 0 && !current:
		d.Action = Retain
	case len(d.Terms.Policies) == 0 && v.trusted() && !awaitingFinalizer:
		d.Action, d.Reclaim = GiveBack, corev1.PersistentVolumeReclaimDelete
		if v.keptGiven(claim.keep) {
			d.Reclaim = v.Reclaim
		}
	}
	return d
}

func (s *Set) unchanged(v *Volume) Decision {
	if !v.Retained() {
		return Decision{}
	}
	return Decision{State: Bound, Policies: s.concerned(v), Terms: v.Record.Terms}
}

func (s *Set) decideKept(v *Volume, claim *Claim, namespace *Namespace, now time.Time) Decision {
	record := v.Record
	d := Decision{State: Kept, Policies: s.concerned(v), Terms: record.Terms}
	switch {
	case v.Phase != corev1.VolumeReleased || v.Claim.UID == "":
		d.Reason = "it waits for a claim"
		return d
	case v.Claim.NamespacedName != record.Claim.NamespacedName:
		return s.distrust(v, claim, namespace, ErrOutdated)
	case v.Terminating:
		d.Reason = "its PersistentVolume is being deleted"
		return d
	}

	// A policy that comes later can lengthen the time. It never takes over a disk whose own policies have gone.
	inForce := s.anyInForce(record.Terms)
	// The claim was restored and deleted again before Belay saw it, so the time in the record is the earlier claim's.
	succeeded := v.Claim.UID != record.Claim.UID
	switch {
	case !inForce:
		d.Terms.Since = time.Time{}
	case succeeded || record.Since.IsZero() || record.Since.After(now.Add(tolerableSkew)):
		d.Terms = Terms{Policies: s.extend(record.Policies, d.Policies), Since: nextSecond(now)}
	default:
		d.Terms.Policies = s.extend(record.Policies, d.Policies)
	}
	if succeeded || record.inherited || !d.Terms.equal(record.Terms) {
		d.Action = Amend
	}

	wanted := claim != nil && (claim.UID == v.Claim.UID || claim.Volume == v.Name)
	switch {
	case !inForce:
		d.Reason = "its RecoveryPolicy has gone, or is not in force"
	case v.Keep:
		d.Reason = v.WhyKept()
	case wanted:
		d.Reason = "a claim asks for it"
	case record.labelsCut:
		d.Reason = "the labels of its claim were too large to record, so it may have been protected"
	default:
		d.Until = d.Terms.Since.Add(d.Terms.Longest().KeepFor.Duration)
		if d.Action == None && !now.Before(d.Until) {
			d.Action = Expire
		}
	}
	return d
}

// LeftByServer is how much of the time is left by the API server's clock, which also dated the volume's release.
// Decide measures the same time with Belay's clock alone. A disk goes only when both agree, so one wrong clock can't shorten it.
func (d Decision) LeftByServer(v *Volume, serverNow time.Time) time.Duration {
	released := d.Terms.Since
	switch {
	case !d.Terms.Released.IsZero():
		released = nextSecond(d.Terms.Released)
	case !v.PhaseSince.IsZero():
		released = nextSecond(v.PhaseSince)
	}
	return max(0, released.Add(d.Terms.Longest().KeepFor.Duration).Sub(serverNow))
}

// nextSecond rounds up, since times are stored in whole seconds.
func nextSecond(t time.Time) time.Time { return t.Truncate(time.Second).Add(time.Second).UTC() }

// distrust leaves a volume as it is, and finds the policies whose status should tell of it.
func (s *Set) distrust(v *Volume, claim *Claim, namespace *Namespace, fault error) Decision {
	d := Decision{Fault: fault, Reason: fault.Error()}
	if v.Unclaimed() {
		d.State = Kept
	}
	switch {
	case claim != nil && namespace != nil:
		d.Policies = s.selecting(v.Class, claim.labels, namespace.labels)
	case v.Record != nil:
		d.Policies = s.concerned(v)
	default:
		// Nothing is known of the claim, so any policy may have selected it.
		for _, p := range s.Policies {
			if namespace == nil || p.namespaces.Matches(namespace.labels) {
				d.Policies = append(d.Policies, p)
			}
		}
	}
	return d
}

// concerned lists the policies that a volume's record names, or that select the claim in it.
func (s *Set) concerned(v *Volume) (concerned []*Policy) {
	for _, p := range s.Policies {
		if v.Record.Names(p.UID) || p.selects(v.Class, v.Record.claimLabels, v.Record.namespaceLabels) {
			concerned = append(concerned, p)
		}
	}
	return concerned
}

func termsOf(policies []*Policy) (terms []Term) {
	for _, p := range policies {
		if p.InForce() {
			terms = append(terms, Term{Name: p.Name, UID: p.UID, KeepFor: metav1.Duration{Duration: p.KeepFor}})
		}
	}
	return terms
}

// extend adds policies to the recorded terms of a claim that has gone or is going, and lengthens those whose policy now keeps longer.
// It shortens none: the time was promised, and one mistyped keepFor would otherwise destroy every kept disk.
func (s *Set) extend(recorded []Term, policies []*Policy) []Term {
	terms := Terms{Policies: slices.Clone(recorded)}
	for i, term := range recorded {
		if p := s.inForce(term.UID); p != nil {
			terms.Policies[i].KeepFor.Duration = max(term.KeepFor.Duration, p.KeepFor)
		}
	}
	for _, term := range termsOf(policies) {
		if !terms.Names(term.UID) {
			terms.Policies = append(terms.Policies, term)
		}
	}
	return terms.Policies
}
