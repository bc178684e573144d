package policy_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// rapid's generators race on their first use, so the tests that share these are not parallel.
var (
	anyOwner   = rapid.SampledFrom([]string{"a", "b", "c"})
	someOwners = rapid.SliceOfNDistinct(anyOwner, 0, 3, rapid.ID)
	childNames = []string{"x", "y", "z"}
	anyChild   = rapid.SampledFrom(childNames)
)

func naming(owners []string) edit {
	if len(owners) == 0 {
		return without(markKey)
	}
	return marked("Widget/" + strings.Join(owners, ", widget/"))
}

// run plays Belay in a world.
type run struct {
	*world
	t *rapid.T
	// beforeDelete may object to a deletion.
	beforeDelete func(child *object.Object, when ownership.Circumstances)
}

func (r *run) owner(name string) *object.Object { return r.live(draft(widget, name)) }
func (r *run) child(name string) *object.Object { return r.live(draft(secret, name)) }

// reconcile carries out one decision, and checks that neither Belay's controller nor its webhook would undo it.
func (r *run) reconcile(name string, when ownership.Circumstances) {
	child := r.child(name)
	if child == nil {
		return
	}
	when.Now = r.now
	before := metadata(child)
	d, err := r.set.Ownership.Decide(child, r.world, when)
	if metadata(child) != before {
		r.t.Fatalf("Decide changed its argument")
	}
	if d.Action == ownership.Delete {
		if r.beforeDelete != nil {
			r.beforeDelete(child, when)
		}
		r.vanish(child)
		return
	}
	if d.Changed {
		child = r.store(d.Want)
	}
	if err != nil || len(r.lagging) > 0 || len(r.failing) > 0 {
		return
	}
	if again, _ := r.decide(child); again.Changed || again.Action != ownership.Stay {
		r.t.Fatalf("no fixed point (action %d):\n%s\n%s\n%s", again.Action, before, metadata(child), metadata(again.Want))
	}
	if admitted, _ := r.set.Ownership.Admit(child, child, r.world); metadata(admitted) != metadata(child) {
		r.t.Fatalf("Admit undoes Decide:\n%s\n%s", metadata(child), metadata(admitted))
	}
	// A copy that loses its source's binding gets one of its own.
	if admitted, _ := r.set.Ownership.Admit(child, edited(child, replaced), r.world); metadata(admitted) != metadata(child) && !ownership.CarriesCopy(child) {
		r.t.Fatalf("a replacement changes the child:\n%s\n%s", metadata(child), metadata(admitted))
	}
}

func (r *run) reconcileAll() {
	for _, name := range childNames {
		r.reconcile(name, ownership.Circumstances{})
	}
}

// write creates or updates a child, through the webhook unless that is down.
func (r *run) write(old, child *object.Object, webhook bool) {
	if webhook {
		child, _ = r.set.Ownership.Admit(old, child, r.world)
		if twice, _ := r.set.Ownership.Admit(old, child, r.world); metadata(twice) != metadata(child) {
			r.t.Fatalf("stamping twice differs:\n%s\n%s", metadata(child), metadata(twice))
		}
	}
	r.store(child)
}

func (r *run) edit(name string, webhook bool, edits ...edit) {
	if old := r.child(name); old != nil {
		r.write(old, edited(old, edits...), webhook)
	} else {
		r.write(nil, draft(secret, name, edits...), webhook)
	}
}

func (r *run) recreate(from *object.Object, name string, webhook bool) {
	r.write(nil, edited(from, func(o *object.Object) { o.Name, o.UID = name, "" }), webhook)
}

const delayed = "deleteChildren: AfterOwner, delay: 30s"

// TestChildrenGoExactlyWhenTheModelSays lets Belay stumble after each event, on
// read errors and a stale cache, before it catches up.
func TestChildrenGoExactlyWhenTheModelSays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, m := &run{world: newWorld(""), t: t}, newModel()
		r.beforeDelete = func(child *object.Object, _ ownership.Circumstances) {
			if fates, ok := m.children[child.Name]; ok {
				t.Fatalf("%s is wrongly deleted: %v, %s", child.Name, fates, claims(child))
			}
		}
		var specs []string
		carriesCopy := func(name string) bool { return r.child(name) != nil && ownership.CarriesCopy(r.child(name)) }
		lag := func(name string) {
			if rapid.Bool().Draw(t, "lag") {
				r.lagging[draft(widget, name).Ref] = r.owner(name)
			}
		}
		mark := func(t *rapid.T) {
			name, owners, webhook := anyChild.Draw(t, "child"), someOwners.Draw(t, "owners"), rapid.Bool().Draw(t, "webhook")
			m.kept[name] = m.kept[name] && r.child(name) != nil
			// Only the webhook can tell a person who edits a copy's marks from a tool that follows the source.
			if carriesCopy(name) && (!webhook || !m.enforced) {
				return
			}
			r.edit(name, webhook, naming(owners))
			m.mark(name, owners)
		}
		toggle := func(t *rapid.T) {
			name := anyOwner.Draw(t, "owner")
			lag(name)
			owner := r.owner(name)
			if owner == nil {
				r.add(widget, name)
				m.living[name] = true
				m.bind()
				return
			}
			how := rapid.SampledFrom([]fate{deleted, deleted, deleted, vanished, spared}).Draw(t, "how")
			m.end(name, how)
			switch {
			case how == vanished:
				r.vanish(owner)
			case how == spared:
				r.terminate(owner, orphaning)
			case rapid.Bool().Draw(t, "finalizer"):
				r.terminate(owner)
			default:
				r.remove(owner)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"mark": mark, "mark again": mark, "owner": toggle, "owner again": toggle, "owner once more": toggle,
			"keep": func(t *rapid.T) {
				name, keep := anyChild.Draw(t, "child"), rapid.SampledFrom([]string{"true", "false", ""}).Draw(t, "keep")
				if r.child(name) != nil && m.enforced {
					r.edit(name, true, annotated(keepKey, keep), replaced)
					m.kept[name] = keep == "true"
				}
			},
			"copy or restore": func(t *rapid.T) {
				from, to := r.child(anyChild.Draw(t, "from")), anyChild.Draw(t, "to")
				switch {
				case from == nil:
				case from.Name == to:
					r.recreate(from, to, true)
					m.restore(to)
				case !strings.Contains(from.Annotations[bindingKey], `"name":"`+to+`"`):
					binding, _ := ownership.ReadBinding(from)
					var listed []string
					for _, claim := range binding.Claims {
						listed = append(listed, claim.Owner.Name)
					}
					r.recreate(from, to, rapid.Bool().Draw(t, "webhook"))
					m.copyChild(from.Name, to, listed)
				}
			},
			"replace an owner within the delay": func(t *rapid.T) {
				if owner := r.owner(anyOwner.Draw(t, "owner")); owner != nil && slices.Equal(specs, []string{delayed}) {
					r.remove(owner)
					r.reconcileAll()
					r.now = r.now.Add(29 * time.Second)
					r.reconcileAll()
					r.add(widget, owner.Name)
				}
			},
			"policies": func(t *rapid.T) {
				specs = rapid.SampledFrom([][]string{
					{""}, {"", "childFinalizer: Hold"}, {"mode: Audit", "deleteChildren: Immediately"}, {"orphanGrace: 1s"}, {"mode: Audit"}, {},
					{delayed}, {"order: First, cascadeLimit: 0"}, {"pendingGrace: 1s"},
				}).Draw(t, "specs")
				if r.policies(specs...); len(specs) == 0 {
					m.dropPolicies(carriesCopy)
				}
				m.enforced = slices.ContainsFunc(specs, func(spec string) bool { return spec != "mode: Audit" })
				m.bind()
			},
			"": func(t *rapid.T) {
				r.failing[widget] = rapid.Bool().Draw(t, "errors")
				r.reconcileAll()
				clear(r.failing)
				clear(r.lagging)
				r.reconcileAll()
				for _, o := range r.objects {
					if o.Terminating() {
						if !r.cascade(o).Done() {
							t.Fatalf("%s is stuck", o.Name)
						}
						r.remove(o)
					}
				}
				r.now = r.now.Add(time.Minute)
				r.reconcileAll()
				for _, name := range childNames {
					if _, want := m.children[name]; want != (r.child(name) != nil) {
						t.Fatalf("%s is left behind: %s", name, claims(r.child(name)))
					}
				}
			},
		})
	})
}

// Each reads marks of another form, and all cover every Widget that the child names.
var readers = []string{"", "owner: {from: {ownerReferences: true}}", "owner: {from: {uid: {label: uid}}}", "owner: {from: {name: {label: parent}}}"}

var traits = []string{
	"timeout: 1h", "orphanGrace: 1m", "deleteChildren: Immediately", "deleteChildren: AfterOwner", "childFinalizer: Hold", "mode: Audit",
	delayed, "order: First", "pendingGrace: 1m", "cascadeLimit: 0",
	`keepWhile: "owner.metadata.labels.wants == 'yes'"`, `keepWhile: "owner.metadata.labels.wants == 'yes'", deleteChildren: Immediately`,
}

// TestNothingWantedIsDeleted lets Belay fall behind at will. The end is then
// open, but the truth at the moment of each deletion must justify it.
func TestNothingWantedIsDeleted(t *testing.T) {
	// Compiling CEL is what takes time here.
	compiled := map[string]*policy.Set{}
	rapid.Check(t, func(t *rapid.T) {
		r := &run{world: newWorld(), t: t}
		var specs []string
		choosePolicies := func(t *rapid.T) {
			specs = nil
			for _, reader := range rapid.SliceOfN(rapid.SampledFrom(readers), 1, 3).Draw(t, "readers") {
				specs = append(specs, rapid.SampledFrom(traits).Draw(t, "trait")+", "+reader)
			}
			if key := strings.Join(specs, "\n"); compiled[key] == nil {
				r.policies(specs...)
				compiled[key] = r.set
			} else {
				r.set = compiled[key]
			}
		}
		choosePolicies(t)
		r.beforeDelete = func(child *object.Object, when ownership.Circumstances) {
			if why := objection(r, specs, child, when); why != "" {
				t.Fatalf("%s is deleted, but %s: %s", child.Name, why, metadata(child))
			}
		}
		changeOwner := func(t *rapid.T) {
			name := anyOwner.Draw(t, "owner")
			ref, owner := draft(widget, name).Ref, r.owner(name)
			if _, lags := r.lagging[ref]; !lags && rapid.IntRange(0, 3).Draw(t, "lag") == 3 {
				r.lagging[ref] = owner
			}
			switch event := rapid.IntRange(0, 7).Draw(t, "event"); {
			case owner == nil:
				r.add(widget, name, labelled("wants", "yes"))
			case event == 0 || event < 3 && owner.Terminating():
				r.remove(owner)
			case event == 1:
				r.terminate(owner)
			case event == 2:
				r.terminate(owner, finalized("example.com/x"))
			case event == 3:
				r.terminate(owner, orphaning)
			case event == 4:
				r.vanish(owner)
			default:
				r.change(owner, finalized(), []edit{labelled("wants", "no"), labelled("wants", "yes"), without("wants")}[event-5])
			}
		}
		changeChild := func(t *rapid.T) {
			names := someOwners.Draw(t, "owners")
			var owners []*object.Object
			for _, name := range names {
				if owner := r.owner(name); owner != nil {
					owners = append(owners, owner)
				}
			}
			edits := []edit{naming(names), referring(owners...), without("uid"), without("parent"), without(markKey + ".x"), without(keepKey)}
			if len(owners) > 0 {
				edits[2], edits[3] = labelled("uid", string(owners[0].UID)), labelled("parent", owners[0].Name)
			}
			if len(names) == 3 {
				edits[4], edits[5] = annotated(markKey+".x", "?"), annotated(keepKey, "true")
			}
			r.edit(anyChild.Draw(t, "child"), rapid.Bool().Draw(t, "webhook"), rapid.SliceOfN(rapid.SampledFrom(edits), 1, 4).Draw(t, "edits")...)
		}
		reconcile := func(t *rapid.T) {
			when := ownership.Circumstances{Asked: rapid.IntRange(0, 9).Draw(t, "asked") == 9}
			if name := anyChild.Draw(t, "child"); r.child(name) != nil && rapid.Bool().Draw(t, "prune") {
				// Any claim may be offered: the grant could be stale.
				binding, _ := ownership.ReadBinding(r.child(name))
				for _, claim := range binding.Claims {
					when.Prune = append(when.Prune, claim.UID)
				}
				when.Prune = append(when.Prune, ownership.PendingOwners)
				r.reconcile(name, when)
			}
			r.reconcileAll()
		}
		for _, name := range []string{"a", "b"} {
			r.add(widget, name, labelled("wants", "yes"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"owner": changeOwner, "owner again": changeOwner, "child": changeChild, "child again": changeChild,
			"reconcile": reconcile, "reconcile again": reconcile, "policies": choosePolicies,
			"copy or restore": func(t *rapid.T) {
				if from := r.child(anyChild.Draw(t, "from")); from != nil {
					r.recreate(from, anyChild.Draw(t, "to"), rapid.Bool().Draw(t, "webhook"))
				}
			},
			"weather": func(t *rapid.T) {
				clear(r.lagging)
				clear(r.failing)
				if rapid.IntRange(0, 3).Draw(t, "errors") == 3 {
					r.failing[widget] = true
				}
				r.now = r.now.Add(time.Minute)
			},
		})
		clear(r.lagging)
		clear(r.failing)
		r.reconcileAll()
		for _, o := range r.objects {
			if o.Terminating() && len(o.Finalizers) == 0 && !r.cascade(o).Done() {
				t.Fatalf("%s is stuck", o.Name)
			}
		}
	})
}

// objection says why the truth forbids a child's deletion, reading its marks by itself.
func objection(r *run, specs []string, child *object.Object, when ownership.Circumstances) string {
	if child.Annotations[keepKey] == "true" || len(r.failing) > 0 {
		return "it is kept, or no owner can be read"
	}
	claimed := false
	for _, spec := range specs {
		var names []string
		var uids []types.UID
		switch {
		case strings.Contains(spec, "uid"):
			uids = append(uids, types.UID(child.Labels["uid"]))
		case strings.Contains(spec, "parent"):
			names = append(names, child.Labels["parent"])
		case child.Annotations[markKey+".x"] != "":
			return "a mark can't be read"
		default:
			names = strings.Split(strings.TrimPrefix(child.Annotations[markKey], "Widget/"), ", widget/")
			for _, reference := range child.OwnerReferences {
				if strings.Contains(spec, "ownerReferences") {
					uids = append(uids, reference.UID)
				}
			}
		}
		claimed = claimed || !strings.Contains(spec, "Audit") && (len(names) > 0 && names[0] != "" || len(uids) > 0 && uids[0] != "")
		for _, owner := range r.objects {
			switch named := owner.Kind == widget && (slices.Contains(names, owner.Name) || slices.Contains(uids, owner.UID)); {
			case !named || owner.Terminating():
			case !strings.Contains(spec, "keepWhile") || owner.Labels["wants"] != "no":
				return owner.Name + " lives and may want it"
			}
		}
	}
	seen := len(r.departures) > 0 ||
		slices.ContainsFunc(slices.Collect(maps.Values(r.objects)), (*object.Object).Terminating) ||
		slices.ContainsFunc(slices.Collect(maps.Values(r.lagging)), (*object.Object).Terminating)
	switch {
	case !claimed:
		return "no enforcing policy claims it"
	case !seen && !when.Asked && len(when.Prune) == 0:
		return "no owner's deletion was seen"
	}
	return ""
}

// TestOrderOfEventsDoesNotMatter ends the same owners in two orders, with Belay looking at different moments.
func TestOrderOfEventsDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := rapid.SliceOfN(someOwners, len(childNames), len(childNames)).Draw(t, "marks")
		fates := rapid.MapOf(anyOwner, rapid.SampledFrom([]fate{deleted, deleted, vanished, spared})).Draw(t, "fates")
		play := func() (end []string) {
			r := &run{world: newWorld(""), t: t}
			for _, name := range rapid.Permutation([]string{"a", "b", "c", "x", "y", "z"}).Draw(t, "creations") {
				if i := slices.Index(childNames, name); i >= 0 {
					r.edit(name, rapid.Bool().Draw(t, "webhook"), naming(marks[i]))
				} else {
					r.add(widget, name)
				}
			}
			r.reconcileAll()
			for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(fates))).Draw(t, "endings") {
				owner := r.owner(name)
				if rapid.Bool().Draw(t, "lag") {
					r.lagging[owner.Ref] = owner
				}
				switch fates[name] {
				case vanished:
					r.vanish(owner)
				case spared:
					r.remove(r.terminate(owner, orphaning))
				default:
					r.remove(owner)
				}
				for _, child := range rapid.SliceOfN(anyChild, 0, 3).Draw(t, "looks") {
					r.reconcile(child, ownership.Circumstances{})
				}
			}
			clear(r.lagging)
			r.reconcileAll()
			for _, name := range childNames {
				if child := r.child(name); child != nil {
					end = append(end, name+" "+claims(child))
				}
			}
			return end
		}
		if first, second := play(), play(); !slices.Equal(first, second) {
			t.Fatalf("%q or %q, by the order of events", first, second)
		}
	})
}
