package uninstall

import (
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
)

// shippedAdmissionPolicies names the ValidatingAdmissionPolicies of the ready-made files, and their bindings.
var shippedAdmissionPolicies = []string{"belay-guardrails-labelled", "belay-protect-labelled"}

// findConfigurations reads what has the API server call Belay, or refuse in its name.
func findConfigurations(ctx context.Context, c *kube.Reader) (found []*kube.Object, _ error) {
	for _, sought := range []struct {
		kind  string
		names []string
		// harmless says that such an object does nothing once Belay's policies have gone.
		harmless bool
	}{
		{"MutatingWebhookConfiguration", []string{route.Configuration}, false},
		{"ValidatingWebhookConfiguration", []string{route.Configuration}, false},
		{"ValidatingAdmissionPolicyBinding", shippedAdmissionPolicies, true},
		{"ValidatingAdmissionPolicy", shippedAdmissionPolicies, true},
	} {
		kind, _ := c.Kind(schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: sought.kind})
		for _, name := range sought.names {
			o, err := c.Get(ctx, kind, "", name)
			switch {
			case err == nil:
				found = append(found, o)
			case kube.Absent(err):
			case sought.harmless && apierrors.IsForbidden(err):
			default:
				return nil, err
			}
		}
	}
	return found, nil
}
