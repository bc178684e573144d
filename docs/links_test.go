// Package docs checks that the manual's links, and the references to it from other files, lead somewhere.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var (
	checkout = os.DirFS("..")

	fenced      = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^)]+)\)`)
	mention     = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			switch target := match[1]; {
			case strings.Contains(target, "://"):
			case strings.HasPrefix(target, "#"):
				expectTarget(t, page, page+target)
			default:
				expectTarget(t, page, path.Join(path.Dir(page), target))
			}
		}
	}
}

func TestEveryPageThatCodeOrConfigurationNamesExists(t *testing.T) {
	for _, file := range files(t, ".go", ".yaml", ".json", ".txt", ".tpl", ".mk", ".gitignore") {
		for _, target := range mention.FindAllString(read(t, file), -1) {
			expectTarget(t, file, target)
		}
	}
}

func expectTarget(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, _ := strings.Cut(target, "#")
	if _, err := fs.Stat(checkout, file); err != nil {
		t.Errorf("%s refers to %s: %v", from, target, err)
		return
	}
	if anchor != "" && !slices.Contains(anchors(prose(t, file)), anchor) {
		t.Errorf("%s refers to %s, which has no such heading", from, target)
	}
}

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

// files lists the checkout's files with those extensions, less Git's and what a build made.
func files(t *testing.T, extensions ...string) (found []string) {
	g := NewWithT(t)
	g.Expect(fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, name):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, path.Ext(name)):
			found = append(found, name)
		}
		return nil
	})).To(Succeed())
	g.Expect(found).NotTo(BeEmpty())
	return found
}

func prose(t *testing.T, page string) string { return fenced.ReplaceAllString(read(t, page), "") }

func read(t *testing.T, file string) string {
	text, err := fs.ReadFile(checkout, file)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(text)
}
