package manual

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// block is a fenced block of a page.
type block struct {
	heading, language, text string
}

// blocksOf returns a page's fenced blocks in order, each with the heading above it.
func blocksOf(page string) []block {
	var blocks []block
	var heading string
	var open *block
	for line := range strings.Lines(page) {
		fence := strings.HasPrefix(line, "```")
		switch {
		case fence && open == nil:
			open = &block{heading: heading, language: strings.Trim(line, "`\n")}
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.text += line
		case strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \n")
		}
	}
	return blocks
}

// exchange is a command of a console block, and the output that the page shows for it.
type exchange struct {
	command, shown string
}

func exchangesOf(console string) []exchange {
	var exchanges []exchange
	for _, part := range strings.Split("\n"+console, "\n$ ")[1:] {
		command, shown, _ := strings.Cut(part, "\n")
		exchanges = append(exchanges, exchange{command, shown})
	}
	return exchanges
}

// showsError says whether the page tells its reader that the command fails.
func (x exchange) showsError() bool { return strings.Contains("\n"+x.shown, "\nError") }

// varying matches what differs from run to run: UIDs, times and durations.
var varying = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?|\b(\d+[hms])+\b`)

// shows says whether the page shows that output. A page may wrap lines, and writes … where it leaves something out.
func (x exchange) shows(output string) bool {
	plain := func(text string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(text, "VARIES")), " ")
	}
	var parts []string
	for part := range strings.SplitSeq(x.shown, "…") {
		parts = append(parts, regexp.QuoteMeta(plain(part)))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(plain(output))
}

func TestShownOutputMustBeTheRealOne(t *testing.T) {
	const output = "Warning: waited 14s for orders\nrelease \"db\" uninstalled\n"
	for shown, want := range map[string]bool{
		output: true,
		"Warning: waited 3s\nfor orders\nrelease \"db\" uninstalled": true,
		"…\nrelease \"db\" uninstalled":                              true,
		"release \"db\" uninstalled":                                 false,
		"Warning: waited 14s for orders":                             false,
		"Warning: waited 14s for users\n…":                           false,
		"":                                                           false,
	} {
		NewWithT(t).Expect(exchange{shown: shown}.shows(output)).To(Equal(want), shown)
	}
}
