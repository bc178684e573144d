package diagnose

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

var apiServiceKind = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}

// DeadServers lists the admission webhooks that fail closed, the APIServices and the conversion
// webhooks that have nothing behind them. The first object of each finding is the one that registers it.
func (x *Examiner) DeadServers(ctx context.Context) []*Finding {
	return slices.Concat(x.deadAdmission(ctx), x.unavailableAPIs(ctx), x.deadConversions(ctx))
}

// unavailableAPIs explains the groups whose discovery fails. The namespace
// controller finishes no namespace while there is one, whatever it holds.
func (x *Examiner) unavailableAPIs(ctx context.Context) []*Finding {
	var findings []*Finding
	for _, gv := range x.cluster.Undiscovered() {
		name := gv.Version + "." + gv.Group
		f := confirmed(causeAPIService, "APIService/%s is unavailable, so no namespace can be confirmed empty", name)
		f.Objects = []kube.Ref{{Group: apiServiceKind.Group, Kind: apiServiceKind.Kind, Name: name}}
		findings = append(findings, f)
		api, err := x.cluster.APIService(ctx, gv)
		if err != nil {
			x.cluster.Note("APIService/"+name, err)
			continue
		}
		if c := meta.FindStatusCondition(api.Status.Conditions, "Available"); c != nil && c.Status != metav1.ConditionTrue {
			f.Summary += " (" + c.Reason + ")"
		}
		if service := api.Spec.Service; service != nil {
			backend := x.backend(ctx, service.Namespace, service.Name)
			fix := Fix{
				Risk: RiskTradeoff, Summary: "If that API's server was removed for good, remove its registration.",
				Cost:     "Nobody can use " + gv.String() + " any more, and its objects in deleted namespaces are never cleaned up.",
				Commands: x.Commands(change.Delete{Targets: []change.Target{change.BuiltIn(f.Objects[0], api.Metadata.UID)}, Wait: true}),
			}
			// Its Service is what an uninstall takes. While that exists, the server may only be down.
			if backend.Cause != causeServiceGone {
				fix.Assumes = "that API's server was removed for good"
			}
			f.because(backend).fix(fix)
		}
	}
	return findings
}

// unlistable explains kinds that the control plane can't list either. A lack of rights is only the user's.
func (x *Examiner) unlistable(ctx context.Context, failures []kube.Failure) []*Finding {
	var findings []*Finding
	for _, failure := range failures {
		if kube.ConversionFailed(failure.Err) {
			findings = append(findings, x.conversionWebhook(ctx, failure.Kind, failure.Err))
		}
	}
	return findings
}

// brokenVersion finds a version in which o can't be read, and so can't be updated by a controller that uses it.
func (x *Examiner) brokenVersion(ctx context.Context, o *kube.Object) *Finding {
	for _, version := range o.Kind.Versions {
		if version == o.Version {
			continue
		}
		inVersion := o.Kind
		inVersion.Versions = []string{version}
		_, err := x.cluster.Get(ctx, inVersion, o.Namespace, o.Name)
		if kube.ConversionFailed(err) {
			return x.conversionWebhook(ctx, o.Kind, err)
		}
	}
	return nil
}

// definition is the part of a CRD that says how its versions are converted.
type definition struct {
	Metadata identity
	Spec     struct {
		Versions   []struct{ Name string }
		Conversion struct {
			Webhook struct {
				ClientConfig apiextensionsv1.WebhookClientConfig
			}
		}
	}
}

// conversionWebhook explains a read that failed for want of a conversion.
func (x *Examiner) conversionWebhook(ctx context.Context, kind kube.Kind, cause error) *Finding {
	f := x.conversionDown(kind.Resource())
	f.Summary += ": " + lastClause(cause.Error())
	crd, err := kube.Whole[definition](ctx, x.cluster, definitionOf(kind))
	if err != nil {
		x.cluster.Note(definitionOf(kind).String(), err)
		return f
	}
	if config := crd.Spec.Conversion.Webhook.ClientConfig; config.Service != nil {
		f.because(x.backend(ctx, config.Service.Namespace, config.Service.Name))
	} else if config.URL != nil {
		f.fix(restoreURL(*config.URL))
	}
	return f
}

// convertedDefinitions lists the CRDs whose versions a Service converts.
func (x *Examiner) convertedDefinitions(ctx context.Context) []definition {
	crds, err := listWhole[definition](ctx, x, object.KindDefinition.Group, object.KindDefinition.Kind, "")
	if err != nil {
		x.cluster.Note("customresourcedefinitions.apiextensions.k8s.io", err)
	}
	// With one version there is nothing to convert.
	return filter(crds, func(crd definition) bool {
		return crd.Spec.Conversion.Webhook.ClientConfig.Service != nil && len(crd.Spec.Versions) > 1
	})
}

func (x *Examiner) deadConversions(ctx context.Context) (findings []*Finding) {
	for _, crd := range x.convertedDefinitions(ctx) {
		service := crd.Spec.Conversion.Webhook.ClientConfig.Service
		if down := x.serviceDown(ctx, service.Namespace, service.Name); down != nil {
			findings = append(findings, x.conversionDown(crd.Metadata.Name).because(down))
		}
	}
	return findings
}

func (x *Examiner) conversionDown(crd string) *Finding {
	f := confirmed(causeConversionDown, "the conversion webhook of %s fails, so its objects can't be read or updated in every version", crd)
	ref := kube.RefTo(object.Ref{Kind: object.KindDefinition, Name: crd})
	return f.naming(ref).fix(Fix{
		Risk: RiskTradeoff, Summary: fmt.Sprintf("If the webhook is gone for good, stop converting %s.", crd),
		Cost:     "Every object of the kind, in every namespace, loses the fields that differ between versions when it is next written.",
		Commands: x.Commands(change.Patch{Target: change.BuiltIn(ref, ""), Merge: true, Body: `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`}),
		Assumes:  "the webhook is gone for good",
	})
}

func restoreURL(url string) Fix {
	return Fix{Risk: RiskSafe, Summary: "Bring back the server at " + url + "."}
}
