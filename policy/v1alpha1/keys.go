package v1alpha1

// Keys that dispatchers, users and admins write.
const (
	// AnnotationOwner is the default mark: Kind[.group]/[namespace/]name,
	// comma-separated. The same key followed by a dot and any suffix counts too.
	AnnotationOwner = "belay.dev/owner"
	// AnnotationKeep, set to "true", stops Belay from deleting a child.
	AnnotationKeep = "belay.dev/keep"
	// AnnotationHelmPolicy, set to "keep", counts as AnnotationKeep.
	AnnotationHelmPolicy = "helm.sh/resource-policy"
	// AnnotationApprovePrune, set on a policy to the token in its Paused
	// condition, lets that batch of prunes or cascades go.
	AnnotationApprovePrune = "belay.dev/approve-prune"
	// LabelTeardown, set to TeardownReleased on a terminating namespace, lifts its hold.
	// On Helm's record of a release, it ends the wait of an uninstall.
	LabelTeardown = "belay.dev/teardown"
	// TeardownReleased is the one value of LabelTeardown.
	TeardownReleased = "released"
)

// Keys that Belay writes.
const (
	// LabelManaged is "true" on a child that is bound.
	LabelManaged = "belay.dev/managed"
	// LabelOwnerPrefix, followed by an owner's UID, is "true" on each of its children.
	LabelOwnerPrefix = "owner.belay.dev/"
	// AnnotationBindings records a child's claims as versioned JSON.
	AnnotationBindings = "belay.dev/bindings"
	// AnnotationOrphaning holds the UID of an owner that was deleted with
	// --cascade=orphan, since the collector leaves no other trace of that.
	AnnotationOrphaning = "belay.dev/orphaning"
	// AnnotationCascadeStarted, on an owner whose cascade has to wait, is "UID TIME":
	// when the wait began. A new leader counts the timeout from there.
	AnnotationCascadeStarted = "belay.dev/cascade-started"
	// AnnotationUninstall, on Helm's record of a release, is a signed note of who is uninstalling it.
	AnnotationUninstall = "belay.dev/uninstall"
	// AnnotationHeldBack, on a terminating namespace, counts the held objects that others wait for.
	// Changing it has the namespace controller try again at once.
	AnnotationHeldBack = "belay.dev/held-back"
	// FinalizerChild lets Belay see and order a child's deletion.
	FinalizerChild = "belay.dev/child"
	// FinalizerCascade keeps an owner until its children are gone.
	FinalizerCascade = "belay.dev/cascade"
	// FinalizerPolicy keeps an OwnershipPolicy until its stamps are removed.
	FinalizerPolicy = "belay.dev/policy"
)

// Condition types.
const (
	// ConditionReady is true while a policy is in force.
	ConditionReady = "Ready"
	// ConditionPaused is true while prunes or cascades wait for approval.
	ConditionPaused = "Paused"
)
