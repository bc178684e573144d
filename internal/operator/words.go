package operator

import (
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/policy/object"
)

var (
	// commonWords name many operators' programs, or none's.
	commonWords = []string{
		"api", "app", "apps", "cleanup", "cloud", "cluster", "com", "controller", "controllers", "core", "default", "dev", "finalizer", "finalizers",
		"go-http-client", "io", "k8s", "kube", "kubernetes", "main", "manager", "net", "operator", "org", "protection", "resource", "resources",
		"server", "system", "unknown",
	}
	// controllerWords end the name of a program that reconciles objects.
	controllerWords = []string{"controller", "controllers", "manager", "operator"}
	// auxiliaryWords end the name of a program that is installed beside a controller, often with the same rights.
	auxiliaryWords = []string{
		"admission", "api", "apiserver", "cli", "console", "dashboard", "deployer", "exporter", "frontend", "metrics", "portal", "runner", "server",
		"toolbox", "tools", "ui", "web", "webhook", "webhooks",
	}
)

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func distinctive(word string) bool { return len(word) >= 3 && !slices.Contains(commonWords, word) }

func distinctiveWords(text string) []string {
	words := filter(wordsOf(text), distinctive)
	slices.Sort(words)
	return slices.Compact(words)
}

// hasWord takes a plural for its singular.
func hasWord(words []string, word string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.TrimSuffix(w, "s") == strings.TrimSuffix(word, "s") })
}

func sharedWords(a, b []string) []string {
	return filter(a, func(word string) bool { return hasWord(b, word) })
}

// containsWords says whether one name is a run of whole words in another.
func containsWords(name, part string) bool { return strings.Contains("-"+name+"-", "-"+part+"-") }

func endsIn(name string, endings []string) bool {
	words := wordsOf(name)
	return len(words) > 0 && slices.Contains(endings, words[len(words)-1])
}

// kindWords are the words by which a program's name may refer to a kind: "kafkatopic" and "topic".
func kindWords(kind string) []string {
	last := max(strings.LastIndexFunc(kind, unicode.IsUpper), 0)
	return distinctiveWords(kind + " " + kind[last:])
}

// Custom tells a kind that some operator brought from one that many programs write.
func Custom(kind schema.GroupKind) bool {
	return !scheme.Scheme.IsGroupRegistered(kind.Group) && kind.Group != object.KindDefinition.Group && kind.Group != "apiregistration.k8s.io"
}
