package safetext

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var awkward = []string{
	"", "plain", "two words", "it's", `"quoted"`, "$(echo no)", "`echo no`", "a;b|c&d", "*", "~", "=x", "!!", `back\slash`,
	"line\nbreak", "\x1b[2Jclear", "\u009b2J", "del\x7f", "right\u202eleft", "tab\tand'quote\\", "ünïcode", "tag\U000e0041",
}

func TestCommandPassesItsArgumentsThroughAShellUnchanged(t *testing.T) {
	g := NewWithT(t)
	line := Command(append([]string{"printf", `%s\0`}, awkward...)...)
	g.Expect(strings.ContainsFunc(line, hidden)).To(BeFalse())
	out, err := exec.CommandContext(t.Context(), "bash", "-c", line).Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")).To(Equal(awkward))
}

func TestEscapes(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Command("kubectl", "--type=json", "role/a:b"), "kubectl --type=json role/a:b"},
		{Line("a\x1b[31m\r\nb\u202e"), `a\x1b[31m\r\nb\u202e`},
		{Line("bad\x9bbyte ü"), "bad\ufffdbyte ü"},
		{Dot(`a" -> "b\`, "&lt;\n"), `"a\" -> \"b\\\n&amp;lt;\\n"`},
		{Mermaid(`a"] --> <b>`, "%%{x}`"), `"a#34;#93; --#62; #60;b#62;<br/>#37;#37;#123;x#125;#96;"`},
	} {
		NewWithT(t).Expect(c.got).To(Equal(c.want))
	}
}

func TestJSONKeepsItsMeaningWithoutHiddenCharacters(t *testing.T) {
	g := NewWithT(t)
	raw, err := json.Marshal(awkward)
	g.Expect(err).NotTo(HaveOccurred())
	safe := JSON(raw)
	g.Expect(strings.ContainsFunc(string(safe), hidden)).To(BeFalse())
	var back []string
	g.Expect(json.Unmarshal(safe, &back)).To(Succeed())
	g.Expect(back).To(Equal(awkward))
}
