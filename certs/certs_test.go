package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// issue makes a certificate that lasts for lifetime. Without a signer it is an authority.
func issue(g Gomega, signer *tls.Certificate, name string, lifetime time.Duration, usage ...x509.ExtKeyUsage) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	g.Expect(err).NotTo(HaveOccurred())
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name + ".example.com"}, ExtKeyUsage: usage,
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(lifetime),
		IsCA: signer == nil, BasicConstraintsValid: true,
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	g.Expect(err).NotTo(HaveOccurred())
	leaf, err := x509.ParseCertificate(der)
	g.Expect(err).NotTo(HaveOccurred())
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func encode(pair *tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Leaf.Raw})
}

func mount(g Gomega, dir string, pair *tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "ca.crt"), encode(pair), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "tls.crt"), encode(pair), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "tls.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)).To(Succeed())
}

func start(t *testing.T, s *Serving) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Start(ctx) }()
	t.Cleanup(func() {
		cancel()
		NewWithT(t).Expect(<-done).To(Succeed())
	})
}

func servedName(s *Serving) (string, error) {
	pair, err := s.GetCertificate(nil)
	if err != nil {
		return "", err
	}
	return pair.Leaf.Subject.CommonName, nil
}

func TestKeyPairIsLoadedWhenItAppearsAndWhenItChanges(t *testing.T) {
	g := NewWithT(t)
	dir := filepath.Join(t.TempDir(), "absent")
	s := FromDir(dir)
	start(t, s)
	g.Expect(s.Check(nil)).To(MatchError(ContainSubstring("waiting for tls.crt and tls.key in " + dir)))
	g.Expect(servedName(s)).Error().To(HaveOccurred())

	for _, name := range []string{"first", "second"} {
		pair := issue(g, nil, name, time.Hour)
		mount(g, dir, pair)
		g.Eventually(servedName, time.Minute).WithArguments(s).Should(Equal(name))
		g.Expect(s.CABundle()).To(Equal(encode(pair)))
		g.Expect(s.Check(nil)).To(Succeed())
	}
}

func TestValidKeyPairIsNotGivenUpForAWorseOne(t *testing.T) {
	for name, spoil := range map[string]func(g Gomega, dir string){
		"removed": func(g Gomega, dir string) { g.Expect(os.RemoveAll(dir)).To(Succeed()) },
		"expired": func(g Gomega, dir string) { mount(g, dir, issue(g, nil, "expired", -time.Hour)) },
		"empty": func(g Gomega, dir string) {
			g.Expect(os.WriteFile(filepath.Join(dir, "tls.key"), nil, 0o600)).To(Succeed())
		},
		"half written": func(g Gomega, dir string) {
			g.Expect(os.WriteFile(filepath.Join(dir, "tls.crt"), encode(issue(g, nil, "next", time.Hour)), 0o600)).To(Succeed())
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			good := issue(g, nil, "good", time.Hour)
			mount(g, dir, good)
			s := FromDir(dir)
			spoil(g, dir)
			s.reload()
			g.Expect(servedName(s)).To(Equal("good"))
			g.Expect(s.CABundle()).To(Equal(encode(good)))
			g.Expect(s.Check(nil)).To(Succeed())
			g.Expect(s.trouble()).To(MatchError(ContainSubstring(dir)))
		})
	}
}

func TestExpiredCertificateIsNotReady(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	mount(g, dir, issue(g, nil, "old", -time.Hour))
	g.Expect(FromDir(dir).Check(nil)).To(MatchError(ContainSubstring("the serving certificate expired at")))
}

func TestSelfSignedCertificateIsValidForItsHostsOnly(t *testing.T) {
	g := NewWithT(t)
	s, err := SelfSigned("127.0.0.1", "::1", "localhost")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.Check(nil)).To(Succeed())
	roots := x509.NewCertPool()
	g.Expect(roots.AppendCertsFromPEM(s.CABundle())).To(BeTrue())
	for host, valid := range map[string]bool{"127.0.0.1": true, "::1": true, "localhost": true, "example.com": false} {
		_, err := s.pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
		g.Expect(err == nil).To(Equal(valid), "%s: %v", host, err)
	}
	g.Expect(SelfSigned()).Error().To(HaveOccurred())
}
