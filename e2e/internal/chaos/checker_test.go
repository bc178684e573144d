package chaos

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// story writes the changes that a watch would deliver.
type story struct {
	*history
	changes  []change
	objects  map[ref]*metav1.ObjectMeta
	reported map[ref]bool
	now      time.Time
}

func (s *story) record(r ref, gone bool, edit func(*metav1.ObjectMeta)) {
	meta := s.objects[r].DeepCopy()
	edit(meta)
	s.objects[r], s.now = meta, s.now.Add(time.Millisecond)
	s.changes = append(s.changes, change{ObjectMeta: meta, ref: r, gone: gone, revision: int64(len(s.changes) + 1), at: s.now})
}

// create makes an object that is bound to those of its owners that have existed.
func (s *story) create(r ref, owners ...ref) {
	s.objects[r] = &metav1.ObjectMeta{
		Namespace: r.Namespace, Name: r.Name, UID: types.UID(strconv.Itoa(len(s.changes))),
		Annotations: r.object(owners...).GetAnnotations(), Labels: map[string]string{}, Finalizers: []string{v1alpha1.FinalizerCascade},
	}
	s.record(r, false, func(meta *metav1.ObjectMeta) {
		for _, owner := range owners {
			if known := s.objects[owner]; known != nil {
				meta.Labels[v1alpha1.LabelOwnerPrefix+string(known.UID)] = "true"
			}
		}
	})
}

func (s *story) ask(r ref, finalizers ...string) {
	s.deleted[s.objects[r].UID] = s.now
	s.record(r, false, func(meta *metav1.ObjectMeta) {
		meta.DeletionTimestamp, meta.Finalizers = &metav1.Time{Time: s.now}, append(meta.Finalizers, finalizers...)
	})
}

func (s *story) force(r ref) {
	s.ask(r)
	s.forced[s.objects[r].UID] = true
	s.remove(r)
}

func (s *story) keep(r ref) {
	s.record(r, false, func(meta *metav1.ObjectMeta) { annotate(meta, v1alpha1.AnnotationKeep, "true") })
}

func (s *story) remove(refs ...ref) {
	for _, r := range refs {
		s.record(r, true, func(*metav1.ObjectMeta) {})
	}
}

func (s *story) wait() { s.now = s.now.Add(2 * raceWindow) }

func TestTheCheckerTellsRightFromWrong(t *testing.T) {
	owner, other, child, second := ref{"Widget", "n", "owner"}, ref{"Gadget", "", "other"}, ref{"Secret", "n", "child"}, ref{"Secret", "m", "second"}
	ns, role, dependent := second.home(), ref{"Role", "m", heldRole}, ref{"Database", "m", "orders"}
	definition, group, vault := ref{"CustomResourceDefinition", "", "widgets.example.com"}, ref{"Team", "", "blue"}, ref{"ConfigMap", "n", "vault"}
	// Each story begins with the owner and its child.
	for name, test := range map[string]struct {
		play        func(*story)
		list, found string
	}{
		"a cascade":         {play: func(s *story) { s.ask(owner); s.remove(child, owner) }},
		"a user's deletion": {play: func(s *story) { s.ask(child); s.remove(child) }},
		"a prune": {play: func(s *story) {
			s.record(owner, false, func(meta *metav1.ObjectMeta) { meta.Labels[labelRetired] = "true" })
			s.remove(child)
		}},
		"a reported orphan":    {play: func(s *story) { s.force(owner); s.reported[child] = true }},
		"a race with a return": {play: func(s *story) { s.force(owner); s.create(owner); s.remove(child) }},
		"a living owner":       {func(s *story) { s.remove(child) }, "Wrongful", "still wants"},
		"a finalizing owner":   {func(s *story) { s.ask(owner, slowFinalizer); s.remove(child, owner) }, "Wrongful", "still wants"},
		"a returned owner":     {func(s *story) { s.force(owner); s.create(owner); s.wait(); s.remove(child) }, "Wrongful", "still wants"},
		"a successor's child": {func(s *story) {
			s.force(owner)
			s.remove(child)
			s.create(owner)
			s.create(second, owner)
			s.remove(second)
		}, "Wrongful", "still wants"},
		"a second owner": {func(s *story) {
			s.create(other)
			s.create(second, owner, other)
			s.ask(owner)
			s.remove(child, second, owner)
		}, "Wrongful", "still wants"},
		"a pending claim":     {func(s *story) { s.create(second, other); s.remove(second) }, "Wrongful", "never existed"},
		"a late child":        {func(s *story) { s.force(owner); s.remove(child); s.wait(); s.create(second, owner); s.remove(second) }, "Wrongful", "long before"},
		"a kept child":        {func(s *story) { s.keep(child); s.ask(owner); s.remove(child, owner) }, "Wrongful", "kept"},
		"a copy":              {func(s *story) { s.copies[child] = true; s.ask(owner); s.remove(child, owner) }, "Wrongful", "copy"},
		"an orphaning delete": {func(s *story) { s.orphaning[s.objects[owner].UID] = true; s.ask(owner); s.remove(child, owner) }, "Wrongful", "orphan"},
		"an unmarked object":  {func(s *story) { s.create(second); s.remove(second) }, "Wrongful", "no mark"},
		"a namespace's content": {func(s *story) {
			s.create(ns, owner)
			s.create(second)
			s.keep(second)
			s.ask(owner)
			s.remove(child, ns, owner)
		}, "Wrongful", "is kept"},
		"a broken hold": {func(s *story) {
			s.create(ns)
			s.create(role)
			s.create(dependent)
			s.ask(ns)
			s.remove(role, dependent, ns)
		}, "Wrongful", "needed"},
		"a patcher's victim": {func(s *story) { s.untouchable[child] = true; s.ask(owner); s.remove(child, owner) }, "Wrongful", "may not delete"},
		"a CRD's removal": {func(s *story) {
			s.create(definition)
			s.ask(definition)
			s.forced[s.objects[owner].UID] = true
			s.remove(owner, child, definition)
		}, "Wrongful", "with its CRD"},
		"a delay that is kept":             {play: func(s *story) { s.create(group); s.create(second, group); s.force(group); s.wait(); s.remove(second) }},
		"a delay that is cut":              {func(s *story) { s.create(group); s.create(second, group); s.force(group); s.remove(second) }, "Wrongful", "delay"},
		"a grace that is over":             {play: func(s *story) { s.create(second, group); s.wait(); s.wait(); s.remove(second) }},
		"a grace that is cut":              {func(s *story) { s.create(second, group); s.remove(second) }, "Wrongful", "never existed"},
		"an uninstall that left something": {func(s *story) { s.create(vault); s.releases[vault] = helmUninstalled }, "Stuck", "uninstalled"},
		"a reinstalled release":            {func(s *story) { s.create(vault); s.releases[vault] = helmInstalled }, "Wrongful", "is installed"},
		"a protected object": {func(s *story) {
			s.create(vault)
			s.record(vault, false, func(meta *metav1.ObjectMeta) { meta.Labels[labelVault] = "true" })
			s.create(dependentOf(vault))
			s.force(vault)
		}, "Wrongful", "still needed"},
		"a stuck namespace": {func(s *story) { s.create(ns); s.ask(ns) }, "Stuck", "Namespace/m"},
		"a silent orphan":   {func(s *story) { s.force(owner) }, "Unreported", "Secret/n/child"},
		"a hasty release":   {func(s *story) { s.ask(owner); s.remove(owner, child) }, "Abandoned", "Secret/n/child"},
		"a missed child":    {func(s *story) { s.create(second, other); s.create(other) }, "Unstamped", "Secret/m/second"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{history: newHistory(), objects: map[ref]*metav1.ObjectMeta{}, reported: map[ref]bool{}, now: time.Now()}
			s.create(owner)
			s.create(child, owner)
			test.play(s)
			g, verdict := NewWithT(t), judge(s.history, s.changes, s.reported)
			for _, list := range []string{"Wrongful", "Stuck", "Unreported", "Abandoned", "Unstamped"} {
				expected := BeEmpty()
				if list == test.list {
					expected = ConsistOf(ContainSubstring(test.found))
				}
				g.Expect(verdict).To(HaveField(list, expected))
			}
		})
	}
}
