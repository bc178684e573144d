package leftover

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// release is a Helm release, with the Flux HelmRelease that drives it, if any.
type release struct {
	helm.Name
	flux object.Ref
}

// ReleaseState says whether a Helm release is installed.
type ReleaseState int

// The states of a release.
const (
	// ReleaseUnknown may be installed.
	ReleaseUnknown ReleaseState = iota
	// ReleaseInstalled has a record that says so, or a Flux HelmRelease.
	ReleaseInstalled
	// ReleaseUnrecorded has no record in the cluster and no workload. It has probably gone, but Helm's SQL driver keeps records elsewhere.
	ReleaseUnrecorded
	// ReleaseGone is marked uninstalled, or has lost its namespace or its Flux HelmRelease.
	ReleaseGone
)

// Release is what is known of a Helm release.
type Release struct {
	helm.Name
	State ReleaseState
	// Latest is its newest record. The object in it is nil if there is none.
	Latest helm.Record
	// Evidence words why it is taken to have gone.
	Evidence string
}

// ReleaseOf says what has become of the Helm release that installed an object. It is false if none did.
func (f *Finder) ReleaseOf(ctx context.Context, o *kube.Object) (Release, bool) {
	r, installed := releaseOf(o)
	if !installed {
		return Release{}, false
	}
	return f.stateOf(ctx, r), true
}

func releaseOf(o *kube.Object) (release, bool) {
	name, named := helm.ReleaseOf(&o.Object)
	flux, _ := helm.FluxReleaseOf(&o.Object)
	return release{name, flux}, named && !copied(o) && helm.ManagedByHelm.AsSelector().Matches(labels.Set(o.Labels))
}

// stateOf is asked only after one of the release's objects was seen. Helm stores
// a release before it creates anything, so a new one is never missed.
func (f *Finder) stateOf(ctx context.Context, r release) Release {
	return f.releases.get(r, func() Release {
		state := Release{Name: r.Name}
		latest, everywhere, err := f.latestRecord(ctx, r)
		switch {
		case err != nil:
			f.note(object.KindSecret, err)
		case latest.Object != nil && latest.Status == helm.Uninstalled:
			state.State, state.Evidence = ReleaseGone, "its last revision is marked uninstalled"
		case latest.Object != nil:
			state.State = ReleaseInstalled
		case f.absent(ctx, namespaceRef(r.Namespace)) && (everywhere || r.flux.Name == ""):
			state.State, state.Evidence = ReleaseGone, "its namespace doesn't exist"
		case f.hasWorkload(ctx, r.Name):
		case r.flux.Name != "" && f.serves(r.flux.Kind):
			state.State, state.Evidence = ReleaseGone, "neither its Flux HelmRelease nor a record of it exists"
		default:
			state.State, state.Evidence = ReleaseUnrecorded, "no Secret or ConfigMap that could be read stores it, and it has no workload; Helm's SQL driver would look the same"
		}
		state.Latest = latest
		if r.flux.Name != "" && state.State != ReleaseUnknown && !f.gone(ctx, r.flux) {
			state.State = ReleaseInstalled
		}
		return state
	})
}

// latestRecord looks in the release's namespace, and then everywhere: Flux may store a release in any namespace.
// Everywhere is false if the user may only look in some.
func (f *Finder) latestRecord(ctx context.Context, r release) (latest helm.Record, everywhere bool, err error) {
	own := f.recordsOf(ctx, r.Namespace, r.Name.Name)
	if own.err != nil {
		return helm.Record{}, false, own.err
	}
	latest, _ = own.history.Latest()
	if latest.Object != nil && latest.Status != helm.Uninstalled {
		return latest, false, nil
	}
	others := f.recordsOf(ctx, "", r.Name.Name)
	everywhere = others.err == nil
	if !everywhere && r.flux.Name != "" {
		others = f.recordsOf(ctx, r.flux.Namespace, r.Name.Name)
		if others.err != nil {
			return helm.Record{}, false, others.err
		}
	}
	for _, record := range latestInEachNamespace(others.history) {
		if record.Namespace == r.Namespace {
			continue
		}
		// A record that can't be read may be this release's.
		content := f.contentOf(ctx, record)
		if content != nil && content.Name != r.Name {
			continue
		}
		if record.Status != helm.Uninstalled {
			return record, everywhere, nil
		}
		if content != nil && latest.Object == nil {
			latest = record
		}
	}
	return latest, everywhere, nil
}

// latestInEachNamespace takes records with the oldest revisions first, and keeps the last of each release.
func latestInEachNamespace(records []helm.Record) []helm.Record {
	var latest []helm.Record
	seen := map[helm.Name]bool{}
	for _, record := range slices.Backward(records) {
		if stored := (helm.Name{Namespace: record.Namespace, Name: record.Release}); !seen[stored] {
			seen[stored], latest = true, append(latest, record)
		}
	}
	return latest
}

// recordsKey has an empty namespace for all, and an empty name for every release.
type recordsKey struct{ namespace, name string }

type recordList struct {
	history helm.History
	err     error
}

func (f *Finder) recordsOf(ctx context.Context, namespace, name string) recordList {
	return f.records.get(recordsKey{namespace, name}, func() recordList {
		selector := helm.OwnedByHelm
		if name != "" {
			selector = helm.RecordsOf(name)
		}
		records, err := helm.List(ctx, f.client.API, namespace, selector)
		slices.SortStableFunc(records, func(a, b helm.Record) int { return a.Revision - b.Revision })
		return recordList{records, err}
	})
}

// contentOf is nil for a record that can't be read.
func (f *Finder) contentOf(ctx context.Context, record helm.Record) *helm.Release {
	return f.decoded.get(record.Ref, func() *helm.Release {
		content, _ := helm.Read(ctx, f.client.API, record)
		return content
	})
}

// Uninstalled is a release that Helm's history still has.
type Uninstalled struct {
	Record  helm.Record
	Content *helm.Release
}

// UninstalledReleases lists the releases that were uninstalled with --keep-history, as far as the user may see.
func (f *Finder) UninstalledReleases(ctx context.Context) []Uninstalled {
	var releases []Uninstalled
	for _, record := range latestInEachNamespace(f.recordsOf(ctx, "", "").history) {
		if record.Status != helm.Uninstalled {
			continue
		}
		if content := f.contentOf(ctx, record); content != nil {
			releases = append(releases, Uninstalled{record, content})
		}
	}
	return releases
}

// Uninstalling lists the latest records of the releases whose uninstall has begun and not ended, as far as the user may see.
func (f *Finder) Uninstalling(ctx context.Context) []helm.Record {
	latest := latestInEachNamespace(f.recordsOf(ctx, f.namespace, "").history)
	slices.SortFunc(latest, func(a, b helm.Record) int { return kube.RefTo(a.Ref).Compare(kube.RefTo(b.Ref)) })
	return slices.DeleteFunc(latest, func(record helm.Record) bool { return record.Status != helm.Uninstalling })
}

// hasWorkload is also true if it can't be found out. An uninstall takes every workload that is not annotated to be kept.
func (f *Finder) hasWorkload(ctx context.Context, name helm.Name) bool {
	var kinds []kube.Kind
	for _, gk := range []schema.GroupKind{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet, {Group: "batch", Kind: "CronJob"}} {
		if kind, served := f.client.Kind(gk); served {
			kinds = append(kinds, kind)
		}
	}
	workloads, failures := f.client.List(ctx, kube.Query{Namespace: name.Namespace, Kinds: kinds, Labels: helm.ManagedByHelm.String(), Keep: func(o *kube.Object) bool {
		installedBy, _ := helm.ReleaseOf(&o.Object)
		return installedBy == name && !o.Kept() && !o.Terminating()
	}})
	return len(workloads)+len(failures) > 0
}
