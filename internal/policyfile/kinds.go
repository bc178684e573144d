package policyfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// builtIn has Kubernetes' own kinds, each with the Go type of its stable version if it has one.
var builtIn = sync.OnceValue(func() map[schema.GroupKind]reflect.Type {
	kinds := map[schema.GroupKind]reflect.Type{
		object.KindDefinition: reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](),
		{Group: "apiregistration.k8s.io", Kind: "APIService"}: nil,
	}
	for kind, t := range scheme.Scheme.AllKnownTypes() {
		// The scheme also has lists and options, and a group that is no longer served.
		if !reflect.PointerTo(t).Implements(reflect.TypeFor[metav1.Object]()) || kind.Group == "extensions" {
			continue
		}
		// A HorizontalPodAutoscaler has two stable versions, with different fields.
		if kind.Version == "v1" && kind.Group != "autoscaling" {
			kinds[kind.GroupKind()] = t
		} else if _, listed := kinds[kind.GroupKind()]; !listed {
			kinds[kind.GroupKind()] = nil
		}
	}
	return kinds
})

// checkKinds reports the kinds in a policy that no cluster will ever serve. Admission
// can't refuse them, since a policy may come before the CRD that it names.
func (d *document) checkKinds(defined object.Kinds) {
	known := slices.AppendSeq(slices.Collect(maps.Keys(builtIn())), maps.Keys(defined))
	// Of two kinds with one name, such as Event, the core group's is suggested.
	slices.SortFunc(known, func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	eachKind("", d.value, definitions()[d.kind.Name].structure, func(path string, kind schema.GroupKind) {
		if advice := cmp.Or(misspelt(kind, known), misplaced(kind, defined)); advice != "" {
			d.report(path+".kind", "%s", advice)
		}
	})
}

// eachKind visits every object that the schema gives a group and a kind.
func eachKind(path string, value any, s *structuralschema.Structural, visit func(string, schema.GroupKind)) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			eachKind(fmt.Sprintf("%s[%d]", path, i), item, s.Items, visit)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		if _, grouped := s.Properties["group"]; grouped && kind != "" && kind != v1alpha1.AnyKind {
			group, _ := value["group"].(string)
			visit(path, schema.GroupKind{Group: group, Kind: kind})
		}
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			eachKind(strings.TrimPrefix(path+"."+name, "."), value[name], new(s.Properties[name]), visit)
		}
	}
}

// misspelt says what was meant by a kind that can't exist, and returns "" for one that may.
func misspelt(kind schema.GroupKind, known []schema.GroupKind) string {
	if slices.Contains(known, kind) {
		return ""
	}
	sameName := func(k schema.GroupKind) bool {
		return strings.EqualFold(k.Kind, kind.Kind) || strings.EqualFold(policykind.GuessPlural(k.Kind), kind.Kind)
	}
	sameGroup := func(k schema.GroupKind) bool { return k.Group == kind.Group }
	// A CRD's group has a dot, so a group without one has only Kubernetes' own kinds.
	closed := !strings.Contains(kind.Group, ".")
	for _, fits := range []func(schema.GroupKind) bool{
		func(k schema.GroupKind) bool { return sameGroup(k) && sameName(k) },
		func(k schema.GroupKind) bool {
			nearlyKubernetes := distance(k.Group, kind.Group) <= 1 && strings.HasSuffix(k.Group, ".k8s.io")
			return sameName(k) && (closed || nearlyKubernetes)
		},
		func(k schema.GroupKind) bool {
			return sameGroup(k) && closed && nearest(kind.Kind, []string{k.Kind}) != ""
		},
	} {
		if i := slices.IndexFunc(known, fits); i >= 0 {
			return fmt.Sprintf("there is no %s; did you mean %s?", inWords(kind), inWords(known[i]))
		}
	}
	// A later Kubernetes may add a kind to its other groups, but not to the core one.
	noSuchGroup := closed && !slices.ContainsFunc(known, sameGroup)
	if kind.Group == "" || noSuchGroup {
		return fmt.Sprintf("there is no %s; set group to the part of its apiVersion before the slash", inWords(kind))
	}
	return ""
}

// misplaced says what was meant by a kind that the CRDs among the files nearly define, and otherwise returns "".
func misplaced(kind schema.GroupKind, defined object.Kinds) string {
	_, isDefined := defined[kind]
	if _, isBuiltIn := builtIn()[kind]; isDefined || isBuiltIn {
		return ""
	}
	for _, k := range object.SortKinds(slices.Collect(maps.Keys(defined))) {
		wrongGroup := strings.EqualFold(k.Kind, kind.Kind)
		wrongName := k.Group == kind.Group && distance(strings.ToLower(k.Kind), strings.ToLower(kind.Kind)) == 1
		if wrongGroup || wrongName {
			return fmt.Sprintf("the files define %s, not %s; if both exist, add the other CRD", inWords(k), inWords(kind))
		}
	}
	return ""
}

func inWords(kind schema.GroupKind) string {
	if kind.Group == "" {
		return "{kind: " + kind.Kind + "}"
	}
	return "{group: " + kind.Group + ", kind: " + kind.Kind + "}"
}
