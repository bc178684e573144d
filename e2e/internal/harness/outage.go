package harness

import "testing"

// Outage runs during while Belay is down, and returns when it is ready again.
type Outage func(during func())

// ShareOutages runs the scenarios as concurrent subtests on an Exclusive cluster.
// Belay is killed once all that still run have called their Outage, and started
// once all are through it, so many scenarios cost one plane and one restart.
func (e *Env) ShareOutages(scenarios map[string]func(*Env, Outage)) {
	arrived, finished := make(chan chan struct{}), make(chan struct{})
	meet := func() {
		proceed := make(chan struct{})
		arrived <- proceed
		<-proceed
	}
	for name, scenario := range scenarios {
		// Parallel subtests could wait for each other's slots for ever.
		go func() {
			e.T.Run(name, func(t *testing.T) {
				sub := e.Within(t)
				t.Cleanup(func() { sub.tidy() })
				scenario(sub, func(during func()) {
					meet()
					defer meet()
					during()
				})
			})
			finished <- struct{}{}
		}()
	}
	toggle, next := e.Belay.Kill, e.Belay.Start
	var waiting []chan struct{}
	for running := len(scenarios); running > 0; {
		select {
		case proceed := <-arrived:
			waiting = append(waiting, proceed)
		case <-finished:
			running--
		}
		if running == 0 || len(waiting) < running {
			continue
		}
		if err := toggle(e.Ctx); err != nil {
			e.T.Error(err)
		}
		for _, proceed := range waiting {
			close(proceed)
		}
		waiting, toggle, next = nil, next, toggle
	}
}
