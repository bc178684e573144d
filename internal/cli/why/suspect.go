package why

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"belay.dev/belay/internal/kube"
)

// Nothing in Kubernetes ties a finalizer to a workload, so evidence is weighed.
const (
	weightNamed     = 4
	weightProgram   = 3
	weightRole      = 3
	weightResembles = 2
	weightCommon    = 1
	weightNeeded    = 3
)

// commonWords name many operators' programs, or none's.
var commonWords = []string{
	"api", "app", "apps", "cleanup", "cloud", "cluster", "com", "controller", "controllers", "core", "default", "dev", "finalizer", "finalizers",
	"go-http-client", "io", "k8s", "kube", "kubernetes", "main", "manager", "net", "operator", "org", "protection", "server", "system", "unknown",
}

// clues is what an object tells about the controller of one finalizer.
type clues struct {
	manager string
	words   []string
}

func cluesOf(o *kube.Object, finalizer string) clues {
	domain, _, _ := strings.Cut(finalizer, "/")
	c := clues{manager: fieldManager(o, finalizer), words: distinctiveWords(domain)}
	if custom(o.Kind) {
		c.words = append(c.words, distinctiveWords(o.Kind.Group+" "+o.Kind.Kind)...)
	}
	return c
}

// custom tells a kind that some operator brought from one that many programs write.
func custom(kind kube.Kind) bool {
	return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
}

func distinctiveWords(text string) []string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(words, func(w string) bool { return len(w) < 3 || slices.Contains(commonWords, w) })
}

// fieldManager is who added the finalizer: by default, the name of their program.
func fieldManager(o *kube.Object, finalizer string) string {
	for _, entry := range o.ManagedFields {
		var fields struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, owns := fields.Metadata.Finalizers["v:"+strconv.Quote(finalizer)]; owns {
			return entry.Manager
		}
	}
	return ""
}

// suspect may be the controller. Its workload is nil if only its account was found.
type suspect struct {
	ref      kube.Ref
	workload *workload
	account  account
	weight   int
	evidence []string
}

func (s *suspect) add(weight int, format string, args ...any) {
	s.weight += weight
	s.evidence = append(s.evidence, fmt.Sprintf(format, args...))
}

// weigh scores a suspect; granted says that a role of its account names the kind.
func (c clues) weigh(s *suspect, kind kube.Kind, granted bool) {
	manager := strings.ToLower(c.manager)
	var programs []string
	described := s.ref.Namespace + " " + s.ref.Name
	if s.workload != nil {
		for _, container := range s.workload.template.Spec.Containers {
			image, _, _ := strings.Cut(path.Base(container.Image), ":")
			programs = append(programs, container.Name, strings.TrimSuffix(image, "@sha256"))
			if len(container.Command) > 0 {
				programs = append(programs, path.Base(container.Command[0]))
			}
			described += " " + image
		}
	}
	distinctive := len(manager) >= 3 && !slices.Contains(commonWords, manager)
	switch {
	case distinctive && (manager == s.ref.Name || manager == s.account.name):
		s.add(weightNamed, "field manager %q set the finalizer", c.manager)
	case distinctive && slices.Contains(programs, manager):
		s.add(weightProgram, "it runs %q, which set the finalizer", c.manager)
	case distinctive && strings.Contains(s.ref.Name, manager):
		s.add(weightResembles, "field manager %q set the finalizer", c.manager)
	case slices.Contains(programs, manager):
		s.add(weightCommon, "it runs %q, which set the finalizer", c.manager)
	}
	if granted {
		s.add(weightRole, "its role names %s", kind.Resource())
	}
	if i := slices.IndexFunc(distinctiveWords(described), func(w string) bool { return slices.Contains(c.words, w) }); i >= 0 {
		s.add(weightResembles, "%q is in its name or image", distinctiveWords(described)[i])
	}
}

func (q *inquiry) likeliest(ctx context.Context, o *kube.Object, c clues) (suspect, bool) {
	var suspects []suspect
	running := map[account]bool{}
	for _, w := range q.workloadsIn(ctx, "") {
		suspects = append(suspects, suspect{ref: w.Ref, workload: &w, account: w.account()})
		running[w.account()] = true
	}
	for _, a := range q.readGrants(ctx).accounts {
		if !running[a] {
			suspects = append(suspects, suspect{ref: a.ref(), account: a})
		}
	}
	for i := range suspects {
		s := &suspects[i]
		c.weigh(s, o.Kind, custom(o.Kind) && q.readGrants(ctx).names(s.account, o.Kind))
	}
	suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return s.weight < weightNeeded })
	if len(suspects) == 0 {
		return suspect{}, false
	}
	slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Compare(b.weight, a.weight) })
	best := suspects[0]
	if len(suspects) > 1 && suspects[1].weight == best.weight {
		best.add(0, "%s is as likely", suspects[1].ref)
	}
	return best, true
}
