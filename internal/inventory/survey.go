package inventory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

const (
	concurrentReads = 8
	// From this many namespaces on, one list across the cluster costs less than one in each.
	listAcrossFrom = 8
	// A survey keeps only annotations that could be an object's name.
	longestAnnotation = 512
)

// SurveyRequest asks what is in a terminating namespace.
type SurveyRequest struct {
	Teardown teardown.Teardown
	// Only confines the survey to some kinds. Without it the survey is complete.
	Only object.Kinds
	// Groups asks a confined survey to report the API groups that don't answer, as a complete one does.
	Groups bool
}

// Survey lists, live, what matters to each namespace's teardown. It also returns the kinds that it went by.
func (inv *Inventory) Survey(ctx context.Context, requests []SurveyRequest) ([]teardown.Survey, object.Kinds, error) {
	var discovered object.Kinds
	var failed map[string]error
	if slices.ContainsFunc(requests, func(r SurveyRequest) bool { return r.Only == nil || r.Groups }) {
		var err error
		// A CRD may have been installed a moment ago.
		if discovered, failed, err = inv.api.Discover(); err != nil {
			return nil, nil, err
		}
	}
	s := &surveyor{api: inv.api, requests: requests, surveys: make([]teardown.Survey, len(requests)), kinds: object.Kinds{}}
	askers := map[schema.GroupKind]map[string]int{}
	for i, r := range requests {
		wanted := r.Only
		if wanted == nil {
			wanted = maps.Clone(discovered)
			maps.DeleteFunc(wanted, func(kind schema.GroupKind, served object.Served) bool {
				return !teardown.Surveyed(kind, served) || !r.Teardown.Reads(kind)
			})
		}
		maps.Copy(s.kinds, wanted)
		for kind := range wanted {
			if askers[kind] == nil {
				askers[kind] = map[string]int{}
			}
			askers[kind][r.Teardown.Namespace.Name] = i
		}
		if r.Only == nil || r.Groups {
			for group, err := range failed {
				s.surveys[i].Blind = append(s.surveys[i].Blind, teardown.BlindSpot{Kind: schema.GroupKind{Group: group}, Err: err})
			}
		}
	}
	maps.Copy(s.kinds, discovered)
	s.listAll(ctx, askers)

	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for i, r := range requests {
		reads.Go(func() error {
			s.surveys[i].Sort()
			inv.excuseForbidden(ctx, r.Teardown.Namespace, &s.surveys[i])
			return nil
		})
	}
	_ = reads.Wait()
	return s.surveys, s.kinds, ctx.Err()
}

// surveyor makes the lists of one call of Survey.
type surveyor struct {
	api      *kube.Client
	requests []SurveyRequest
	kinds    object.Kinds

	mu      sync.Mutex
	surveys []teardown.Survey
}

// listAll lists each kind for the requests that ask for it, whose indexes it is given by namespace.
func (s *surveyor) listAll(ctx context.Context, askers map[schema.GroupKind]map[string]int) {
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	var listed sync.Map
	for kind, asked := range askers {
		if len(asked) >= listAcrossFrom {
			lists.Go(func() error {
				if s.list(ctx, kind, metav1.NamespaceAll, asked) == nil {
					listed.Store(kind, true)
				}
				return nil
			})
		}
	}
	_ = lists.Wait()
	// One object that can't be converted fails the list across the cluster, but must blind only its own namespace.
	for kind, asked := range askers {
		if _, ok := listed.Load(kind); ok {
			continue
		}
		for namespace, i := range asked {
			lists.Go(func() error {
				if err := s.list(ctx, kind, namespace, asked); err != nil {
					s.mu.Lock()
					defer s.mu.Unlock()
					s.surveys[i].Blind = append(s.surveys[i].Blind, teardown.BlindSpot{Kind: kind, Err: err})
				}
				return nil
			})
		}
	}
	_ = lists.Wait()
}

// list adds a kind's objects to the surveys that ask for them, or adds none if it fails.
func (s *surveyor) list(ctx context.Context, kind schema.GroupKind, namespace string, asked map[string]int) error {
	var found []*object.Object
	_, err := s.api.Each(ctx, s.kinds[kind].Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		i, ok := asked[m.Namespace]
		o := object.NewObject(kind, m)
		if ok && s.requests[i].Teardown.Matters(o) {
			// An annotation may be a copy of the whole object, or of a Secret's data.
			maps.DeleteFunc(o.Annotations, func(_, value string) bool { return len(value) > longestAnnotation })
			delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
			found = append(found, o)
		}
	})
	if err != nil {
		// The namespace controller takes these two answers for an empty list.
		asGoodAsEmpty := apierrors.IsMethodNotSupported(err) || s.api.IgnoreUndefined(ctx, s.kinds[kind].Resource, err) == nil
		if asGoodAsEmpty && namespace != metav1.NamespaceAll {
			return nil
		}
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range found {
		survey := &s.surveys[asked[o.Namespace]]
		survey.Objects = append(survey.Objects, o)
	}
	return nil
}

func isEvent(kind schema.GroupKind) bool {
	return kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
}
