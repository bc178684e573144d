package loopback

import (
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
)

// Certificate returns a PEM serving certificate for 127.0.0.1 and its key. The
// certificate is followed by its CA's, so it also serves as a client's bundle.
func Certificate() (chain, key []byte, err error) {
	return cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
}

// WriteCertificate writes tls.crt, tls.key and ca.crt into dir and returns the bundle.
func WriteCertificate(dir string) ([]byte, error) {
	chain, key, err := Certificate()
	if err != nil {
		return nil, err
	}
	return chain, errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "ca.crt"), chain, 0o600),
	)
}
