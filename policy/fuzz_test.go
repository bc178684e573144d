package policy_test

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay.dev/belay/policy"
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
		for _, mark := range w.set.Marks(draft(secret, "child", marked(text))) {
			if again := w.set.Marks(draft(secret, "child", marked(mark.String()))); !slices.Equal(again, []policy.Mark{mark}) {
				t.Fatalf("%q reads back as %v", mark, again)
			}
		}
		for _, key := range []string{markKey, "parent"} {
			child, _ := w.set.Admit(nil, draft(secret, "child", annotated(key, text)), w)
			if _, err := policy.ReadBinding(child); err != nil {
				t.Fatal(err)
			}
			d, err := w.set.Decide(child, w, policy.Circumstances{Now: w.now})
			if err != nil || !strings.Contains(text, "going") && (d.Changed || d.Action != policy.Stay) {
				t.Fatalf("action %d, error %v:\n%s\n%s", d.Action, err, metadata(child), metadata(d.Want))
			}
			if d.Action != policy.Stay && len(d.Problems) > 0 {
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
		binding, unreadable := policy.ReadBinding(child)
		when := policy.Circumstances{Now: w.now.AddDate(1, 0, 0), Asked: len(text)%2 == 0}
		for _, claim := range binding.Claims {
			when.Prune = append(when.Prune, claim.UID)
		}
		d, _ := w.set.Decide(child, w, when)
		if unreadable != nil && (d.Action != policy.Stay || d.Changed || d.Standing("p0") != policy.Unreadable) {
			t.Fatalf("a binding that can't be read gave %+v", d)
		}
		child = edited(child, marked("Widget/a"))
		if d, _ = w.set.Decide(child, w, when); d.Action != policy.Stay {
			t.Fatalf("the child of a living owner is deleted: %s", d.Reason)
		}
		if _, err := policy.ReadBinding(d.Want); unreadable == nil && err != nil {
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
		if len(policy.ValidateTeardown(&p)) > 0 || strings.ContainsFunc(finalizer, func(r rune) bool { return r > '~' }) {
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
		td := policy.Compile(policy.Input{Teardown: []v1alpha1.TeardownPolicy{p}}).Teardown(edited(shop, func(o *policy.Object) { o.Deleted = epoch }))
		if v := td.Judge(policy.Survey{Objects: []*policy.Object{draft(widget, "w", finalized(finalizer))}}, epoch); v.Release == want {
			t.Fatalf("%q matches %q: %t, want %t", glob, finalizer, !v.Release, want)
		}
	})
}
