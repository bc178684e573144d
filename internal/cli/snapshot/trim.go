package snapshot

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

var eventKind = schema.GroupKind{Kind: "Event"}

// trimmer cuts objects down to what the answers read. A field that it doesn't know is left out, since any may hold a credential.
type trimmer struct {
	needs  needs
	census *census
	// naming knows only the kinds, which is enough to say what a field may name.
	naming   *graph.Graph
	byKind   map[schema.GroupKind]*selection
	scrubber scrubber
	// leftOut finds, for each terminating object, the texts that its spec has lost. Its controller's complaints may quote them.
	leftOut map[types.UID]scrubber
	// standIns replace the arguments of programs, and withheld has the annotations that were left out.
	standIns map[string]string
	withheld map[string][]string
}

func newTrimmer(n needs, c *census, served object.Kinds) *trimmer {
	t := &trimmer{
		needs: n, census: c, naming: &graph.Graph{Kinds: served}, byKind: map[schema.GroupKind]*selection{}, scrubber: newScrubber(c.secrets, c.names),
		leftOut: map[types.UID]scrubber{}, standIns: map[string]string{}, withheld: map[string][]string{},
	}
	for kind := range served {
		t.byKind[kind] = selecting(n.fields[kind]...)
	}
	return t
}

// trim returns what the snapshot keeps of an object. An event must come after the object that it is about.
func (t *trimmer) trim(o *unstructured.Unstructured) object.Content {
	ref, terminating := refOf(o), o.GetDeletionTimestamp() != nil
	t.trimMetadata(o)
	t.trimCommands(o)

	own := selecting(object.ParseFieldPath("apiVersion"), object.ParseFieldPath("kind"), object.ParseFieldPath("metadata"))
	keep := selections{own}
	if ofKind := t.byKind[ref.Kind]; ofKind != nil {
		keep = append(keep, ofKind)
	}
	t.selectReferences(own, o, "spec")
	if terminating {
		t.selectReferences(own, o, "status")
		t.leftOut[o.GetUID()] = newScrubber(lostFromSpec(o.Object, keep), t.census.names)
		t.selectComplaints(own, o)
	}
	if ref.Kind == eventKind {
		t.selectMessage(own, o)
	}
	if _, isRecord := helm.RecordOf(&object.Object{Ref: ref, Labels: o.GetLabels()}); isRecord {
		own.add(object.ParseFieldPath("data.release"))
	}
	kept, _ := keep.pick(o.Object).(object.Content)
	if slices.ContainsFunc(policykind.All, func(k *policykind.Kind) bool { return k.GroupKind() == ref.Kind }) {
		// A policy must decide as it did, and a URL that was cut out of an expression would break that.
		t.scrubber.scrubbed(kept["status"])
	} else {
		t.scrubber.scrub(kept)
	}
	return kept
}

// selectReferences keeps the fields that name an object which exists. Of a terminating
// object it also keeps those that are sure to name one, since its clean-up may miss it.
func (t *trimmer) selectReferences(keep *selection, o *unstructured.Unstructured, section string) {
	from := &object.Object{Ref: refOf(o)}
	for _, field := range textsIn(o.Object, section) {
		r, ok := graph.ReferenceAt(field.keys, field.value, field.siblings)
		if !ok {
			continue
		}
		targets := t.naming.Targets(from, r)
		_, isUID := t.census.terminating[types.UID(r.Name)]
		exists := isUID || slices.ContainsFunc(targets, func(target object.Ref) bool { return t.census.exists[target] })
		mayBeMissed := section == "spec" && t.census.terminating[o.GetUID()] && r.Declared() && len(targets) > 0
		if !exists && !mayBeMissed {
			continue
		}
		keep.add(object.FieldPath{Steps: field.place})
		for _, key := range r.Beside {
			keep.add(field.beside(key))
		}
	}
}

// selectComplaints keeps the conditions and errors that an explanation quotes.
func (t *trimmer) selectComplaints(keep *selection, o *unstructured.Unstructured) {
	for _, field := range textsIn(o.Object, "status") {
		for _, key := range diagnose.QuotedAt(field.keys, field.siblings) {
			if _, isMap := field.siblings[key].(object.Content); isMap || field.siblings[key] == nil {
				continue
			}
			field.siblings[key] = t.leftOut[o.GetUID()].scrubbed(field.siblings[key])
			keep.add(field.beside(key))
		}
	}
}

// selectMessage keeps the text of an event that an explanation may quote: one about a terminating object, or Belay's of a refusal.
func (t *trimmer) selectMessage(keep *selection, event *unstructured.Unstructured) {
	about, _, _ := unstructured.NestedString(event.Object, "involvedObject", "uid")
	if t.census.terminating[types.UID(about)] || event.Object["reason"] == diagnose.ReasonDeleteRefused {
		event.Object["message"] = t.leftOut[types.UID(about)].scrubbed(event.Object["message"])
		keep.add(object.ParseFieldPath("message"))
	}
}

// lostFromSpec lists the texts of an object's spec that are not kept.
func lostFromSpec(o object.Content, keep selections) (lost []string) {
	picked, _ := keep.pick(o).(object.Content)
	kept := map[string]bool{}
	for _, field := range textsIn(picked, "spec") {
		kept[field.value] = true
	}
	for _, field := range textsIn(o, "spec") {
		// Any URL is cut down to its host, which is of use in a complaint.
		if !kept[field.value] && !url.MatchString(field.value) {
			lost = append(lost, field.value)
		}
	}
	return lost
}
