package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheDebugLogHasItsOwnLinesAndNoRequestTraces(t *testing.T) {
	for format, want := range map[string]string{"json": `"level":"DEBUG","msg":"deleted"`, "text": "level=DEBUG msg=deleted"} {
		g := NewWithT(t)
		var out strings.Builder
		log, err := newLogger(&out, "debug", format)
		g.Expect(err).NotTo(HaveOccurred())
		log.V(1).Info("deleted")
		log.V(8).Info("Response Body")
		g.Expect(out.String()).To(And(ContainSubstring(want), Not(ContainSubstring("Response Body"))))
	}
}

func TestWebhookMetadataFlagsKeepCommasAndRefuseWhatTheAPIServerWould(t *testing.T) {
	g, flags := NewWithT(t), newServeCommand().Flags()
	g.Expect(flags.Set("webhook-annotation", `example.com/note=a=b,"c"`)).To(Succeed())
	g.Expect(flags.Lookup("webhook-annotation").Value.String()).To(Equal(`map[example.com/note:a=b,"c"]`))
	g.Expect(flags.Set("webhook-label", "team")).To(MatchError(ContainSubstring("KEY=VALUE")))
	g.Expect(flags.Set("webhook-label", "team=a b")).To(MatchError(ContainSubstring("a valid label")))
}
