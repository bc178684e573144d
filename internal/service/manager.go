package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"belay.dev/belay/certs"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/v1alpha1"
)

// A killed leader is replaced within the lease plus two retries.
const (
	leaseDuration = 12 * time.Second
	renewDeadline = 9 * time.Second
	retryPeriod   = time.Second
)

func newManager(cfg *rest.Config, opts Options, serving *certs.Serving, mux *http.ServeMux, log logr.Logger) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), admissionv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	server, err := webhookServer(opts, serving, mux)
	if err != nil {
		return nil, err
	}
	metrics, err := metricsOptions(opts.MetricsAddress, serving)
	if err != nil {
		return nil, err
	}
	own := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", route.Configuration)}
	return manager.New(cfg, manager.Options{
		Scheme:      scheme,
		Logger:      log,
		BaseContext: func() context.Context { return logr.NewContext(context.Background(), log) },
		Cache: cache.Options{
			ReaderFailOnMissingInformer: true,
			DefaultTransform:            cache.TransformStripManagedFields(),
			ByObject:                    map[client.Object]cache.ByObject{&admissionv1.MutatingWebhookConfiguration{}: own, &admissionv1.ValidatingWebhookConfiguration{}: own},
		},
		Client:                        client.Options{FieldOwner: write.FieldManager},
		WebhookServer:                 server,
		HealthProbeBindAddress:        opts.HealthAddress,
		PprofBindAddress:              opts.PprofAddress,
		Metrics:                       metrics,
		LeaderElection:                opts.LeaderElect,
		LeaderElectionID:              "belay",
		LeaderElectionNamespace:       opts.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 new(leaseDuration),
		RenewDeadline:                 new(renewDeadline),
		RetryPeriod:                   new(retryPeriod),
	})
}

func webhookServer(opts Options, serving *certs.Serving, mux *http.ServeMux) (webhook.Server, error) {
	host, portText, err := net.SplitHostPort(opts.WebhookAddress)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port <= 0 {
		return nil, fmt.Errorf("--webhook-bind-address %q is not [host]:port", opts.WebhookAddress)
	}
	secure := []func(*tls.Config){useCertificate(serving.GetCertificate)}
	if opts.ClientCAFile != "" {
		requireClient, err := certs.RequireClient(opts.ClientCAFile, opts.ClientName)
		if err != nil {
			return nil, err
		}
		secure = append(secure, requireClient)
	}
	return webhook.NewServer(webhook.Options{Host: host, Port: port, TLSOpts: secure, WebhookMux: mux}), nil
}

func useCertificate(get func(*tls.ClientHelloInfo) (*tls.Certificate, error)) func(*tls.Config) {
	return func(c *tls.Config) { c.GetCertificate, c.MinVersion = get, tls.VersionTLS12 }
}
