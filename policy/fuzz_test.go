package policy_test

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

func FuzzMark(f *testing.F) {
	for _, seed := range []string{"Widget/a", "widgets.example.com/shop/a, Widget/b", "cm/depot/x\nns/y", "Widget//", "Widget/\xff", "a", "Widget/<é>"} {
		f.Add(seed)
	}
	w := newWorld("owner: {namespaceSelector: {}}", "owner: {from: {name: {annotation: parent}}}")
	w.add(widget, "a")
	w.terminate(w.add(widget, "going"))
	f.Fuzz(func(t *testing.T, text string) {
		for _, mark := range w.set.Ownership.Marks(draft(secret, "child", marked(text))) {
			if again := w.set.Ownership.Marks(draft(secret, "child", marked(mark.String()))); !slices.Equal(again, []object.Mark{mark}) {
				t.Fatalf("%q reads back as %v", mark, again)
			}
		}
		for _, key := range []string{markKey, "parent"} {
			child, _ := w.set.Ownership.Admit(nil, draft(secret, "child", annotated(key, text)), w)
			if _, err := ownership.ReadBinding(child); err != nil {
				t.Fatal(err)
			}
			d, err := w.set.Ownership.Decide(child, w, ownership.Circumstances{Now: w.now})
			if err != nil || !strings.Contains(text, "going") && (d.Changed || d.Action != ownership.Stay) {
				t.Fatalf("action %d, error %v:\n%s\n%s", d.Action, err, metadata(child), metadata(d.Want))
			}
			if d.Action != ownership.Stay && len(d.Problems) > 0 {
				t.Fatalf("deleted in spite of %q", d.Problems)
			}
		}
	})
}

func FuzzBinding(f *testing.F) {
	fixtures, _ := filepath.Glob("testdata/bindings/*.json")
	for _, name := range fixtures {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	for _, seed := range []string{"", "null", `{"v":2,"claims":7}`, `{"v":1,"for":{"kind":"Secret"},"claims":[{}]}`} {
		f.Add(seed)
	}
	w := newWorld("orphanGrace: 1s")
	w.terminate(w.add(widget, "going"))
	w.add(widget, "a")
	f.Fuzz(func(t *testing.T, text string) {
		child := draft(secret, "child", marked("Widget/going"), annotated(bindingKey, text))
		binding, unreadable := ownership.ReadBinding(child)
		when := ownership.Circumstances{Now: w.now.AddDate(1, 0, 0), Asked: len(text)%2 == 0}
		for _, claim := range binding.Claims {
			when.Prune = append(when.Prune, claim.UID)
		}
		d, _ := w.set.Ownership.Decide(child, w, when)
		if unreadable != nil && (d.Action != ownership.Stay || d.Changed || d.StateUnder("p0") != ownership.Unreadable) {
			t.Fatalf("a binding that can't be read gave %+v", d)
		}
		child = edited(child, marked("Widget/a"))
		if d, _ = w.set.Ownership.Decide(child, w, when); d.Action != ownership.Stay {
			t.Fatalf("the child of a living owner is deleted: %s", d.Reason)
		}
		if _, err := ownership.ReadBinding(d.Want); unreadable == nil && err != nil {
			t.Fatalf("Belay can't read what it wrote: %v", err)
		}
	})
}

func FuzzFinalizerGlob(f *testing.F) {
	for _, seed := range [][2]string{{"*", "example.com/a"}, {"example.com/?", "exampleXcom/a"}, {"*a*b", "a/b/ab"}, {"[a", "a"}, {`\*`, "*"}, {"", ""}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, glob, finalizer string) {
		p := v1alpha1.TeardownPolicy{Spec: v1alpha1.TeardownPolicySpec{WaitFor: v1alpha1.WaitFor{Finalizers: []string{glob}}}}
		if len(teardown.Compile(&p).Errors) > 0 || strings.ContainsFunc(finalizer, func(r rune) bool { return r > '~' }) {
			return
		}
		// The prefix keeps the name from being one of those that are never awaited.
		p.Spec.WaitFor.Finalizers[0], finalizer = "x"+glob[:min(len(glob), 300)], "x"+finalizer
		// The reference is path.Match, whose wildcards stop at a slash.
		unslash := strings.NewReplacer("/", "\x7f").Replace
		want, err := path.Match(unslash(p.Spec.WaitFor.Finalizers[0]), unslash(finalizer))
		if err != nil {
			t.Fatal(err)
		}
		td := policy.Compile(policy.Input{Teardown: []v1alpha1.TeardownPolicy{p}}).Teardown.ForNamespace(edited(shop, func(o *object.Object) { o.Deleted = epoch }))
		if v := td.Judge(teardown.Survey{Objects: []*object.Object{draft(widget, "w", finalized(finalizer))}}, epoch); v.Release == want {
			t.Fatalf("%q matches %q: %t, want %t", glob, finalizer, !v.Release, want)
		}
	})
}
