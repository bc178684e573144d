package policy_test

import (
	"testing"
	"time"

	"belay.dev/belay/policy/object"
)

func TestAChildStaysWhileAnotherObjectMatches(t *testing.T) {
	const fields = `deleteChildren: AfterOwner, delay: 1h, keepIf: "related != null",
		related: {group: example.com, kind: Widget, match: "related.spec.secret == child.metadata.name"}`
	names := func(s *scene, widget *object.Object, secret string) {
		s.bodies[widget.UID] = object.Content{"spec": object.Content{"secret": secret}}
	}
	for name, c := range map[string]struct {
		duringTheDelay func(*scene)
		stays          bool
	}{
		"nothing else names it":          {func(*scene) {}, false},
		"a successor names it":           {func(s *scene) { names(s, s.add(widget, "successor"), "child") }, true},
		"the match fails on an object":   {func(s *scene) { s.add(widget, "shapeless") }, true},
		"what names it is being deleted": {func(s *scene) { names(s, s.terminate(s.b), "child") }, false},
		"another namespace's object names": {func(s *scene) {
			names(s, s.add(widget, "far", func(o *object.Object) { o.Namespace = "depot" }), "child")
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, fields)
			child := s.child("Widget/a")
			names(s, s.a, "child")
			names(s, s.b, "another")
			s.terminate(s.a)
			s.stays(child, "a:scheduled")
			s.vanish(s.a)

			c.duringTheDelay(s)
			s.now = s.now.Add(time.Hour)
			if c.stays {
				s.stays(child, "a:kept")
			} else {
				s.goes(child)
			}
		})
	}
}
