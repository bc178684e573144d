// Package leftover recognises live objects whose reason to exist has gone. It
// only reads. Absence is always the API server's own answer, and what can't be
// read is a blind spot, never a leftover.
package leftover

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Cause names a kind of leftover for programs.
type Cause string

// The causes.
const (
	HelmReleaseGone Cause = "HelmReleaseGone"
	SubjectsGone    Cause = "SubjectsGone"
	StatefulSetGone Cause = "StatefulSetGone"
	SourceGone      Cause = "SourceGone"
	GitOpsGone      Cause = "GitOpsSourceGone"
	VolumeReleased  Cause = "VolumeReleased"
	RoleUnused      Cause = "RoleWithoutOperator"
)

// Annotations lists the keys that a Finder reads, beside those that the graph and the ready-made policies do.
var Annotations = slices.Concat(copyMarks, []string{
	helm.AnnotationRelease, helm.AnnotationNamespace, helm.AnnotationHook, v1alpha1.AnnotationHelmPolicy,
	provisionedBy, certificateName, operatorLibType, "operator-sdk/primary-resource",
})

// Leftover says what left an object behind. Objects that were left by the same thing get equal ones.
type Leftover struct {
	Cause Cause
	// Confirmed is false if the tie to the source is inferred. That the source is absent is always confirmed.
	Confirmed bool
	// Source is what has gone. For a Helm release, which is no object, it has only the namespace.
	Source kube.Ref
	// Summary names what has gone, as in "Helm release shop/db has gone".
	Summary  string
	Evidence []string
	// Cost is what deleting the object would lose.
	Cost string
	// Reclaim says that the object is a volume whose provisioner removes it. Deleting the object instead would leak the disk.
	Reclaim bool
	// Cure is the ready-made file that prevents such leftovers. Its text is empty if there is none.
	Cure readymade.File
}

// Finder reads each source once. It is safe for concurrent use.
type Finder struct {
	client *kube.Reader
	// bulk says that many objects will be asked about, all in namespace unless that is empty.
	bulk      bool
	namespace string

	objects    memo[object.Ref, lookup]
	contents   memo[object.Ref, content]
	indexes    memo[indexKey, *index]
	releases   memo[release, Release]
	records    memo[recordsKey, recordList]
	decoded    memo[object.Ref, *helm.Release]
	bindings   memo[bindingsKey, bindingList]
	roles      memo[struct{}, roleList]
	volumes    memo[struct{}, map[string]volume]
	workloads  memo[workloadKey, workloadList]
	dispatched memo[string, []dispatcher]
}

// New returns a finder for a few objects.
func New(c *kube.Reader) *Finder { return &Finder{client: c} }

// NewBulk returns a finder for all the objects of a namespace or, with an empty
// name, of the cluster. It lists a kind once where New would read object by object.
func NewBulk(c *kube.Reader, namespace string) *Finder {
	return &Finder{client: c, bulk: true, namespace: namespace}
}

// Of is nil unless o was left behind. It needs o's managed fields.
func (f *Finder) Of(ctx context.Context, o *kube.Object) *Leftover {
	if o.Terminating() || o.Kept() {
		return nil
	}
	l := f.classify(ctx, o)
	if l == nil {
		return nil
	}
	// Whatever is in a terminating namespace is about to go anyway.
	if o.Namespace != "" && f.lookUp(ctx, namespaceRef(o.Namespace)).object.Terminating() {
		return nil
	}
	return l
}

func (f *Finder) classify(ctx context.Context, o *kube.Object) *Leftover {
	// The garbage collector answers for an object that has a native owner. Dispatchers
	// are the exception: they name one owner natively and their source by a mark.
	if len(o.OwnerReferences) > 0 {
		return f.ofDispatcher(ctx, o)
	}
	if o.Annotations[helm.AnnotationHook] != "" {
		return f.ofHook(ctx, o)
	}
	// A volume's data is at stake, whoever installed it.
	if o.Kind.GroupKind == object.KindVolume {
		if l := f.ofClaim(ctx, o); l != nil {
			return l
		}
	}
	if r, installed := releaseOf(o); installed {
		// While its release exists, Helm would only put the object back.
		return f.ofRelease(ctx, o, r)
	}
	for _, find := range []func(context.Context, *kube.Object) *Leftover{
		f.ofGitOps, f.ofSubjects, f.ofOperator, f.ofStatefulSet, f.ofCertificate, f.ofDispatcher,
	} {
		if l := find(ctx, o); l != nil {
			return l
		}
	}
	return nil
}

// absence words the evidence that a source was looked for and not found.
func (f *Finder) absence(source object.Ref) string {
	if !f.serves(source.Kind) {
		return fmt.Sprintf("the cluster doesn't serve %s", source.Kind)
	}
	return fmt.Sprintf("%s doesn't exist", kube.RefTo(source))
}

func namespaceRef(name string) object.Ref { return object.Ref{Kind: object.KindNamespace, Name: name} }
