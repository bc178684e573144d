package harness

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// Serve can refuse a server to a test that kind runs only if no case starts one by itself.
func TestTheCasesGetTheirServersFromTheHarness(t *testing.T) {
	const module = "belay.dev/belay/e2e/"
	startsServer := regexp.MustCompile(`^(httptest\.New\w*Server|(net|tls|http)\.Listen\w*|http\.Server|loopback\.Serve|proxy\.Start)$`)
	// These packages serve for the control planes that the harness starts, which no test on kind gets.
	visited := []string{"internal/harness", "internal/loopback", "internal/node", "internal/plane", "internal/proxy", "internal/service"}
	g, positions := NewWithT(t), token.NewFileSet()

	var visit func(pkg string)
	visit = func(pkg string) {
		if slices.Contains(visited, pkg) {
			return
		}
		visited = append(visited, pkg)
		paths, err := filepath.Glob(filepath.Join("..", "..", pkg, "*.go"))
		g.Expect(paths, err).NotTo(BeEmpty())
		for _, path := range paths {
			if pkg != "cases" && strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(positions, path, nil, 0)
			g.Expect(err).NotTo(HaveOccurred())
			for _, spec := range file.Imports {
				if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
					visit(imported)
				}
			}
			for node := range ast.Preorder(file) {
				selector, ok := node.(*ast.SelectorExpr)
				if !ok {
					continue
				}
				if from, ok := selector.X.(*ast.Ident); ok && startsServer.MatchString(from.Name+"."+selector.Sel.Name) {
					t.Errorf("%s: use Env.Serve in place of %s.%s", positions.Position(node.Pos()), from.Name, selector.Sel.Name)
				}
			}
		}
	}
	visit("cases")
}
