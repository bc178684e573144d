package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/process"
)

// Replica is one belay serve process. Its addresses and log outlast a restart.
type Replica struct {
	// Binary, Flags and Env may be changed between runs. Env adds to this process's environment.
	Binary     string
	Flags, Env []string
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
		cmd := exec.Command(r.Binary, append([]string{"serve"}, r.Flags...)...)
		cmd.Env = slices.Concat(os.Environ(), []string{fmt.Sprintf("GORACE=log_path=%q atexit_sleep_ms=0", r.raceReports())}, r.Env)
		r.process, err = process.StartCommand(r.Log, cmd)
		r.meant = err == nil
	}
	return err
}

// Start launches or resumes the process and waits until it is ready.
func (r *Replica) Start(ctx context.Context) error {
	r.Resume()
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

// Pause freezes the process with SIGSTOP. Its connections stay open, and calls to its webhooks time out.
func (r *Replica) Pause() { r.current().Pause() }

// Resume lets a paused process go on.
func (r *Replica) Resume() { r.current().Resume() }

// raceReports is the start of the names of the files that the race detector writes, one for each process that had a race.
func (r *Replica) raceReports() string { return r.Log + ".race" }

// DataRaces returns what the race detector has reported in any run of this replica, as an error.
func (r *Replica) DataRaces() error {
	files, err := filepath.Glob(r.raceReports() + ".*")
	if err != nil || len(files) == 0 {
		return err
	}
	report, err := os.ReadFile(files[0])
	return errors.Join(err, fmt.Errorf("belay has a data race; %s begins:\n%.4000s", files[0], report))
}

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
