package report

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
)

var (
	child   = object.Ref{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: "shop", Name: "child"}
	secrets = schema.GroupResource{Resource: "secrets"}
)

func TestOnlyARefusalIsAProblem(t *testing.T) {
	for name, test := range map[string]struct {
		err  error
		want OmegaMatcher
	}{
		"a missing right": {
			apierrors.NewForbidden(secrets, "child", errors.New(`User "belay" cannot patch resource "secrets" in API group ""`)),
			ConsistOf(HaveField("Message", MatchRegexp(`^Secret/shop/child: .*cannot patch.*grant the right`))),
		},
		"an admission rule": {
			apierrors.NewForbidden(secrets, "child", errors.New("needs a cost centre")),
			ConsistOf(HaveField("Message", MatchRegexp(`needs a cost centre.*exempt Belay`))),
		},
		"a dead webhook": {apierrors.NewInternalError(errors.New("failed calling webhook")), ConsistOf(HaveField("Reason", ReasonWriteRefused))},
		"a conflict":     {apierrors.NewConflict(secrets, "child", errors.New("changed")), BeEmpty()},
		"throttling":     {apierrors.NewTooManyRequests("later", 1), BeEmpty()},
		"an outage":      {errors.New("connection refused"), BeEmpty()},
	} {
		s := NewStatusStore(clocktesting.NewFakeClock(time.Now()))
		s.NoteWrite(policykind.Ownership, []string{"p"}, child, fmt.Errorf("patching: %w", test.err))
		NewWithT(t).Expect(s.Problems(policykind.Ownership, "p")).To(test.want, name)
	}
}

func TestAProblemLastsUntilItIsClearedOrNoLongerRepeated(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	s, changes := NewStatusStore(clock), 0
	s.Changed = func() { changes++ }
	refuse := func() { s.NoteWrite(policykind.Ownership, []string{"p", "q"}, child, apierrors.NewBadRequest("no")) }
	refuse()
	clock.Step(problemLifetime)
	refuse()
	clock.Step(problemLifetime)
	s.NoteWrite(policykind.Ownership, []string{"p"}, child, errors.New("connection refused"))
	g.Expect(changes).To(Equal(1))
	g.Expect(s.Problems(policykind.Ownership, "q")).To(HaveLen(1))
	g.Expect(s.Problems(policykind.Ownership, "other")).To(BeEmpty())
	g.Expect(s.Problems(policykind.Teardown, "q")).To(BeEmpty())
	clock.Step(time.Second)
	g.Expect(s.Problems(policykind.Ownership, "q")).To(BeEmpty())

	refuse()
	s.NoteWrite(policykind.Ownership, nil, child, nil)
	g.Expect(s.Problems(policykind.Ownership, "p")).To(BeEmpty())
}
