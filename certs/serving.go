// Package certs supplies Belay's serving certificate: from a folder that
// cert-manager's Secret is mounted on, reloaded as it changes, or self-signed.
//
// A valid key pair is never given up for a missing, broken or expired one, so a
// failing renewal shows in logs and metrics long before it affects a request.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/metrics"
)

const (
	// The folder is polled, since it may not exist yet and the kubelet swaps its contents by symlink.
	reloadInterval = time.Second
	// The Certificate is asked for more often while something is wrong with it.
	troubledInterval = 2 * time.Second
	settledInterval  = 15 * time.Second
)

// Serving is a certificate for a TLS server. It is safe for concurrent use.
type Serving struct {
	dir      string
	issuance *issuance

	mu          sync.RWMutex
	pair        *tls.Certificate
	ca          []byte
	loadErr     error
	issuanceErr error
}

// GetCertificate returns the current key pair. It suits tls.Config.
func (s *Serving) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.pair == nil {
		return nil, s.unusable()
	}
	return s.pair, nil
}

// CABundle returns, as PEM, the authority that clients should trust. It is
// empty until a key pair is loaded, and if the issuer supplies none.
func (s *Serving) CABundle() []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.ca
}

// Check is a readiness check. It fails, naming the cause, unless a key pair
// that has not expired is loaded.
func (s *Serving) Check(*http.Request) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.unusable()
}

// NeedLeaderElection is false: every replica serves.
func (*Serving) NeedLeaderElection() bool { return false }

// Start keeps the key pair and the certificate metrics current, and logs each
// change, until ctx ends. A process should start one Serving, as the metrics
// describe one certificate.
func (s *Serving) Start(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	if s.issuance != nil {
		following.Go(func() { s.followIssuance(ctx) })
	}

	logger := log.FromContext(ctx).WithName("certs")
	tick := time.NewTicker(reloadInterval)
	defer tick.Stop()
	var last string
	for {
		if s.dir != "" {
			s.reload()
		}
		last = s.report(logger, last)
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

func (s *Serving) followIssuance(ctx context.Context) {
	for {
		err := s.issuance.state(ctx)
		if ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		s.issuanceErr = err
		s.mu.Unlock()

		wait := settledInterval
		if err != nil {
			wait = troubledInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// report sets the metrics, and logs the state if it differs from last. It returns the state.
func (s *Serving) report(logger logr.Logger, last string) string {
	s.mu.RLock()
	pair, unusable, trouble := s.pair, s.unusable(), s.trouble()
	s.mu.RUnlock()

	ready, state := 0.0, fmt.Sprint(unusable, trouble)
	if unusable == nil && trouble == nil {
		ready = 1
	}
	metrics.CertificateReady.Set(ready)
	if pair != nil {
		metrics.CertificateExpiry.Set(float64(pair.Leaf.NotAfter.Unix()))
		state += pair.Leaf.SerialNumber.String()
	}

	switch {
	case state == last:
	case unusable != nil:
		logger.Info("Not ready to serve", "cause", unusable.Error())
	case trouble != nil:
		logger.Info("Serving a certificate that may not be renewed", "expires", pair.Leaf.NotAfter, "cause", trouble.Error())
	default:
		logger.Info("Serving a certificate", "serial", pair.Leaf.SerialNumber.Text(16), "expires", pair.Leaf.NotAfter)
	}
	return state
}

// unusable says why there is nothing to serve. The caller holds mu.
func (s *Serving) unusable() error {
	var problem error
	switch {
	case s.pair == nil:
		problem = errors.New("no serving certificate")
	case expired(s.pair):
		problem = fmt.Errorf("the serving certificate expired at %s", s.pair.Leaf.NotAfter.UTC().Format(time.RFC3339))
	default:
		return nil
	}
	if cause := s.trouble(); cause != nil {
		return fmt.Errorf("%w: %w", problem, cause)
	}
	return problem
}

// trouble says what stands in the way of a fresh key pair. The caller holds mu.
func (s *Serving) trouble() error {
	switch {
	case s.issuanceErr != nil && s.loadErr != nil:
		return fmt.Errorf("%w; %w", s.issuanceErr, s.loadErr)
	case s.issuanceErr != nil:
		return s.issuanceErr
	default:
		return s.loadErr
	}
}

func expired(pair *tls.Certificate) bool { return time.Now().After(pair.Leaf.NotAfter) }
