package object_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/object"
)

func onlyWith(label string) (keys object.Keys) {
	keys.OnlyWith.Add(label)
	return keys
}

func TestAKindIsKeptInPartOnlyWhileEveryReaderAsksForALabel(t *testing.T) {
	g, watched := NewWithT(t), object.KeysByKind{}
	watched.Add(object.KindSecret, onlyWith("protect"))
	one := watched[object.KindSecret]
	g.Expect(one.Wants(map[string]string{"protect": "true"})).To(BeTrue())
	g.Expect(one.Wants(map[string]string{"tier": "data"})).To(BeFalse())

	watched.Add(object.KindSecret, onlyWith("tier"))
	two := watched[object.KindSecret]
	g.Expect(two.Wants(map[string]string{"tier": "data"})).To(BeTrue())
	g.Expect(two.Wants(nil)).To(BeFalse())
	g.Expect(two.Covers(one)).To(BeTrue())
	g.Expect(one.Covers(two)).To(BeFalse(), "the kind has to be listed again")

	watched.Add(object.KindSecret, object.Keys{})
	watched.Add(object.KindSecret, onlyWith("protect"))
	whole := watched[object.KindSecret]
	g.Expect(whole.Wants(nil)).To(BeTrue())
	g.Expect(whole.Covers(two)).To(BeTrue())
	g.Expect(two.Covers(whole)).To(BeFalse(), "an owner or a child would look absent")
	g.Expect(two.Union(whole).Partial()).To(BeFalse())
}
