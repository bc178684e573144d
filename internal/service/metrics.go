package service

import (
	"crypto/tls"

	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"belay.dev/belay/certs"
)

// metricsOptions serves the metrics to those whom the API server knows and allows.
// The port presents the webhook's certificate, so that a scraper can verify it. While
// there is none it presents a self-signed one, or the alert for that could never fire.
func metricsOptions(address string, serving *certs.Serving) (metricsserver.Options, error) {
	spare, err := certs.SelfSigned("localhost")
	if err != nil {
		return metricsserver.Options{}, err
	}
	certificate := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair, err := serving.GetCertificate(hello); err == nil {
			return pair, nil
		}
		return spare.GetCertificate(hello)
	}
	return metricsserver.Options{
		BindAddress:    address,
		SecureServing:  true,
		TLSOpts:        []func(*tls.Config){useCertificate(certificate)},
		FilterProvider: filters.WithAuthenticationAndAuthorization,
	}, nil
}
