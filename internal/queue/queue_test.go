package queue

import (
	"errors"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
)

func TestAnErrorIsARaceOnlyIfAllThatItJoinsAre(t *testing.T) {
	g := NewWithT(t)
	conflict, refusal := apierrors.NewConflict(schema.GroupResource{}, "a", nil), errors.New("denied")
	g.Expect(Raced(errors.Join(conflict, fmt.Errorf("secrets: %w", inventory.ErrSyncing)))).To(BeTrue())
	g.Expect(Raced(errors.Join(conflict, refusal))).To(BeFalse())
	g.Expect(Raced(fmt.Errorf("pass: %w", errors.Join(refusal, conflict)))).To(BeFalse())
	g.Expect(Raced(nil)).To(BeFalse())
}
