package certs

import (
	"context"
	"errors"
	"fmt"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const requestTimeout = 10 * time.Second

// IssuedBy names the cert-manager Certificate behind the key pair, whose state
// then explains a missing or stale one. Call it before Start. A Certificate
// that isn't Ready doesn't fail Check while the loaded key pair is valid.
func (s *Serving) IssuedBy(cfg *rest.Config, certificate types.NamespacedName) error {
	if certificate.Namespace == "" || certificate.Name == "" {
		return fmt.Errorf("the Certificate %q needs a namespace and a name", certificate)
	}
	scheme := runtime.NewScheme()
	if err := cmapi.AddToScheme(scheme); err != nil {
		return fmt.Errorf("registering cert-manager's types: %w", err)
	}
	// A plain REST client needs no discovery, so it works before cert-manager is installed.
	cfg = rest.CopyConfig(cfg)
	cfg.APIPath, cfg.GroupVersion = "/apis", &cmapi.SchemeGroupVersion
	cfg.ContentType, cfg.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	cfg.Timeout = requestTimeout
	client, err := rest.RESTClientFor(cfg)
	if err != nil {
		return fmt.Errorf("making a client for cert-manager's objects: %w", err)
	}
	s.issuance = &issuance{client: client, certificate: certificate}
	return nil
}

// issuance reads the cert-manager objects behind a key pair.
type issuance struct {
	client      rest.Interface
	certificate types.NamespacedName
}

// state returns nil if the Certificate is Ready and no renewal is in trouble, or else the cause.
func (i *issuance) state(ctx context.Context) error {
	var certificate cmapi.Certificate
	err := i.client.Get().Namespace(i.certificate.Namespace).Resource("certificates").Name(i.certificate.Name).Do(ctx).Into(&certificate)
	switch {
	// A kind that isn't served answers 404 in plain text, not with a Status.
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		return errors.New("cert-manager is not installed: the cluster doesn't serve certificates.cert-manager.io")
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the Certificate %s doesn't exist", i.certificate)
	case err != nil:
		return fmt.Errorf("reading the Certificate %s: %w", i.certificate, err)
	}

	problem := certificateProblem(&certificate, time.Now())
	if problem == "" {
		return nil
	}
	// A Certificate that waits for its issuer says only that it is being issued.
	if cause := i.issuerProblem(ctx, certificate.Spec.IssuerRef); cause != "" {
		problem += "; " + cause
	}
	return fmt.Errorf("the Certificate %s %s", i.certificate, problem)
}

// renewalPatience is how late a renewal may be before it counts as a problem.
const renewalPatience = 5 * time.Minute

func certificateProblem(certificate *cmapi.Certificate, now time.Time) string {
	var ready, issuing *cmapi.CertificateCondition
	for _, condition := range certificate.Status.Conditions {
		switch condition.Type {
		case cmapi.CertificateConditionReady:
			ready = &condition
		case cmapi.CertificateConditionIssuing:
			issuing = &condition
		}
	}
	status := certificate.Status
	switch {
	case status.LastFailureTime != nil && issuing != nil:
		return "could not be issued: " + issuing.Message
	case ready == nil:
		return "has no status: is cert-manager's controller running?"
	case ready.Status != cmmeta.ConditionTrue:
		return "is not Ready: " + ready.Message
	case status.RenewalTime != nil && now.Sub(status.RenewalTime.Time) > renewalPatience:
		return "was due for renewal at " + status.RenewalTime.UTC().Format(time.RFC3339)
	}
	return ""
}

// issuerProblem says what is wrong with one of cert-manager's own issuers, as far as can be read.
func (i *issuance) issuerProblem(ctx context.Context, ref cmmeta.IssuerReference) string {
	if ref.Group != "" && ref.Group != cmapi.SchemeGroupVersion.Group {
		return ""
	}
	var issuer cmapi.GenericIssuer = &cmapi.Issuer{}
	kind, request := cmapi.IssuerKind, i.client.Get().Namespace(i.certificate.Namespace).Resource("issuers")
	if ref.Kind == cmapi.ClusterIssuerKind {
		issuer, kind, request = &cmapi.ClusterIssuer{}, ref.Kind, i.client.Get().Resource("clusterissuers")
	}
	if err := request.Name(ref.Name).Do(ctx).Into(issuer); apierrors.IsNotFound(err) {
		return fmt.Sprintf("its %s %q doesn't exist", kind, ref.Name)
	}
	for _, condition := range issuer.GetStatus().Conditions {
		if condition.Type == cmapi.IssuerConditionReady && condition.Status != cmmeta.ConditionTrue {
			return fmt.Sprintf("its %s %q is not Ready: %s", kind, ref.Name, condition.Message)
		}
	}
	return ""
}
