package loopback

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Endpoint is an HTTPS address on 127.0.0.1, with the bundle that trusts it.
type Endpoint struct {
	URL      string
	CABundle []byte
}

// Webhook is the endpoint as an admission webhook names it.
func (e Endpoint) Webhook() admissionregistrationv1.WebhookClientConfig {
	return admissionregistrationv1.WebhookClientConfig{URL: &e.URL, CABundle: e.CABundle}
}

// Conversion is the endpoint as a CRD's conversion webhook.
func (e Endpoint) Conversion() *apiextensionsv1.CustomResourceConversion {
	return &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ClientConfig: &apiextensionsv1.WebhookClientConfig{URL: &e.URL, CABundle: e.CABundle}, ConversionReviewVersions: []string{"v1"},
	}}
}

// Dead returns an endpoint at which nothing listens.
func Dead() (Endpoint, error) {
	address, err := Address()
	return Endpoint{URL: "https://" + address}, err
}

// Server serves HTTPS on 127.0.0.1 until it is closed.
type Server struct {
	Endpoint
	server *httptest.Server
}

// Serve starts a server.
func Serve(handler http.Handler) (*Server, error) {
	chain, key, err := Certificate()
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	return &Server{Endpoint: Endpoint{URL: server.URL, CABundle: chain}, server: server}, nil
}

// Address is the server's "127.0.0.1:PORT".
func (s *Server) Address() string { return s.server.Listener.Addr().String() }

// Close stops the server and ends its connections, without waiting for its handlers.
func (s *Server) Close() { _ = s.server.Config.Close() }
