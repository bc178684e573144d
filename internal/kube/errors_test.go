package kube

import (
	"fmt"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

func TestOnlyA404ThatNamesTheObjectMeansGone(t *testing.T) {
	secrets := schema.GroupResource{Resource: "secrets"}
	ref := object.Ref{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: "shop", Name: "shop"}
	for name, c := range map[string]struct {
		err          error
		absent, gone bool
	}{
		"no error":           {},
		"the object":         {apierrors.NewNotFound(secrets, "shop"), true, true},
		"wrapped":            {fmt.Errorf("reading: %w", apierrors.NewNotFound(secrets, "shop")), true, true},
		"another object":     {apierrors.NewNotFound(secrets, "other"), true, false},
		"its namespace":      {apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "shop"), true, false},
		"a kind not served":  {err: apierrors.NewGenericServerResponse(http.StatusNotFound, "get", secrets, "shop", "404 page not found", 0, true)},
		"no namespace given": {err: &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonNotFound, Details: &metav1.StatusDetails{}}}},
		"forbidden":          {err: apierrors.NewForbidden(secrets, "shop", nil)},
	} {
		g := NewWithT(t)
		g.Expect(Absent(c.err)).To(Equal(c.absent), name)
		g.Expect(Gone(c.err, ref)).To(Equal(c.gone), name)
	}
}
