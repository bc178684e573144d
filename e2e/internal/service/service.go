// Package service runs the real belay binary against a control plane on this
// machine, under its own ServiceAccount and with no more than its documented rights.
package service

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/internal/timers"
)

// Switch turns Belay off and on, wherever it runs. Each method waits for the
// result, and does nothing if it already holds.
type Switch interface {
	// Start starts Belay and waits until it is ready.
	Start(context.Context) error
	// Stop ends Belay gracefully.
	Stop(context.Context) error
	// Kill ends Belay without warning.
	Kill(context.Context) error
}

// Options adjusts how Belay runs.
type Options struct {
	// Replicas above 1 elect a leader and share one webhook address. One replica elects none, so it restarts at once.
	Replicas int
	// Local runs belay serve --local, which picks its own webhook address and certificate.
	Local bool
	// Proxy puts a fault proxy between Belay and the API server.
	Proxy bool
	// Race runs a build with the race detector, unless $BELAY_BIN names a program. Service.DataRaces has its reports.
	Race bool
	// CertDir holds tls.crt, tls.key and ca.crt, for 127.0.0.1. The default is a new self-signed set.
	CertDir string
	// Timers, if set, replace the service's own.
	Timers *timers.Timers
	// Flags come after the defaults and so override them.
	Flags []string
}

// Binary returns the program that the options ask for, which it builds if need be.
func (o Options) Binary(ctx context.Context) (string, error) {
	if o.Race {
		return programs.RaceBelay(ctx)
	}
	return programs.Belay(ctx)
}

// Service is a set of Belay's replicas.
type Service struct {
	Replicas []*Replica
	// Proxy is nil unless Options asked for it.
	Proxy *proxy.Proxy
	// Kubeconfig is the file with Belay's own credentials.
	Kubeconfig string
	// WebhookURL and CertDir are empty with Options.Local.
	WebhookURL, CertDir string

	balancer *balancer
}

// New installs Belay and prepares its replicas, with their logs in dir. It starts none.
func New(ctx context.Context, admin *cluster.Cluster, dir string, options Options) (_ *Service, err error) {
	if options.Local && options.Replicas > 1 {
		return nil, errors.New("belay serve --local elects no leader, so it can't have several replicas")
	}
	binary, err := options.Binary(ctx)
	if err != nil {
		return nil, err
	}
	account, err := Install(ctx, admin, options.Local)
	if err != nil {
		return nil, fmt.Errorf("installing Belay: %w", err)
	}
	s := &Service{Kubeconfig: filepath.Join(dir, "belay.kubeconfig")}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	config := account.Config
	if options.Proxy {
		if s.Proxy, err = proxy.Start(config); err != nil {
			return nil, err
		}
		config = s.Proxy.Route(config)
	}
	if err := cluster.WriteKubeconfig(s.Kubeconfig, config); err != nil {
		return nil, err
	}
	for i := range max(1, options.Replicas) {
		replica, err := newReplica(binary, filepath.Join(dir, fmt.Sprintf("belay-%d.log", i)))
		if err != nil {
			return nil, err
		}
		s.Replicas = append(s.Replicas, replica)
	}
	if !options.Local {
		if err := s.prepareWebhooks(dir, options.CertDir); err != nil {
			return nil, err
		}
	}
	for _, r := range s.Replicas {
		r.Flags = append(s.flags(r, options.Local), options.Flags...)
		if options.Timers != nil {
			r.Env = append(r.Env, options.Timers.Environment())
		}
	}
	return s, nil
}

// Start installs Belay, starts its replicas and waits until they are ready. ctx bounds only the start.
func Start(ctx context.Context, admin *cluster.Cluster, dir string, options Options) (*Service, error) {
	s, err := New(ctx, admin, dir, options)
	if err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) prepareWebhooks(dir, certDir string) (err error) {
	if s.CertDir = certDir; certDir == "" {
		s.CertDir = filepath.Join(dir, "belay-certs")
		if _, err := loopback.WriteCertificate(s.CertDir); err != nil {
			return err
		}
	}
	address := s.Replicas[0].WebhookAddress
	if len(s.Replicas) > 1 {
		if s.balancer, err = startBalancer(s.Replicas); err != nil {
			return err
		}
		address = s.balancer.listener.Addr().String()
	}
	s.WebhookURL = "https://" + address
	return nil
}

func (s *Service) flags(r *Replica, local bool) []string {
	flags := []string{"--kubeconfig=" + s.Kubeconfig, "--health-bind-address=" + r.HealthAddress, "--metrics-bind-address=" + r.MetricsAddress}
	if local {
		return append(flags, "--local")
	}
	return append(flags,
		"--namespace="+cluster.BelayAccount.Namespace,
		"--webhook-bind-address="+r.WebhookAddress,
		"--webhook-url="+s.WebhookURL,
		"--cert-dir="+s.CertDir,
		fmt.Sprintf("--leader-elect=%t", len(s.Replicas) > 1),
		"--drain=0s",
	)
}

// Start starts the replicas that are not running, and waits until all are ready.
func (s *Service) Start(ctx context.Context) error {
	for _, r := range s.Replicas {
		if err := r.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop sends SIGTERM to every replica. It is an error if one doesn't exit cleanly.
func (s *Service) Stop(context.Context) error {
	var errs []error
	for _, r := range s.Replicas {
		errs = append(errs, r.Stop())
	}
	return errors.Join(errs...)
}

// Kill sends SIGKILL to every replica.
func (s *Service) Kill(context.Context) error {
	for _, r := range s.Replicas {
		r.Kill()
	}
	return nil
}

// Pause freezes every replica until Resume or Start.
func (s *Service) Pause() {
	for _, r := range s.Replicas {
		r.Pause()
	}
}

// Resume lets the paused replicas go on.
func (s *Service) Resume() {
	for _, r := range s.Replicas {
		r.Resume()
	}
}

// DataRaces returns what the race detector has reported so far, as an error.
func (s *Service) DataRaces() error {
	var errs []error
	for _, r := range s.Replicas {
		errs = append(errs, r.DataRaces())
	}
	return errors.Join(errs...)
}

// Close kills the replicas and stops the proxy.
func (s *Service) Close() {
	for _, r := range s.Replicas {
		r.Kill()
	}
	if s.balancer != nil {
		_ = s.balancer.listener.Close()
	}
	if s.Proxy != nil {
		s.Proxy.Close()
	}
}
