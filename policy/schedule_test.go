package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

func TestADelayOutlastsARestart(t *testing.T) {
	s := newScene(t, "deleteChildren: AfterOwner, delay: 10m")
	child := s.child("Widget/a")
	s.terminate(s.a)
	s.stays(child, "a:scheduled")
	s.vanish(s.a)

	s.now = s.now.Add(9 * time.Minute)
	s.Expect(s.stays(child, "a:scheduled").Due).To(Equal(epoch.Add(10 * time.Minute)))
	s.now = s.now.Add(time.Minute)
	s.goes(child)

	backup := s.live(child)
	s.stays(s.store(edited(backup, func(o *object.Object) { o.UID = "" })), "a:pending")
}

func TestPendingGraceCountsFromWhenTheClaimWasFoundPending(t *testing.T) {
	s := newScene(t, "pendingGrace: 1h")
	child := s.child("Widget/absent")
	s.now = s.now.Add(24 * time.Hour)
	due := s.now.Add(time.Hour + time.Second)
	s.Expect(s.stays(child, "absent:pending", ownership.PendingOwners).PruneCandidates).To(ConsistOf(HaveField("Due", due)))

	s.now = due
	s.stays(child, "absent:pending")
	s.Expect(s.goes(child, ownership.PendingOwners).Pruned).To(BeTrue())
	s.add(widget, "absent")
	s.stays(child, "absent:bound", ownership.PendingOwners)
}

func TestADeletionThatMayHaveBeenOrphaningTakesNoChild(t *testing.T) {
	s := newScene(t, "")
	child := s.child("Widget/a")
	s.remove(s.terminate(s.a, func(o *object.Object) { o.DeletionUnseen = true }))
	s.stays(child, "a:orphaned")
}

func TestAChildStoredAfterItsOwnersRemovalIsPendingHoweverLateBelayHears(t *testing.T) {
	s := newScene(t, "")
	backup := s.child("Widget/a")
	s.remove(s.a)
	s.departures[0].At = s.now.Add(time.Hour)
	s.stays(s.store(edited(backup, func(o *object.Object) { o.UID, o.FirstVersion = "", uint64(s.serial+1) })), "a:pending")
}

func TestOrderFirstGoesBeforeEveryWave(t *testing.T) {
	s := newScene(t, "", "order: First, children: {kinds: [{group: rbac.authorization.k8s.io, kind: RoleBinding}]}")
	s.create(secret, "data", ofA)
	s.create(roleBinding, "access", ofA)
	plan := s.cascade(s.terminate(s.a))
	s.Expect(names(plan.Now)).To(ConsistOf("access"))
	s.Expect(names(plan.Later)).To(ConsistOf("data"))
}
