package diagnose

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestParseOperator(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]string{
		"tools/db": "Deployment/tools/db", "sts/tools/db": "StatefulSet/tools/db", "Deployment/tools/db": "Deployment/tools/db",
		"system:serviceaccount:tools:db": "ServiceAccount/tools/db",
	} {
		g.Expect(ParseOperator(text)).To(WithTransform((*Operator).String, Equal(want)))
	}
	for _, text := range []string{"db", "deploy/db", "pod/tools/db", "sa//db", "system:serviceaccount:tools"} {
		g.Expect(ParseOperator(text)).Error().To(MatchError(ContainSubstring(text)))
	}
}
