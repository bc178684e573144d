package snapshot

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// redacted stands for text that was taken out.
const redacted = "REDACTED"

// shortestSecret is the length below which a value, such as "true" or a port, would be found everywhere by chance.
const shortestSecret = 8

var url = regexp.MustCompile(`(\w+://)(?:[^\s/@":]*:[^\s"]*@|[^\s/@"]*@)?([^\s/"?]+)[^\s"]*`)

// withoutURLs cuts each URL down to its host. The rest may have a password, or a webhook's token.
func withoutURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return url.ReplaceAllString(text, "$1$2")
}

// commonWord matches values such as "postgres" and "password" that are also in the names of images, kinds and fields.
var commonWord = regexp.MustCompile(`^[a-z]{1,11}$`)

// scrubber finds secret values wherever else they were copied to, such as into a status message.
type scrubber struct {
	// byPrefix has the values, plain and in base64, by their first bytes. The longest comes first.
	byPrefix map[string][]string
}

// newScrubber passes over the values that are also names, which the snapshot shows anyway.
func newScrubber(secrets []string, names map[string]bool) scrubber {
	s := scrubber{byPrefix: map[string][]string{}}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(secrets))) {
		if len(value) < shortestSecret || names[value] || commonWord.MatchString(value) {
			continue
		}
		for _, form := range []string{value, base64.StdEncoding.EncodeToString([]byte(value))} {
			s.byPrefix[form[:shortestSecret]] = append(s.byPrefix[form[:shortestSecret]], form)
		}
	}
	for _, values := range s.byPrefix {
		slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	}
	return s
}

// identityKeys are the fields by which objects name one another. A Secret may hold a prefix of one, such as its database's name.
var identityKeys = []string{"apiVersion", "kind", "name", "namespace", "uid", "finalizers"}

// scrub changes the strings in a JSON object.
func (s scrubber) scrub(fields map[string]any) {
	for key, value := range fields {
		if !slices.Contains(identityKeys, key) {
			fields[key] = s.scrubbed(value)
		}
	}
}

func (s scrubber) scrubbed(value any) any {
	switch value := value.(type) {
	case string:
		return withoutURLs(s.replace(value))
	case []any:
		for i := range value {
			value[i] = s.scrubbed(value[i])
		}
	case map[string]any:
		s.scrub(value)
	}
	return value
}

func (s scrubber) replace(text string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i+shortestSecret <= len(text); i++ {
		candidates := s.byPrefix[text[i:i+shortestSecret]]
		match := slices.IndexFunc(candidates, func(value string) bool { return strings.HasPrefix(text[i:], value) })
		if match >= 0 {
			out.WriteString(text[copied:i] + redacted)
			copied = i + len(candidates[match])
			i = copied - 1
		}
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}
