package protection

import (
	"context"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// search finds the kinds in which the entries for every kind select something. It watches each kind
// with the entry's selector, so it is sent nothing until the first such object appears, and then stops.
type search struct {
	api    *kube.Client
	onFind func()
	ctx    context.Context
	end    context.CancelFunc

	mu      sync.Mutex
	watches map[sought]*kindWatch
}

type sought struct {
	kind     schema.GroupKind
	resource schema.GroupVersionResource
	selector string
}

type kindWatch struct {
	stop  context.CancelFunc
	found bool
}

func newSearch(api *kube.Client, onFind func()) *search {
	s := &search{api: api, onFind: onFind, watches: map[sought]*kindWatch{}}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

// Start ends the watches when the manager stops.
func (s *search) Start(ctx context.Context) error {
	<-ctx.Done()
	s.end()
	return nil
}

// follow starts and stops watches, to suit the policies and the kinds that are served now.
func (s *search) follow(set *policy.Set, policies []*protection.Policy) {
	wanted := map[sought]bool{}
	for _, p := range policies {
		for _, selector := range p.AnyKindSelectors() {
			for _, kind := range set.Protection.SelectableKinds() {
				wanted[sought{kind, set.Kinds()[kind].Resource, selector.String()}] = true
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for what, w := range s.watches {
		if !wanted[what] {
			w.stop()
			delete(s.watches, what)
		}
	}
	for what := range wanted {
		if s.watches[what] == nil {
			ctx, stop := context.WithCancel(s.ctx)
			s.watches[what] = &kindWatch{stop: stop}
			go s.await(ctx, what, s.watches[what])
		}
	}
}

// found lists the kinds that have had an object which one of the policy's entries for every kind selects.
func (s *search) found(p *protection.Policy) (written []v1alpha1.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kinds []schema.GroupKind
	for _, selector := range p.AnyKindSelectors() {
		text := selector.String()
		for what, w := range s.watches {
			if w.found && what.selector == text {
				kinds = append(kinds, what.kind)
			}
		}
	}
	for _, kind := range object.SortKinds(kinds) {
		written = append(written, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind})
	}
	return written
}

func (s *search) await(ctx context.Context, what sought, w *kindWatch) {
	// A kind that Belay may not read is tried rarely.
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 5 * time.Minute}
	for pauses := backoff; ; {
		found, err := s.watchOnce(ctx, what)
		if found {
			break
		}
		if err == nil {
			pauses = backoff
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauses.Step()):
		}
	}
	s.mu.Lock()
	w.found = true
	s.mu.Unlock()
	s.onFind()
}

// watchOnce returns when an object has been found, or the watch has ended. A watch from version 0 begins with the objects that exist.
func (s *search) watchOnce(ctx context.Context, what sought) (found bool, _ error) {
	events, err := s.api.Metadata.Resource(what.resource).Watch(ctx, metav1.ListOptions{LabelSelector: what.selector, ResourceVersion: "0"})
	if err != nil {
		return false, err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Added {
			return true, nil
		}
	}
	return false, nil
}
