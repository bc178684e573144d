package scan

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policyfile"
)

// Exception is an entry of the file that --ignore names. It covers what matches all the fields that it has.
type Exception struct {
	// Cause is a finding's, such as StatefulSetGone.
	Cause string `json:"cause,omitempty"`
	// Object is Kind/[namespace/]name, as a finding prints it. In it, * matches any text.
	Object string `json:"object,omitempty"`
	// Reason is for whoever reads the file.
	Reason string `json:"reason,omitempty"`
}

// UnusedException is an entry that matches nothing.
type UnusedException struct {
	policyfile.Place
	Exception
}

// Exceptions are the findings that a user knows of and accepts. Nil has none.
type Exceptions []*exception

type exception struct {
	Exception
	place   policyfile.Place
	pattern *regexp.Regexp
	used    bool
}

// ReadExceptions reads a file, or for "-" standard input.
func ReadExceptions(path string, stdin io.Reader) (all Exceptions, problems []policyfile.Problem, err error) {
	problems, err = policyfile.Entries(path, stdin, func(e Exception, place policyfile.Place) error {
		e.Cause, e.Object = strings.TrimSpace(e.Cause), strings.TrimSpace(e.Object)
		switch {
		case e.Cause == "" && e.Object == "":
			return errors.New("an entry needs a cause, an object, or both")
		case e.Object != "" && !strings.ContainsAny(e.Object, "/*"):
			return errors.New("write the object as Kind/NAMESPACE/NAME, or as Kind/NAME if it has no namespace")
		}
		kind, rest, _ := strings.Cut(regexp.QuoteMeta(e.Object), "/")
		pattern := "(?i:" + kind + ")"
		if strings.Contains(e.Object, "/") {
			pattern += "/" + rest
		}
		all = append(all, &exception{Exception: e, place: place, pattern: regexp.MustCompile("(?s)^" + strings.ReplaceAll(pattern, `\*`, ".*") + "$")})
		return nil
	})
	return all, problems, err
}

// cover says whether an object's finding is ignored, and notes every entry that matches it.
func (all Exceptions) cover(cause string, o kube.Ref) bool {
	covered := false
	for _, e := range all {
		causeMatches := e.Cause == "" || strings.EqualFold(e.Cause, cause)
		objectMatches := e.Object == "" || e.pattern.MatchString(o.String())
		if causeMatches && objectMatches {
			e.used, covered = true, true
		}
	}
	return covered
}

// unused lists the entries that matched nothing. A scan of one namespace judges only those that name it.
func (all Exceptions) unused(namespace string) []UnusedException {
	var unused []UnusedException
	for _, e := range all {
		parts := strings.Split(e.Object, "/")
		inScope := namespace == "" || (len(parts) == 3 && parts[1] == namespace)
		if !e.used && inScope {
			unused = append(unused, UnusedException{e.place, e.Exception})
		}
	}
	return unused
}

// ignores says whether the user accepts this cause for an object, and if so records that.
func (s *scanner) ignores(cause string, o kube.Ref) bool {
	if !s.Ignore.cover(cause, o) {
		return false
	}
	s.ignored[Ignored{cause, o}] = true
	return true
}

// withoutIgnored takes the accepted objects out of findings, and drops a finding that has none left.
// A new object with a known fault is thus still reported.
func (s *scanner) withoutIgnored(findings []*Finding) []*Finding {
	return slices.DeleteFunc(findings, func(f *Finding) bool {
		all := len(f.Objects)
		f.Objects = slices.DeleteFunc(slices.Clone(f.Objects), func(o kube.Ref) bool { return s.ignores(f.Cause, o) })
		if left := len(f.Objects); left > 0 && left < all {
			f.Evidence = append(f.Evidence, fmt.Sprintf("--ignore covers %d of these objects", all-left))
		}
		return all > 0 && len(f.Objects) == 0
	})
}
