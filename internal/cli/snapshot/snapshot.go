// Package snapshot writes a cluster to one file, from which the commands that
// only read give the same answers. It keeps only what those answers read, so it has no credentials.
package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/cluster/files"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// parallelLists is lower than for metadata, since each page has whole objects.
const parallelLists = 8

// Snapshot is a cluster's objects, ready to be written.
type Snapshot struct {
	header files.Snapshot
	items  []item
	census *census
}

// item keeps an object as JSON, which takes far less memory than decoded.
type item struct {
	ref     kube.Ref
	encoded json.RawMessage
}

// Take reads the whole cluster or, given a namespace, that one and the cluster-scoped
// objects. What it can't read is a blind spot of the reader, and of the snapshot.
func Take(ctx context.Context, c *kube.Reader, namespace string) (*Snapshot, error) {
	s := &Snapshot{census: newCensus(), header: files.Snapshot{
		TypeMeta: files.SnapshotType, Taken: metav1.NewTime(c.Now()), Resources: c.Discovery().Resources,
		FailedAPIs: map[string]string{}, Gaps: map[string]files.Gap{},
	}}
	needed := needsOf(ctx, c)
	c.NoteUndiscovered()
	for _, version := range c.Undiscovered() {
		s.header.FailedAPIs[version.String()] = kube.DownAPI(version).Reason
	}
	var (
		mu    sync.Mutex
		lists errgroup.Group
		done  int
	)
	lists.SetLimit(parallelLists)
	kinds := c.Kinds()
	for _, kind := range kinds {
		lists.Go(func() error {
			items, gap := s.read(ctx, c, kind, namespace)
			mu.Lock()
			defer mu.Unlock()
			s.items = append(s.items, items...)
			if gap != nil {
				s.header.Gaps[kind.Resource()] = *gap
			}
			done++
			if c.Progress != nil {
				c.Progress(done, len(kinds))
			}
			return nil
		})
	}
	_ = lists.Wait()
	slices.SortFunc(s.items, func(a, b item) int { return a.ref.Compare(b.ref) })
	t := newTrimmer(needed, s.census, c.Served())
	err := s.trim(t)
	s.header.Objects, s.header.Fields, s.header.Withheld = len(s.items), needed.listed(c.Served()), t.withheld
	return s, cmp.Or(ctx.Err(), err)
}

// trim cuts the objects down only now, when it is known what exists and what is secret. Events come last, as the trimmer needs.
func (s *Snapshot) trim(t *trimmer) error {
	for _, events := range []bool{false, true} {
		for i, item := range s.items {
			if isEvent := item.ref.GroupKind() == eventKind; isEvent != events {
				continue
			}
			o := &unstructured.Unstructured{}
			err := utiljson.Unmarshal(item.encoded, &o.Object)
			if err != nil {
				return err
			}
			if s.items[i].encoded, err = json.Marshal(t.trim(o)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Objects counts what the snapshot holds.
func (s *Snapshot) Objects() int { return len(s.items) }

// read returns a kind's objects, and a gap unless these are all.
func (s *Snapshot) read(ctx context.Context, c *kube.Reader, kind kube.Kind, namespace string) ([]item, *files.Gap) {
	var options metav1.ListOptions
	if kind.GroupKind == eventKind {
		// No answer quotes any other event.
		options.FieldSelector = "type=" + corev1.EventTypeWarning
	}
	var gap *files.Gap
	listed, err := kube.SelectJSON[json.RawMessage](ctx, c, kind, namespace, options)
	switch {
	case c.Withdrawn(ctx, kind, err):
	case err != nil:
		c.Note(kind.Resource(), err)
		gap = &files.Gap{Reason: withoutURLs(kube.NewBlindSpot(kind.Resource(), err).Reason)}
	case namespace != "" && kind.Namespaced:
		gap = &files.Gap{Reason: "the snapshot has one namespace", Except: namespace}
	}
	// A tenant may often read their own Namespace, but not list them all.
	if err != nil && kind.GroupKind == object.KindNamespace && namespace != "" {
		if own, err := kube.Whole[json.RawMessage](ctx, c, kube.RefTo(object.NamespaceRef(namespace))); err == nil {
			listed = append(listed, *own)
		}
	}
	items := make([]item, len(listed))
	for i, raw := range listed {
		if items[i], err = s.count(kind, raw); err != nil {
			c.Note(kind.Resource(), err)
			return nil, &files.Gap{Reason: "an object can't be decoded"}
		}
		listed[i] = nil
	}
	return items, gap
}

// count enters an object in the census.
func (s *Snapshot) count(kind kube.Kind, raw json.RawMessage) (item, error) {
	o := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(raw, &o.Object); err != nil {
		return item{}, err
	}
	if o.GetKind() == "" {
		o.SetGroupVersionKind(kind.WithVersion(kind.Versions[0]))
	}
	s.census.add(o, takeSecrets(o))
	encoded, err := o.MarshalJSON()
	return item{kube.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}, encoded}, err
}

// YAML writes the snapshot as a stream of documents.
func (s *Snapshot) YAML(out io.Writer) error {
	return s.each(func(document json.RawMessage) error {
		_, err := io.WriteString(out, "---\n")
		return cmp.Or(err, display.YAML(out, document))
	})
}

// JSON writes one object on each line, which is several times quicker to read than YAML.
func (s *Snapshot) JSON(out io.Writer) error {
	return s.each(func(document json.RawMessage) error {
		_, err := fmt.Fprintf(out, "%s\n", safetext.JSON(document))
		return err
	})
}

func (s *Snapshot) each(write func(json.RawMessage) error) error {
	header, err := json.Marshal(s.header)
	if err != nil {
		return err
	}
	if err := write(header); err != nil {
		return err
	}
	for _, item := range s.items {
		if err := write(item.encoded); err != nil {
			return err
		}
	}
	return nil
}
