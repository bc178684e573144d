package snapshot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay.dev/belay/policy/object"
)

var (
	podSpecs = [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}

	programName    = regexp.MustCompile(`^[\w./-]+$`)
	programPath    = regexp.MustCompile(`^/[a-z0-9./_-]+$`)
	leaderElection = regexp.MustCompile(`^--?(enable-)?leader-elect(ion)?(=true)?$`)
)

// trimCommands cuts each container's command down to the evidence of who an operator is: the program, its first argument and a flag for leader election.
func (t *trimmer) trimCommands(o *unstructured.Unstructured) {
	for _, spec := range podSpecs {
		found, _, _ := unstructured.NestedFieldNoCopy(o.Object, append(slices.Clip(spec), "containers")...)
		containers, _ := found.([]any)
		for _, item := range containers {
			if container, isMap := item.(object.Content); isMap {
				t.trimCommand(container)
			}
		}
	}
}

func (t *trimmer) trimCommand(container object.Content) {
	command, _, _ := unstructured.NestedStringSlice(container, "command")
	arguments, _, _ := unstructured.NestedStringSlice(container, "args")
	delete(container, "command")
	delete(container, "args")
	if len(command) > 0 {
		container["command"] = []any{t.shown(command[0], programName)}
		arguments = slices.Concat(command[1:], arguments)
	}
	var kept []any
	for i, argument := range arguments {
		switch {
		case i == 0 && !strings.HasPrefix(argument, "-"):
			kept = append(kept, t.shown(argument, programPath))
		case leaderElection.MatchString(argument):
			kept = append(kept, argument)
		}
	}
	if len(kept) > 0 {
		container["args"] = kept
	}
}

// shown returns a word of a command if it has that harmless form, or the snapshot shows it anyway.
// Any other gets a stand-in, which still tells equal commands from different ones.
func (t *trimmer) shown(word string, harmless *regexp.Regexp) string {
	if harmless.MatchString(word) || t.census.words[word] {
		return word
	}
	if t.standIns[word] == "" {
		t.standIns[word] = fmt.Sprintf("%s-%d", redacted, len(t.standIns)+1)
	}
	return t.standIns[word]
}
