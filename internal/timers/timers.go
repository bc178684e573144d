// Package timers has the service's waits that no policy or flag sets, so that tests can change them.
package timers

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// Variable names the environment variable by which tests give the service other timers. It is not for users.
const Variable = "BELAY_TEST_TIMERS"

// Timers are the waits that a test would otherwise have to sit through.
type Timers struct {
	// PruneDelay is how long keepWhile must have been false before a prune is due.
	PruneDelay time.Duration

	// CascadeStall is how long a cascade may make no progress before Belay checks whether it waits for its own owner to go.
	CascadeStall time.Duration

	// OverrideRenewal is how often the record of an override is written again while its owner is terminating.
	OverrideRenewal time.Duration

	// UninstallBurst is how long one read of a Helm release's record serves the deletes of its uninstall.
	UninstallBurst time.Duration

	// VerdictMemory is how long a replica goes on using its own survey of a held namespace, from the first review that used it.
	VerdictMemory time.Duration
}

// Default returns the timers that users get.
func Default() Timers {
	return Timers{
		PruneDelay: 30 * time.Second,

		CascadeStall: 10 * time.Second,

		OverrideRenewal: 15 * time.Minute,

		UninstallBurst: 500 * time.Millisecond,

		VerdictMemory: 15 * time.Second,
	}
}

// FromEnvironment returns the timers in [Variable], or the defaults if it is not set.
func FromEnvironment() (Timers, error) {
	t := Default()
	text := os.Getenv(Variable)
	if text == "" {
		return t, nil
	}
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		return Timers{}, fmt.Errorf("reading $%s: %w", Variable, err)
	}
	return t, nil
}

// Environment returns the NAME=VALUE entry that gives a service these timers.
func (t Timers) Environment() string {
	text, _ := json.Marshal(t) // Durations always encode.
	return Variable + "=" + string(text)
}
