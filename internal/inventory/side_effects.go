package inventory

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// DestroyedVolumes counts the volumes that a delete destroys by taking their claims along. An error means that there may be more.
func (v *View) DestroyedVolumes(target *object.Object, propagation metav1.DeletionPropagation, now time.Time) (destroyed int, err error) {
	live := v.Graph(now)
	// Most deletes take no claim, and should not wait for a read to learn that.
	deletion := v.ForecastGraph(now).Delete(propagation, target)
	claims, err := deletion.World.List(object.KindClaim, reachOf(target))
	for _, claim := range claims {
		if claim.Terminating() || claim.UID == target.UID || belongsToPod(claim) {
			continue
		}
		taken, failed := deletion.Takes(claim)
		err = cmp.Or(err, failed)
		if taken == nil {
			continue
		}
		volumes, failed := live.Lists(claim)
		err = cmp.Or(err, failed)
		for _, volume := range volumes {
			lost, failed := live.Delete("", claim).Takes(volume)
			err = cmp.Or(err, failed)
			if lost != nil {
				destroyed++
			}
		}
	}
	return destroyed, err
}

// belongsToPod recognises the claim of an ephemeral volume, which has only scratch data.
func belongsToPod(claim *object.Object) bool {
	return slices.ContainsFunc(claim.OwnerReferences, func(r metav1.OwnerReference) bool { return object.ReferenceKind(r) == object.KindPod })
}

// reachOf names the one namespace in which an object's delete can take others along. It is empty if that may be any.
func reachOf(target *object.Object) string {
	switch {
	case graph.MayPrune(target), target.Owning():
		return metav1.NamespaceAll
	case target.Kind == object.KindNamespace:
		return target.Name
	}
	return target.Namespace
}

// LeftWithoutServer lists the APIServices, and the configurations of webhooks that fail closed,
// which a delete leaves in place while it takes their server. It lists those that could be found out.
func (v *View) LeftWithoutServer(target *object.Object, propagation metav1.DeletionPropagation, now time.Time) (left []*object.Object) {
	deletion, reach := v.Graph(now).Delete(propagation, target), reachOf(target)
	inReach := func(service object.Ref) bool { return cmp.Or(reach, service.Namespace) == service.Namespace }
	remembered := v.ForecastGraph(now).World
	for _, kind := range protection.RegistrationKinds {
		registrations, _ := remembered.List(kind, "")
		for _, registration := range registrations {
			spec, _ := deletion.Spec(registration)
			if registration.Terminating() || !slices.ContainsFunc(spec.Servers, inReach) {
				continue
			}
			goes, _ := deletion.Takes(registration)
			lost, _ := deletion.Strands(registration)
			if goes == nil && slices.ContainsFunc(lost, func(need graph.Need) bool { return need.Role == graph.RoleServer }) {
				left = append(left, registration)
			}
		}
	}
	return left
}
