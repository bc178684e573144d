package service

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/process"
)

// Replica is one belay serve process. Its addresses and log outlast a restart.
type Replica struct {
	// Binary and Flags may be changed between runs.
	Binary string
	Flags  []string
	// Log is the file that receives its output.
	Log string

	WebhookAddress, HealthAddress, MetricsAddress string

	mu      sync.Mutex
	process *process.Process
	meant   bool
}

func newReplica(binary, log string) (_ *Replica, err error) {
	r := &Replica{Binary: binary, Log: log}
	for _, address := range []*string{&r.WebhookAddress, &r.HealthAddress, &r.MetricsAddress} {
		if *address, err = loopback.Address(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Launch starts the process unless it is running, and doesn't wait.
func (r *Replica) Launch() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.process.Running() {
		r.process, err = process.Start(r.Log, r.Binary, append([]string{"serve"}, r.Flags...)...)
		r.meant = err == nil
	}
	return err
}

// Start launches the process and waits until it is ready.
func (r *Replica) Start(ctx context.Context) error {
	if err := r.Launch(); err != nil {
		return err
	}
	return r.current().Await(ctx, func(ctx context.Context) error { return r.Probe(ctx, "/readyz") })
}

// Probe asks the health endpoint at path, and succeeds on 200.
func (r *Replica) Probe(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.HealthAddress+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", path, response.Status)
	}
	return nil
}

// Stop sends SIGTERM and waits. It is an error if the process doesn't exit cleanly.
func (r *Replica) Stop() error { return r.dismiss().Stop(time.Minute) }

// Kill sends SIGKILL and waits.
func (r *Replica) Kill() { r.dismiss().Kill() }

// Running reports whether the process is alive.
func (r *Replica) Running() bool { return r.current().Running() }

// Crashed reports whether the last process ended without Stop or Kill.
func (r *Replica) Crashed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.meant && !r.process.Running()
}

// PID is the id of the last process launched.
func (r *Replica) PID() int { return r.current().PID() }

func (r *Replica) current() *process.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process
}

func (r *Replica) dismiss() *process.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.meant = false
	return r.process
}
