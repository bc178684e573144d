package helm

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// A record is stored compressed, and can unpack to a thousand times its size.
const (
	maxRelease  = 16 << 20
	maxDocument = 4 << 20
	maxObjects  = 10_000
	maxHooks    = 1_000
)

// ErrUnreadable marks a record that is damaged or too large. Reading it again won't help.
var ErrUnreadable = errors.New("the record can't be read")

var errTooManyHooks = fmt.Errorf("it has more than %d hooks", maxHooks)

// Release is one revision of a release. It has names only: no values, and no object's content.
type Release struct {
	Name     Name
	Revision int
	Status   Status
	// UninstallBegan is by the clock of Helm's machine, and zero if no uninstall has begun.
	UninstallBegan time.Time
	// Objects are those of the manifest, in its order. Hooks, and the CRDs of a chart's crds folder, are not among them.
	Objects []Object
	Hooks   []Hook
}

// Hook is an object that Helm creates at an event, such as [PreDelete].
type Hook struct {
	Object
	Events []string
	// Running and Started describe its last run. A hook that failed in an uninstall stays Running.
	Running bool
	Started time.Time
}

// PreDelete is the event before the first delete of an uninstall.
const PreDelete = "pre-delete"

// Deletes lists what an uninstall deletes by name. It leaves out the kinds that are not served.
func (r *Release) Deletes(kinds object.Kinds) []object.Ref {
	var refs []object.Ref
	listed := map[object.Ref]bool{}
	for _, o := range r.Objects {
		ref, served := o.In(r.Name.Namespace, kinds)
		if served && !o.Kept && !listed[ref] {
			refs = append(refs, ref)
			listed[ref] = true
		}
	}
	return refs
}

// HooksAt lists the hooks of an event.
func (r *Release) HooksAt(event string) []Hook {
	return slices.DeleteFunc(slices.Clone(r.Hooks), func(h Hook) bool { return !slices.Contains(h.Events, event) })
}

// Deleting says whether an uninstall has come to its deletes. Helm stores the status before it runs the pre-delete hooks.
func (r *Release) Deleting() bool {
	// Under --no-hooks, a hook that failed in an earlier uninstall still reads as running.
	running := func(h Hook) bool { return h.Running && !h.Started.Before(r.UninstallBegan) }
	return r.Status == Uninstalling && !slices.ContainsFunc(r.HooksAt(PreDelete), running)
}

// Content is the part of a Secret or ConfigMap that has the release, as the API serves it in JSON.
type Content struct {
	Data struct {
		Release string `json:"release"`
	} `json:"data"`
}

// storedRelease is the part of Helm's JSON that Belay reads.
type storedRelease struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	Info      struct {
		Status  Status `json:"status"`
		Deleted string `json:"deleted"`
	} `json:"info"`
	Manifest string      `json:"manifest"`
	Hooks    storedHooks `json:"hooks"`
}

type storedHook struct {
	Manifest string   `json:"manifest"`
	Events   []string `json:"events"`
	LastRun  struct {
		StartedAt string `json:"started_at"`
		Phase     string `json:"phase"`
	} `json:"last_run"`
}

type storedHooks []storedHook

// UnmarshalJSONFrom stops at maxHooks, since three bytes of JSON make a hook of eighty.
func (hooks *storedHooks) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return decoder.SkipValue()
	}
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != ']' {
		if len(*hooks) == maxHooks {
			return errTooManyHooks
		}
		var hook storedHook
		if err := jsonv2.UnmarshalDecode(decoder, &hook); err != nil {
			return err
		}
		*hooks = append(*hooks, hook)
	}
	_, err := decoder.ReadToken()
	return err
}

// Decode reads the content of a record of that kind. Its error is an [ErrUnreadable], and quotes nothing of the record.
func Decode(kind schema.GroupKind, content Content) (*Release, error) {
	release, err := decode(kind, content)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return release, nil
}

func decode(kind schema.GroupKind, content Content) (*Release, error) {
	unpacked, err := unpack(kind, content)
	if err != nil {
		return nil, err
	}
	var stored storedRelease
	limited := &io.LimitedReader{R: unpacked, N: maxRelease}
	// The decoders' own errors may quote the record, which has the release's Secrets in it.
	switch err := jsonv2.UnmarshalRead(limited, &stored); {
	case err != nil && limited.N == 0:
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxRelease>>20)
	case errors.Is(err, errTooManyHooks):
		return nil, errTooManyHooks
	case err != nil:
		return nil, errors.New("it is not a release in Helm's format")
	case !validName(stored.Name) || !validNamespace(stored.Namespace):
		return nil, errors.New("it names no release")
	}
	release := &Release{
		Name: Name{Namespace: stored.Namespace, Name: stored.Name}, Revision: stored.Version,
		Status: stored.Info.Status, UninstallBegan: parseTime(stored.Info.Deleted),
	}
	release.Objects, err = parseManifest(stored.Manifest)
	if err != nil {
		return nil, err
	}
	// Helm deletes by name, so what has none is not among the objects of an uninstall.
	release.Objects = slices.DeleteFunc(release.Objects, func(o Object) bool { return o.Name == "" })
	for _, hook := range stored.Hooks {
		objects, err := parseManifest(hook.Manifest)
		if err != nil {
			return nil, err
		}
		if len(release.Hooks)+len(objects) > maxHooks {
			return nil, errTooManyHooks
		}
		for _, o := range objects {
			release.Hooks = append(release.Hooks, Hook{Object: o, Events: hook.Events, Running: hook.LastRun.Phase == "Running", Started: parseTime(hook.LastRun.StartedAt)})
		}
	}
	return release, nil
}

func unpack(kind schema.GroupKind, content Content) (io.Reader, error) {
	var text io.Reader = strings.NewReader(content.Data.Release)
	// Helm encodes the record once, and a Secret does so again.
	if kind == kindSecret {
		text = base64.NewDecoder(base64.StdEncoding, text)
	}
	packed := bufio.NewReader(base64.NewDecoder(base64.StdEncoding, text))
	// Helm also reads records that are not compressed. One that is too short to tell fails as JSON.
	magic, _ := packed.Peek(2)
	if !bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return packed, nil
	}
	return gzip.NewReader(packed)
}

// parseTime gives the zero time for what is none. Helm 3 stores that as an empty text.
func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text)
	return parsed
}
