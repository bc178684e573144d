package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
)

// RequireClient returns an option for a TLS server that accepts only clients
// with a certificate from an authority in caFile. Unless name is empty, it must
// be the certificate's common name or one of its DNS names. The file is read at
// each handshake, so the authority can change without a restart.
func RequireClient(caFile, name string) (func(*tls.Config), error) {
	if _, err := readAuthorities(caFile); err != nil {
		return nil, err
	}
	return func(config *tls.Config) {
		config.ClientAuth = tls.RequireAnyClientCert
		// Unlike VerifyPeerCertificate, this also runs for a resumed session.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyClient(state.PeerCertificates, caFile, name)
		}
	}, nil
}

func verifyClient(chain []*x509.Certificate, caFile, name string) error {
	if len(chain) == 0 {
		return errors.New("the client sent no certificate")
	}
	roots, err := readAuthorities(caFile)
	if err != nil {
		return err
	}
	leaf, intermediates := chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{
		Roots:         roots,
		Intermediates: intermediates,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}); err != nil {
		return fmt.Errorf("client certificate %q: %w", leaf.Subject.CommonName, err)
	}
	if name != "" && leaf.Subject.CommonName != name && !slices.Contains(leaf.DNSNames, name) {
		return fmt.Errorf("client certificate %q is not for %q", leaf.Subject.CommonName, name)
	}
	return nil
}

func readAuthorities(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading the client CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("the client CA file %s holds no PEM certificate", file)
	}
	return pool, nil
}
