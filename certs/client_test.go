package certs

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestOnlyTheNamedClientIsAccepted(t *testing.T) {
	g := NewWithT(t)
	ca, nextCA := issue(g, nil, "ca", time.Hour), issue(g, nil, "next", time.Hour)
	file := filepath.Join(t.TempDir(), "ca.crt")
	g.Expect(os.WriteFile(file, encode(ca), 0o600)).To(Succeed())

	call := func(name string, pair *tls.Certificate) error {
		option, err := RequireClient(file, name)
		g.Expect(err).NotTo(HaveOccurred())
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), &tls.Config{}
		option(server.TLS)
		server.StartTLS()
		defer server.Close()
		if pair != nil {
			server.Client().Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{*pair}
		}
		response, err := server.Client().Get(server.URL)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	const forClients = x509.ExtKeyUsageClientAuth
	apiServer := issue(g, ca, "apiserver", time.Hour, forClients)

	g.Expect(call("apiserver", apiServer)).To(Succeed())
	g.Expect(call("apiserver.example.com", apiServer)).To(Succeed())
	g.Expect(call("", apiServer)).To(Succeed())
	g.Expect(call("other", apiServer)).NotTo(Succeed())
	g.Expect(call("", nil)).NotTo(Succeed())
	g.Expect(call("apiserver", issue(g, ca, "apiserver", -time.Hour, forClients))).NotTo(Succeed())
	g.Expect(call("apiserver", issue(g, ca, "apiserver", time.Hour, x509.ExtKeyUsageServerAuth))).NotTo(Succeed())
	g.Expect(call("apiserver", issue(g, nextCA, "apiserver", time.Hour, forClients))).NotTo(Succeed())
}

func TestClientAuthorityChangesWithoutARestart(t *testing.T) {
	g := NewWithT(t)
	file := filepath.Join(t.TempDir(), "ca.crt")
	g.Expect(RequireClient(file, "")).Error().To(MatchError(os.ErrNotExist))
	g.Expect(os.WriteFile(file, []byte("text"), 0o600)).To(Succeed())
	g.Expect(RequireClient(file, "")).Error().To(MatchError(ContainSubstring("holds no PEM certificate")))

	g.Expect(os.WriteFile(file, encode(issue(g, nil, "ca", time.Hour)), 0o600)).To(Succeed())
	option, err := RequireClient(file, "")
	g.Expect(err).NotTo(HaveOccurred())
	var config tls.Config
	option(&config)
	next := issue(g, nil, "next", time.Hour)
	caller := tls.ConnectionState{PeerCertificates: []*x509.Certificate{issue(g, next, "apiserver", time.Hour).Leaf}}
	g.Expect(config.VerifyConnection(caller)).NotTo(Succeed())
	g.Expect(os.WriteFile(file, encode(next), 0o600)).To(Succeed())
	g.Expect(config.VerifyConnection(caller)).To(Succeed())
}
