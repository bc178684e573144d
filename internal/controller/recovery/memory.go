package recovery

import (
	"sync"
	"time"

	"belay.dev/belay/policy/recovery"
)

// memory is what the leader remembers of one volume between decisions. Losing it loses nothing that matters.
type memory struct {
	// since is the record's time with a monotonic reading, which a jump of the system's clock doesn't move.
	since time.Time
	// protected says why protection keeps a volume whose time is up.
	protected string
	// auditing lists the policies in Audit mode that selected the volume while its claim was there.
	auditing []*recovery.Policy
	// undone counts how often in a row someone has set the volume back to Delete, last at retaken.
	undone  int
	retaken time.Time
}

// elapsed is how long ago the record's time was. If the system's clock jumps forward, that doesn't count.
func (m *memory) elapsed(since, now time.Time) time.Duration {
	if !m.since.Equal(since) {
		m.since = now.Add(since.Sub(now))
	}
	return now.Sub(m.since)
}

// memories has a memory for each volume, by name. Its zero value is ready for use.
type memories struct {
	mu     sync.Mutex
	byName map[string]*memory
}

func (ms *memories) get(name string) memory {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byName[name]; m != nil {
		return *m
	}
	return memory{}
}

func (ms *memories) set(name string, m memory) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byName == nil {
		ms.byName = map[string]*memory{}
	}
	ms.byName[name] = &m
}

func (ms *memories) forget(name string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.byName, name)
}

func (ms *memories) clear() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.byName = nil
}
