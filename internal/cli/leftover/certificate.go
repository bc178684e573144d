package leftover

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

const (
	certificateName = "cert-manager.io/certificate-name"
	certificateCure = "cert-manager.yaml"
)

// ofCertificate finds a Secret whose Certificate has gone. cert-manager leaves it by default, and never renews it.
func (f *Finder) ofCertificate(ctx context.Context, o *kube.Object) *Leftover {
	source := object.Ref{Kind: schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}, Namespace: o.Namespace, Name: o.Annotations[certificateName]}
	if o.Kind.GroupKind != object.KindSecret || len(validation.IsDNS1123Subdomain(source.Name)) > 0 || copied(o) || !f.gone(ctx, source) {
		return nil
	}
	l := &Leftover{
		Cause: SourceGone, Source: kube.RefTo(source), Summary: kube.RefTo(source).String() + " has gone",
		Evidence: []string{"the annotation " + certificateName + " names it", f.absence(source)},
		Cost:     "The private key is lost, and whatever still serves this certificate fails. Nothing renews it.",
		Cure:     readymade.Named(certificateCure),
	}
	l.Confirmed = slices.ContainsFunc(managersOf(o, "metadata", "annotations", certificateName), func(manager string) bool {
		return strings.HasPrefix(manager, "cert-manager")
	})
	if !l.Confirmed {
		l.Evidence = append(l.Evidence, "but cert-manager didn't set the annotation, so the Secret may be a copy")
	}
	return l
}
