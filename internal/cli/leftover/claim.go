package leftover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/kube"
)

var statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}

// claimUsers are the kinds whose objects may mount a claim, now or when they next run.
var claimUsers = []schema.GroupKind{statefulSetKind, {Kind: "Pod"}, {Group: "apps", Kind: "Deployment"}, {Group: "batch", Kind: "CronJob"}}

// A StatefulSet names its claims TEMPLATE-STATEFULSET-ORDINAL.
var ordinalClaim = regexp.MustCompile(`^(.+-.+)-\d+$`)

// workload has the fields by which any of claimUsers names a claim.
type workload struct {
	Metadata struct{ Name string }
	Spec     workloadSpec
}

type workloadSpec struct {
	Volumes              []struct{ PersistentVolumeClaim struct{ ClaimName string } }
	VolumeClaimTemplates []struct{ Metadata struct{ Name string } }
	Template             *struct{ Spec workloadSpec }
	JobTemplate          *struct{ Spec workloadSpec }
}

func (s workloadSpec) mounts(claim string) bool {
	for _, volume := range s.Volumes {
		if volume.PersistentVolumeClaim.ClaimName == claim {
			return true
		}
	}
	nested := cmp.Or(s.Template, s.JobTemplate)
	return nested != nil && nested.Spec.mounts(claim)
}

// makes says that w names its claims by this stem, whatever its number of replicas is now.
func (w workload) makes(stem string) bool {
	for _, template := range w.Spec.VolumeClaimTemplates {
		if template.Metadata.Name+"-"+w.Metadata.Name == stem {
			return true
		}
	}
	return false
}

type workloadKey struct {
	kind      schema.GroupKind
	namespace string
}

type workloadList struct {
	items []workload
	err   error
}

// ofStatefulSet finds a claim that a StatefulSet made and that nothing uses any more.
func (f *Finder) ofStatefulSet(ctx context.Context, o *kube.Object) *Leftover {
	match := ordinalClaim.FindStringSubmatch(o.Name)
	if o.Kind.GroupKind != (schema.GroupKind{Kind: "PersistentVolumeClaim"}) || match == nil {
		return nil
	}
	stem := match[1]
	name := labelledSet(stem, o.Labels)
	// Of the control plane's controllers, only that of StatefulSets makes claims with no owner.
	made := slices.Contains(managersOf(o, "spec", "accessModes"), "kube-controller-manager")
	ofStatefulSet := made || name != ""
	if !ofStatefulSet || f.needed(ctx, o, stem) {
		return nil
	}
	l := &Leftover{
		Cause: StatefulSetGone, Confirmed: made, Summary: "the StatefulSet that made the claims " + stem + "-N has gone",
		Evidence: []string{"the name and labels are those of a StatefulSet's claim", "no StatefulSet has that claim template, and no workload mounts the claim"},
		Cost:     "The volume's data is lost, unless its reclaim policy is Retain. Kubernetes keeps such claims for a StatefulSet that comes back.",
		Cure:     readymade.Named(statefulSetCure),
	}
	if name != "" {
		l.Source = kube.Ref{Group: statefulSetKind.Group, Kind: statefulSetKind.Kind, Namespace: o.Namespace, Name: name}
		l.Summary = fmt.Sprintf("%s has gone", l.Source)
	}
	if made {
		l.Evidence[0] = "the StatefulSet controller created the claim"
	}
	return l
}

const statefulSetCure = "statefulset-claims.yaml"

// labelledSet finds the StatefulSet's name, which the claim's own name doesn't delimit.
// A claim gets the labels of its StatefulSet's selector, and one of those is usually that name.
func labelledSet(stem string, labels map[string]string) (name string) {
	values := slices.Collect(maps.Values(labels))
	values = append(values, labels["app.kubernetes.io/instance"]+"-"+labels["app.kubernetes.io/name"])
	for _, value := range values {
		if len(value) > len(name) && strings.HasSuffix(stem, "-"+value) {
			name = value
		}
	}
	return name
}

// needed is also true if it can't be found out.
func (f *Finder) needed(ctx context.Context, claim *kube.Object, stem string) bool {
	for _, gk := range claimUsers {
		list := f.workloads.get(workloadKey{gk, claim.Namespace}, func() (l workloadList) {
			kind, _ := f.client.Kind(gk)
			if l.items, l.err = kube.ListJSON[workload](ctx, f.client, kind, claim.Namespace); l.err != nil {
				f.note(gk, l.err)
			}
			return l
		})
		if list.err != nil || slices.ContainsFunc(list.items, func(w workload) bool { return w.makes(stem) || w.Spec.mounts(claim.Name) }) {
			return true
		}
	}
	return false
}
