package why

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// unavailableAPIs explains the groups whose discovery fails. The namespace
// controller finishes no namespace while there is one, whatever it holds.
func (q *inquiry) unavailableAPIs(ctx context.Context) []*Finding {
	var findings []*Finding
	for _, gv := range q.client.Undiscovered() {
		name := gv.Version + "." + gv.Group
		f := confirmed(causeAPIService, "APIService/%s is unavailable, so no namespace can be confirmed empty", name)
		f.Objects = []kube.Ref{{Group: "apiregistration.k8s.io", Kind: "APIService", Name: name}}
		findings = append(findings, f)
		api, err := q.client.APIService(ctx, gv)
		if err != nil {
			q.client.Note("APIService/"+name, err)
			continue
		}
		if c := meta.FindStatusCondition(api.Status.Conditions, "Available"); c != nil && c.Status != metav1.ConditionTrue {
			f.Summary += " (" + c.Reason + ")"
		}
		if service := api.Spec.Service; service != nil {
			f.because(q.backend(ctx, service.Namespace, service.Name)).fix(Fix{
				Risk: RiskTradeoff, Summary: "If that API's server was removed for good, remove its registration.",
				Cost:     "Nobody can use " + gv.String() + " any more, and its objects in deleted namespaces are never cleaned up.",
				Commands: []string{q.kubectl("delete", "apiservice/"+name)},
			})
		}
	}
	return findings
}

// unlistable explains kinds that the control plane can't list either. A lack of rights is only the user's.
func (q *inquiry) unlistable(ctx context.Context, failures []kube.Failure) []*Finding {
	var findings []*Finding
	for _, failure := range failures {
		if kube.ConversionFailed(failure.Err) {
			findings = append(findings, q.conversionWebhook(ctx, failure.Kind, failure.Err))
		}
	}
	return findings
}

// brokenVersion finds a version in which o can't be read, and so can't be updated by a controller that uses it.
func (q *inquiry) brokenVersion(ctx context.Context, o *kube.Object) *Finding {
	for _, version := range o.Kind.Versions {
		if version == o.Version {
			continue
		}
		_, err := q.client.API.Metadata.Resource(o.Kind.At(version)).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		if kube.ConversionFailed(err) {
			return q.conversionWebhook(ctx, o.Kind, err)
		}
	}
	return nil
}

func (q *inquiry) conversionWebhook(ctx context.Context, kind kube.Kind, cause error) *Finding {
	f := confirmed(causeConversionDown, "the conversion webhook of %s fails, so its objects can't be read or updated in every version: %s",
		kind.Resource(), lastClause(cause.Error()))
	f.Objects = []kube.Ref{{Group: policy.KindDefinition.Group, Kind: policy.KindDefinition.Kind, Name: kind.Resource()}}
	crd, err := kube.JSON[apiextensionsv1.CustomResourceDefinition](ctx, q.client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+kind.Resource())
	if err != nil {
		q.client.Note(f.Objects[0].String(), err)
		return f
	}
	if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil {
		if config := conversion.Webhook.ClientConfig; config.Service != nil {
			f.because(q.backend(ctx, config.Service.Namespace, config.Service.Name))
		} else if config.URL != nil {
			f.fix(restoreURL(*config.URL))
		}
	}
	return f.fix(Fix{
		Risk: RiskTradeoff, Summary: fmt.Sprintf("If the webhook is gone for good, stop converting %s.", kind.Resource()),
		Cost: "Every object of the kind, in every namespace, loses the fields that differ between versions when it is next written.",
		Commands: []string{q.kubectl("patch", "customresourcedefinition/"+kind.Resource(), "--type=merge",
			"-p", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)},
	})
}

func restoreURL(url string) Fix {
	return Fix{Risk: RiskSafe, Summary: "Bring back the server at " + url + "."}
}
