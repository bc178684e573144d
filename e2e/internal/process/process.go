// Package process runs child programs that log to a file and end with their parent.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Process is a running or finished child.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	err  error
}

// Start runs a program and appends its output to the file log.
func Start(log, program string, args ...string) (*Process, error) {
	return StartCommand(log, exec.Command(program, args...))
}

// StartCommand is Start for a command that needs more than arguments, such as an environment.
func StartCommand(log string, cmd *exec.Cmd) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()

	p := &Process{cmd: cmd, log: log, done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = out, out, tiedToParent()
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.err = p.cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has been started and has not ended.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Stop sends SIGTERM and waits, for at most grace. It returns an error unless
// the process exits with status 0. Stopping an ended process does nothing.
func (p *Process) Stop(grace time.Duration) error {
	if !p.Running() {
		return nil
	}
	p.signal(syscall.SIGTERM)
	p.Resume()
	select {
	case <-p.done:
		if p.err != nil {
			return p.failure(p.err)
		}
		return nil
	case <-time.After(grace):
		p.Kill()
		return p.failure(fmt.Errorf("still running %s after SIGTERM", grace))
	}
}

// Kill sends SIGKILL and waits. Killing an ended process does nothing.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill()
		<-p.done
	}
}

// Pause freezes the process, as a stalled node would. Its connections stay open.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume lets a paused process go on. It does nothing to any other.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal os.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(signal)
	}
}

// Await polls until ready succeeds. It fails at once if the process ends.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.failure(errors.Join(errors.New("ended before it was ready"), p.err))
		case <-ctx.Done():
			return p.failure(fmt.Errorf("not ready: %w: %w", ctx.Err(), err))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *Process) failure(cause error) error {
	log, _ := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-10):], "\n")
	return fmt.Errorf("%s: %w\n%s ends with:\n%s", filepath.Base(p.cmd.Path), cause, p.log, tail)
}

// Err says why a process that has ended failed. It is nil after status 0, and while the process runs.
func (p *Process) Err() error {
	if p.Running() || p.err == nil {
		return nil
	}
	return p.failure(p.err)
}
