package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FromDir serves tls.crt and tls.key in dir, with the optional ca.crt as their
// authority. The files may be absent at first: Start loads them when they
// appear or change.
func FromDir(dir string) *Serving {
	s := &Serving{dir: dir}
	s.reload()
	return s
}

func (s *Serving) reload() {
	pair, ca, err := readDir(s.dir)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && expired(pair) && s.pair != nil && !expired(s.pair) {
		err = fmt.Errorf("the certificate in %s has expired", s.dir)
	}
	s.loadErr = err
	if err == nil {
		s.pair, s.ca = pair, ca
	}
}

func readDir(dir string) (*tls.Certificate, []byte, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("waiting for tls.crt and tls.key in %s", dir)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("loading the key pair in %s: %w", dir, err)
	}
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("loading the authority: %w", err)
	}
	return &pair, ca, nil
}
