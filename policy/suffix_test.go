package policy_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// The child data-dir-db-0 belongs to the Widget db if that has the template data-dir, and to dir-db if that has data.
func newSuffixScene(t *testing.T) (s *scene, withTemplate func(name, template string) *object.Object) {
	s = newScene(t, `owner: {from: {name: {field: name, pattern: "^[^-]+-(.+)-0$"},
		suffixMatch: "child.metadata.name == owner.spec.template + '-' + owner.metadata.name + '-0'"}}`)
	return s, func(name, template string) *object.Object {
		o := s.add(widget, name)
		s.bodies[o.UID] = object.Content{"spec": object.Content{"template": template}}
		return o
	}
}

func TestOnlyTheSuffixThatMatchesIsTheOwner(t *testing.T) {
	s, withTemplate := newSuffixScene(t)
	child := s.create(secret, "data-dir-db-0")
	s.stays(child, "dir-db:pending")
	stranger := withTemplate("dir-db", "other")
	s.stays(child, "")
	owner := withTemplate("db", "data-dir")
	s.stays(child, "db:bound")
	s.remove(stranger)
	s.stays(child, "db:bound")
	s.remove(owner)
	s.goes(child)
}

func TestAChildThatTwoSuffixesMatchGoesWithTheLast(t *testing.T) {
	s, withTemplate := newSuffixScene(t)
	first, second := withTemplate("db", "data-dir"), withTemplate("dir-db", "data")
	child := s.create(secret, "data-dir-db-0")
	s.remove(first)
	s.stays(child, "db:ended dir-db:bound")
	s.remove(second)
	s.goes(child)
}

func TestASuffixOwnerThatTheCacheLacksKeepsTheChild(t *testing.T) {
	s, withTemplate := newSuffixScene(t)
	first := withTemplate("db", "data-dir")
	child := s.create(secret, "data-dir-db-0")
	s.lagging[withTemplate("dir-db", "data").Ref] = nil
	s.remove(first)
	d, err := s.decide(child)
	s.Expect(err).To(MatchError(ContainSubstring("is an owner too")))
	s.Expect(d.Action).To(Equal(ownership.Stay))
}

func TestAFailingSuffixMatchKeepsTheChild(t *testing.T) {
	s, withTemplate := newSuffixScene(t)
	owner := withTemplate("db", "data-dir")
	child := s.create(secret, "data-dir-db-0")
	s.add(widget, "dir-db")
	s.remove(owner)
	d, _ := s.decide(child)
	s.Expect(d.Action).To(Equal(ownership.Stay))
	s.Expect(d.Problems).To(ContainElement(ContainSubstring("suffixMatch failed")))
}
