package plan

import (
	"context"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// volumesInUse finds the claims that Kubernetes keeps for a Pod which stays, and the volumes that it keeps for a claim which stays.
func (f *Forecast) volumesInUse(ctx context.Context) []*diagnose.Finding {
	var findings []*diagnose.Finding
	for _, t := range f.Deletion.All() {
		var users []kube.Ref
		switch {
		case t.Kind == object.KindClaim && t.Relation != graph.InNamespace:
			users = f.podsThatStay(ctx, t.Object)
		case t.Kind == object.KindVolume:
			users = f.claimThatStays(t.Object)
		}
		if len(users) > 0 {
			ref := kube.RefTo(t.Ref)
			findings = append(findings, finding(causeVolumeInUse, true, []kube.Ref{ref}, "%s stays for as long as it is used by %s", ref, display.Names(users, shownNames)))
		}
	}
	return findings
}

func (f *Forecast) podsThatStay(ctx context.Context, claim *object.Object) (users []kube.Ref) {
	pods, _ := f.examiner.ClaimUsers(ctx, f.World.Detailed(ctx, claim))
	for _, pod := range pods {
		if goes, _ := f.Deletion.Named(pod.Object.Ref); goes == nil {
			users = append(users, pod.Ref())
		}
	}
	return users
}

func (f *Forecast) claimThatStays(volume *object.Object) []kube.Ref {
	spec, _ := f.graph.Spec(volume)
	if spec.Claim.UID == "" {
		return nil
	}
	claim, _ := f.graph.Find(spec.Claim)
	if goes, _ := f.Deletion.Named(spec.Claim.Ref); claim == nil || claim.Terminating() || goes != nil {
		return nil
	}
	return []kube.Ref{kube.RefTo(claim.Ref)}
}

// noteUnseenVolumes warns of the claims whose volume can't be read, as a tenant's can't, or is not among the files.
func (f *Forecast) noteUnseenVolumes() {
	var claims []kube.Ref
	for _, t := range f.Deletion.All() {
		if t.Kind != object.KindClaim {
			continue
		}
		volumes, err := f.graph.Lists(t.Object)
		if len(volumes) == 0 && (err != nil || !f.client.Live()) {
			claims = append(claims, kube.RefTo(t.Ref))
		}
	}
	if len(claims) > 0 {
		f.note("the disk of %s can't be seen from here; under reclaim policy Delete, which is the usual one, it is destroyed", display.Names(claims, shownNames))
	}
}
