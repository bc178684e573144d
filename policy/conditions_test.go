package policy_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/cel-go/cel"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"pgregory.net/rapid"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/matchconditions"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// The API server's own compiler, with the libraries that an old cluster has.
var conditionCompiler = sync.OnceValue(func() admissioncel.Compiler {
	return admissioncel.NewCompiler(environment.MustBaseEnvSet(version.MajorMinor(1, 30)))
})

type conditionText string

func (c conditionText) GetExpression() string  { return string(c) }
func (conditionText) ReturnTypes() []*cel.Type { return []*cel.Type{cel.BoolType} }

// condition is a compiled matchCondition.
type condition struct {
	program   cel.Program
	mayDelete bool
}

func compileCondition(t *testing.T, text string) condition {
	t.Helper()
	result := conditionCompiler().CompileCELExpression(conditionText(text), admissioncel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions)
	if result.Error != nil {
		t.Fatalf("%.600s", result.Error)
	}
	return condition{program: result.Program}
}

// matches evaluates the condition for a write, within the API server's limit on cost. An error is a failure.
func (c condition) matches(t rapid.TB, old, o *object.Object) bool {
	t.Helper()
	request := object.Content{
		"kind":     object.Content{"group": o.Kind.Group, "kind": o.Kind.Kind},
		"resource": object.Content{"group": o.Kind.Group, "resource": "things"},
	}
	if o.Namespace != "" {
		request["namespace"] = o.Namespace
	}
	decide := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if c.mayDelete && a.GetVerb() == "delete" && a.GetName() == o.Name && a.GetNamespace() == o.Namespace && a.GetResource() == "things" {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
	variables := object.Content{"object": wire(t, o), "oldObject": nil, "request": request, "authorizer": library.NewAuthorizerVal(&user.DefaultInfo{Name: "tenant"}, decide)}
	if old != nil {
		variables["oldObject"] = wire(t, old)
	}
	value, _, err := c.program.Eval(variables)
	if err != nil {
		t.Fatalf("the condition raised an error: %v", err)
	}
	return value.Value() == true
}

// wire gives an object as the API server shows it to CEL, which is without its empty fields.
func wire(t rapid.TB, o *object.Object) object.Content {
	meta := metav1.ObjectMeta{
		Name: o.Name, GenerateName: o.GenerateName, Namespace: o.Namespace, UID: o.UID,
		Labels: o.Labels, Annotations: o.Annotations, Finalizers: o.Finalizers, OwnerReferences: o.OwnerReferences,
	}
	if o.Terminating() {
		meta.DeletionTimestamp = &metav1.Time{Time: o.Deleted}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.PartialObjectMetadata{ObjectMeta: meta})
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestConditionsLetUnrelatedWritesBy(t *testing.T) {
	t.Parallel()
	w := newWorld("", "children: {kinds: [{kind: ConfigMap}], selector: {matchLabels: {app: x}}}, owner: {from: {name: {label: parent}}}",
		"mode: Audit, children: {kinds: [{kind: Pod}]}")
	stamp, guard := compileCondition(t, matchconditions.Stamp(w.set.Ownership.Enforced())), compileCondition(t, matchconditions.Guard(w.set.Ownership.Guarded()))
	owner := w.add(widget, "a")
	plain, bound := w.add(secret, "plain"), w.create(secret, "bound", marked("Widget/a"))
	selected := w.create(configMap, "selected", labelled("app", "x"), labelled("parent", "a"))
	unselected := w.add(configMap, "unselected", labelled("parent", "a"))
	stored := func(from, to string) *object.Object {
		return edited(bound, annotated(bindingKey, strings.Replace(bound.Annotations[bindingKey], from, to, 1)))
	}
	for name, c := range map[string]struct {
		old          *object.Object
		edit         edit
		stamp, guard bool
	}{
		"data of a plain object":       {plain, func(*object.Object) {}, false, false},
		"data of a child":              {bound, func(*object.Object) {}, false, false},
		"another label":                {bound, labelled("colour", "red"), false, false},
		"another annotation":           {bound, annotated("belay.dev/ownership", "x"), false, false},
		"another finalizer":            {bound, finalized(v1alpha1.FinalizerChild, "example.com/x"), false, false},
		"references that aren't marks": {bound, referring(owner), false, false},
		"keep on a plain object":       {plain, annotated(keepKey, "true"), false, false},
		"a mark that isn't selected":   {unselected, labelled("parent", "b"), false, false},
		"a mark in Audit mode":         {w.add(pod, "p"), marked("Widget/a"), false, false},
		"a mark on another kind":       {owner, marked("Widget/b"), false, false},
		"a new mark":                   {plain, marked("Widget/a"), true, true},
		"a new mark with a suffix":     {plain, annotated(markKey+".team", "Widget/a"), true, true},
		"a changed mark":               {selected, labelled("parent", "b"), true, true},
		"a removed mark":               {bound, without(markKey), true, true},
		"becoming selected":            {unselected, labelled("app", "x"), true, true},
		"keep on a child":              {bound, annotated(keepKey, "true"), false, true},
		"a forged label":               {plain, labelled(v1alpha1.LabelOwnerPrefix+"1", "true"), true, false},
		"a copied cascade finalizer":   {bound, finalized(v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade), true, false},
		"a whole replacement":          {bound, replaced, true, false},
		"a forged binding":             {bound, annotated(bindingKey, "{}"), true, true},
		"dropping a kept claim":        {stored(`"bound"}]`, `"kept"}]`), replaced, true, true},
		"dropping a newer binding":     {stored(`"v":1`, `"v":2`), replaced, true, true},
		"dropping another's binding":   {stored(`"shop"`, `"depot"`), replaced, true, true},
		"a terminating child":          {edited(bound, func(o *object.Object) { o.Deleted = epoch }), replaced, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, after := NewWithT(t), edited(c.old, c.edit)
			g.Expect(stamp.matches(t, c.old, after)).To(Equal(c.stamp), "stamp")
			g.Expect(guard.matches(t, c.old, after)).To(Equal(c.guard), "guard")
			g.Expect(condition{guard.program, true}.matches(t, c.old, after)).To(BeFalse(), "guard, for someone who may delete")
		})
	}
	g := NewWithT(t)
	g.Expect(stamp.matches(t, nil, draft(secret, "new"))).To(BeFalse())
	g.Expect(stamp.matches(t, nil, draft(secret, "", marked("Widget/a")))).To(BeTrue())
}

func TestConditionsCatchEveryWriteThatMatters(t *testing.T) {
	t.Parallel()
	for _, specs := range [][]string{
		{"children: {kinds: [{kind: Secret}, {kind: Namespace}], namespaceSelector: {matchLabels: {tier: prod}}}, owner: {namespaceSelector: {}}"},
		{"owner: {namespaceSelector: {}, from: {ownerReferences: true}}", "owner: {from: {uid: {label: uid}}}, children: {selector: {matchExpressions: [{key: app, operator: NotIn, values: [x]}]}}"},
		{`owner: {from: {name: {field: name, pattern: '^(\w)-tls$'}}}`, "owner: {from: {name: {value: a}}}, children: {selector: {matchLabels: {app: x}}}"},
		{"owner: {from: {name: {annotation: parent}, namespace: {label: home}}}, keepIf: related == null, related: {kind: ConfigMap, name: {label: app}}"},
	} {
		w := newWorld(specs...)
		stamp, guard := compileCondition(t, matchconditions.Stamp(w.set.Ownership.Enforced())), compileCondition(t, matchconditions.Guard(w.set.Ownership.Guarded()))
		a, far := w.add(widget, "a"), w.add(widget, "depot/far")
		original := w.create(secret, "original", marked("Widget/a"), annotated("parent", "shop/a"), labelled("app", "x"))
		edits := rapid.SliceOfN(rapid.SampledFrom([]edit{
			marked("Widget/shop/a"), marked("Widget/shop/b"), marked("?"), without(markKey), annotated(markKey+".x", "Widget/depot/far"),
			referring(a), referring(far), referring(), labelled("uid", string(a.UID)), without("uid"), labelled("app", "x"), labelled("app", "z"), without("app"),
			annotated("parent", "a"), without("parent"), labelled("home", "shop"), without("home"), labelled("tier", "prod"), without("tier"),
			annotated(keepKey, "true"), without(keepKey), annotated(v1alpha1.AnnotationHelmPolicy, "keep"), labelled("colour", "red"),
			replaced, without(bindingKey), without(v1alpha1.LabelManaged), labelled(v1alpha1.LabelOwnerPrefix+"1", "true"), finalized(), finalized(v1alpha1.FinalizerChild),
			annotated(bindingKey, original.Annotations[bindingKey]), annotated(bindingKey, "{"),
		}), 0, 4)
		rapid.Check(t, func(t *rapid.T) {
			kind := rapid.SampledFrom(w.set.Ownership.ChildKinds()).Draw(t, "kind")
			created := draft(kind, rapid.SampledFrom([]string{"a-tls", "other"}).Draw(t, "name"), edits.Draw(t, "create")...)
			old, _ := w.set.Ownership.Admit(nil, created, w)
			if metadata(old) != metadata(created) && !stamp.matches(t, nil, created) {
				t.Fatalf("not stamped on create: %s", metadata(created))
			}
			after := edited(old, edits.Draw(t, "update")...)
			admitted, _ := w.set.Ownership.Admit(old, after, w)
			if called := stamp.matches(t, old, after); !called && metadata(admitted) != metadata(after) {
				t.Fatalf("not stamped on update:\n%s\n%s", metadata(old), metadata(after))
			}
			for _, written := range []*object.Object{after, admitted} {
				if called, refusal := guard.matches(t, old, written), w.set.Ownership.Guard(old, written, w); !called && refusal != "" {
					t.Fatalf("%s is not guarded:\n%s\n%s", refusal, metadata(old), metadata(written))
				}
			}
		})
	}
}

func TestConditionsStayWithinTheAPIServersLimits(t *testing.T) {
	t.Parallel()
	crowded := func(labels, annotations, references int) *object.Object {
		o := draft(secret, strings.Repeat("n", 253))
		for i := range labels {
			o.Labels[fmt.Sprint(strings.Repeat("l", 60), i)] = "x"
		}
		for i := range annotations {
			o.Annotations[fmt.Sprint(strings.Repeat("a", 250), i)] = strings.Repeat("x", 200)
		}
		for i := range references {
			o.OwnerReferences = append(o.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Other", Name: "x", UID: types.UID(fmt.Sprint(i))})
		}
		return o
	}
	objects := []*object.Object{crowded(0, 0, 0), crowded(499, 0, 0), crowded(0, 499, 0), crowded(0, 0, 499), crowded(0, 5000, 0)}
	long := strings.Repeat(strings.Repeat("k", 60)+".", 4) + "io/"
	for name, spec := range map[string]string{
		"references": "owner: {kind: Owner#, from: {ownerReferences: true}}",
		"kinds":      "children: {kinds: [{kind: Secret}, {kind: Child#}]}",
		"patterns":   "owner: {from: {name: {field: name, pattern: '^(x#)" + strings.Repeat("y", 130) + "$'}}}",
		"long keys":  fmt.Sprintf("children: {selector: {matchLabels: {%[1]sa#: x, %[1]sb#: x}}}", long),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			specs := make([]string, policy.MaxPolicies)
			for i := range specs {
				specs[i] = strings.ReplaceAll(spec, "#", fmt.Sprint(i))
			}
			g, set := NewWithT(t), newWorld(specs...).set
			g.Expect(set.Ownership.Policies[0].Errors).To(BeEmpty())
			for _, text := range []string{matchconditions.Stamp(set.Ownership.Enforced()), matchconditions.Guard(set.Ownership.Guarded())} {
				c := compileCondition(t, text)
				for _, o := range objects {
					c.matches(t, o, edited(o, labelled(v1alpha1.LabelManaged, "true"), annotated(keepKey, "true")))
				}
				g.Expect(c.matches(t, objects[0], objects[0])).To(BeFalse(), "a write of data alone")
				g.Expect(c.matches(t, objects[0], objects[len(objects)-1])).To(BeTrue(), "too many keys to compare")
			}
		})
	}
}

func TestConditionsCompileWithNoValidPolicy(t *testing.T) {
	t.Parallel()
	for _, w := range []*world{newWorld(), newWorld(`owner: {from: {name: {label: "a\"b\n", pattern: "("}}}, children: {selector: {matchLabels: {"é'": "?"}}}`)} {
		for _, text := range []string{matchconditions.Stamp(w.set.Ownership.Enforced()), matchconditions.Guard(w.set.Ownership.Guarded())} {
			NewWithT(t).Expect(compileCondition(t, text).matches(t, draft(secret, "s"), draft(secret, "s"))).To(BeFalse())
		}
	}
}

func TestOrphanConditionFindsTheCollectorsUpdate(t *testing.T) {
	t.Parallel()
	g, w := NewWithT(t), newWorld("")
	c := compileCondition(t, matchconditions.Orphan())
	living := w.add(widget, "a", finalized("orphan", v1alpha1.FinalizerCascade))
	going, stripped := w.terminate(living), finalized(v1alpha1.FinalizerCascade)
	g.Expect(c.matches(t, going, edited(going, stripped))).To(BeTrue())
	g.Expect(c.matches(t, going, edited(going, stripped, annotated(v1alpha1.AnnotationOrphaning, "another-uid")))).To(BeTrue())
	g.Expect(c.matches(t, going, edited(going, stripped, annotated(v1alpha1.AnnotationOrphaning, string(going.UID))))).To(BeFalse())
	g.Expect(c.matches(t, going, edited(going, finalized()))).To(BeFalse(), "the owner goes at once")
	g.Expect(c.matches(t, going, edited(going, finalized("orphan")))).To(BeFalse())
	g.Expect(c.matches(t, living, edited(living, stripped))).To(BeFalse())
	g.Expect(c.matches(t, draft(widget, "bare"), draft(widget, "bare"))).To(BeFalse())
}
