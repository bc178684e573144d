package snapshot

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// census is what must be known of all objects before any is cut down. Its add is safe for concurrent use.
type census struct {
	mu sync.Mutex
	// exists has every object, and terminating says of each UID whether its object is being deleted.
	exists      map[object.Ref]bool
	terminating map[types.UID]bool
	// names has those of objects and of field managers, which the snapshot shows anyway. Words has their parts too.
	names, words map[string]bool
	secrets      []string
}

func newCensus() *census {
	return &census{exists: map[object.Ref]bool{}, terminating: map[types.UID]bool{}, names: map[string]bool{}, words: map[string]bool{}}
}

func (c *census) add(o *unstructured.Unstructured, secrets []string) {
	names := []string{o.GetName()}
	for _, entry := range o.GetManagedFields() {
		names = append(names, entry.Manager)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exists[refOf(o)], c.terminating[o.GetUID()] = true, o.GetDeletionTimestamp() != nil
	c.secrets = append(c.secrets, secrets...)
	for _, name := range names {
		c.names[name], c.words[name] = true, true
		for word := range strings.SplitSeq(name, "-") {
			c.words[word] = true
		}
	}
}

func refOf(o *unstructured.Unstructured) object.Ref {
	return object.Ref{Kind: o.GroupVersionKind().GroupKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}
