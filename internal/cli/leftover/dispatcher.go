package leftover

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const operatorLibType = "operator-sdk/primary-resource-type"

// dispatcher is a ready-made file, compiled. Asking it, in place of reading the
// marks here, also honours each opt-out that its policies know.
type dispatcher struct {
	file readymade.File
	set  *policy.Set
}

// ofDispatcher finds an object that a ready-made policy would have deleted with its source.
func (f *Finder) ofDispatcher(ctx context.Context, o *kube.Object) *Leftover {
	child := o.Object
	if child.Stamped() {
		// The binding is about the cluster's own policies, not these.
		child.Annotations = maps.Clone(child.Annotations)
		delete(child.Annotations, v1alpha1.AnnotationBindings)
	}
	for _, dispatchers := range [][]dispatcher{f.readyMade(), f.operatorLib(o.Annotations[operatorLibType])} {
		for _, d := range dispatchers {
			if l := f.ask(ctx, d, o, &child); l != nil {
				return l
			}
		}
	}
	return nil
}

func (f *Finder) ask(ctx context.Context, d dispatcher, o *kube.Object, child *object.Object) *Leftover {
	marks := d.set.Ownership.Marks(child)
	if len(marks) == 0 {
		return nil
	}
	// First suppose that every source has gone, which needs no read: most objects that have a
	// mark of some policy are not selected by it.
	now := time.Now()
	cluster := &sourcesGone{Finder: f, ctx: ctx, marks: marks}
	if decision, _ := d.set.Ownership.Decide(child, cluster, ownership.Circumstances{Now: now}); len(decision.Claims) == 0 {
		return nil
	}
	for _, mark := range marks {
		if !f.markGone(ctx, o, mark) {
			return nil
		}
	}
	decision, err := d.set.Ownership.Decide(child, cluster, ownership.Circumstances{Now: now, Asked: true})
	if err != nil {
		f.client.Note("the source of "+o.String(), err)
	}
	if err != nil || decision.Action != ownership.Delete {
		return nil
	}
	source, name, absence := marks[0], kube.RefTo(marks[0].Ref).String(), f.absence(marks[0].Ref)
	if source.Name == "" {
		name, absence = "the "+source.String(), fmt.Sprintf("no %s has that UID", source.Kind.Kind)
	}
	return &Leftover{
		// A kind that isn't served may also be one that has yet to be installed.
		Cause: SourceGone, Confirmed: f.serves(source.Kind), Source: kube.RefTo(source.Ref), Summary: name + " has gone",
		Evidence: []string{"the marks that " + d.file.Name + " reads name it, and no opt-out applies", absence},
		Cost:     "Whatever still reads the copies fails, and without the source nothing makes them again.",
		Cure:     d.file,
	}
}

func (f *Finder) markGone(ctx context.Context, child *kube.Object, mark object.Mark) bool {
	if mark.UID == "" {
		return f.gone(ctx, mark.Ref)
	}
	return f.goneByUID(ctx, child, mark)
}

func (f *Finder) readyMade() []dispatcher {
	return f.dispatched.get("", func() (all []dispatcher) {
		for _, file := range readymade.All() {
			// The last two have rules of their own here, since their policies cover only objects that opt in.
			if file.Name != readymade.OperatorLibFile && file.Name != certificateCure && file.Name != statefulSetCure {
				all = append(all, f.compile(file)...)
			}
		}
		return all
	})
}

// operatorLib gives the policy for the owners' kind, written Kind.group.
func (f *Finder) operatorLib(written string) []dispatcher {
	if written == "" {
		return nil
	}
	return f.dispatched.get(written, func() []dispatcher {
		gk := schema.ParseGroupKind(written)
		// Both become part of a policy's text.
		if len(validation.IsDNS1035Label(strings.ToLower(gk.Kind)))+len(validation.IsDNS1123Subdomain(gk.Group)) > 0 {
			return nil
		}
		guessed, _ := meta.UnsafeGuessKindToResource(gk.WithVersion(""))
		if kind, served := f.client.Kind(gk); served {
			guessed.Resource = kind.Plural
		}
		return f.compile(readymade.OperatorLib(gk, guessed.Resource))
	})
}

// compile returns nothing for a file without an OwnershipPolicy.
func (f *Finder) compile(file readymade.File) []dispatcher {
	policies, err := file.Ownership()
	if err != nil {
		f.client.Note("the marks of "+file.Name, err)
	}
	if len(policies) == 0 {
		return nil
	}
	return []dispatcher{{file, policy.Compile(policy.Input{Ownership: policies, Kinds: f.client.Served()}).Audited()}}
}

// sourcesGone is a object.Cluster in which one child's sources are absent. All else it reads live.
type sourcesGone struct {
	*Finder
	// The methods of object.Cluster take no context.
	ctx   context.Context
	marks []object.Mark
}

func (c *sourcesGone) Read(mark object.Mark) (*object.Object, error) {
	for _, source := range c.marks {
		if source == mark {
			return nil, nil
		}
	}
	found := c.lookUp(c.ctx, mark.Ref)
	return found.object, found.err
}

func (*sourcesGone) Cached(object.Mark) *object.Object               { return nil }
func (*sourcesGone) Tombstone(object.Mark) *object.Tombstone         { return nil }
func (*sourcesGone) Inside(*object.Object) ([]*object.Object, error) { return nil, nil }

// List fails, so that a child which a search could spare is not called a leftover.
func (*sourcesGone) List(kind schema.GroupKind, _ string) ([]*object.Object, error) {
	return nil, fmt.Errorf("%s was not searched", kind)
}

func (*sourcesGone) Definition(schema.GroupKind) (*object.Object, bool, error) {
	return nil, false, nil
}

type content struct {
	whole object.Content
	err   error
}

func (c *sourcesGone) Content(o *object.Object) (object.Content, error) {
	found := c.contents.get(o.Ref, func() content {
		whole, err := kube.Whole[object.Content](c.ctx, c.client, kube.RefTo(o.Ref))
		if err != nil {
			return content{err: err}
		}
		return content{whole: *whole}
	})
	return found.whole, found.err
}
