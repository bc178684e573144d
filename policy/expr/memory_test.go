package expr

import (
	"runtime"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
)

// withContent is a cluster in which every object has this content.
type withContent struct {
	object.Cluster
	content object.Content
}

func (c withContent) Content(*object.Object) (object.Content, error) { return c.content, nil }

var largeOwner = withContent{content: object.Content{
	"dollars": strings.Repeat("$", 50_000), "large": strings.Repeat("x", 1_400_000), "items": make([]int64, 2000),
	"precision": "%.2000000000f", "pattern": strings.Repeat("a{1000}", 3000), "quantity": "1e999999999",
	"text": "a,b,c", "size": "2Gi", "number": 1.5,
}}

func evaluate(t *testing.T, text string) (bool, error) {
	t.Helper()
	var errs field.ErrorList
	e := Compile(text, cel.BoolType, field.NewPath("keepWhile"), &errs, Owner)
	NewWithT(t).Expect(errs).To(BeEmpty())
	// The cause of a failure is withheld for a Secret, unless it is one of the limits.
	return e.Bool(largeOwner, Scope{Owner: &object.Object{Ref: object.Ref{Kind: object.KindSecret}}})
}

// doubled applies a step, which uses v twice, to its own result forty times.
func doubled(start, step, use string) string {
	return "[" + start + "].all(v, " + strings.Repeat("[dyn("+step+")].all(v, ", 40) + use + strings.Repeat(")", 41)
}

func TestAnExpressionFailsBeforeItTakesMuchMemory(t *testing.T) {
	for _, text := range []string{
		`owner.dollars.replace('$', owner.dollars) == ''`,
		`owner.dollars.replace('', owner.dollars, 40000) == ''`,
		`owner.items.map(i, owner.large).join() == ''`,
		`owner.dollars.split('').join(owner.dollars) == ''`,
		`'%s'.format([owner.items.map(i, owner.large)]) == ''`,
		`owner.precision.format([owner.number]) == ''`,
		`size(owner.large.split('')) == 0`,
		`size(owner.large.findAll('.')) == 0`,
		`owner.text.matches(owner.pattern)`,
		`owner.text.find(owner.pattern) == ''`,
		`quantity(owner.quantity).isGreaterThan(quantity('1'))`,
		`size(owner.items.map(i, bytes(owner.large))) == 0`,
		`size(owner.items.map(i, owner.large + owner.large)) == 0`,
		`size(owner.items.map(i, owner.items.map(j, j).reverse())) == 0`,
		`[owner.items.transformMap(i, v, v)].all(m, size(owner.items.map(i, [1].transformMapEntry(k, v, m))) == 0)`,
		doubled("owner.text", "v + v", "size(v) == 0"),
		doubled("owner.items", "v + v", "size(v.reverse()) == 0"),
		doubled("owner.items", "[v, v]", "size(v.flatten(40)) == 0"),
	} {
		g := NewWithT(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evaluate(t, text)
		runtime.ReadMemStats(&after)
		g.Expect(err).To(And(Satisfy(Failed), MatchError(MatchRegexp("limit|was not called"))), text)
		g.Expect(after.TotalAlloc-before.TotalAlloc).To(BeNumerically("<", 200<<20), text)
	}
}

func TestTheCheckedFunctionsWorkAsEver(t *testing.T) {
	for _, text := range []string{
		`owner.text.replace(',', ';') == 'a;b;c' && owner.dollars.replace('$', owner.dollars, 1).size() == 99999`,
		`owner.text.split(',') == ['a', 'b', 'c'] && owner.large.split('', 2).size() == 2`,
		`owner.text.split(',').join() == 'abc' && owner.text.split(',').join('-') == 'a-b-c'`,
		`'%s %.2f'.format([owner.text, owner.number]) == 'a,b,c 1.50'`,
		`[[1], [2]].flatten() == [1, 2] && [[[1]]].flatten(2) == [1]`,
		`owner.text.findAll('[a-z]') == ['a', 'b', 'c'] && owner.large.findAll('x', 1) == ['x'] && owner.text.find(owner.text) == 'a,b,c'`,
		`owner.text.matches('^a') && matches(owner.text, owner.text)`,
		`isQuantity(owner.size) && quantity(owner.size).isGreaterThan(quantity('1e9'))`,
		`owner.items.map(i, owner.?large.orValue('')).size() == 2000 && owner.items.transformMap(i, v, dyn(owner.large)).size() == 2000`,
		`(owner.large + owner.large).startsWith('x')`,
	} {
		NewWithT(t).Expect(evaluate(t, text)).To(BeTrue(), text)
	}
	for _, text := range []string{`owner.number.replace('a', 'b') == ''`, `owner.number.matches(owner.text)`, `owner.text.join() == ''`} {
		_, err := evaluate(t, text)
		NewWithT(t).Expect(err).To(Satisfy(Failed), text)
	}
	var errs field.ErrorList
	Compile(`owner.text.findAll('(') == []`, cel.BoolType, field.NewPath("keepWhile"), &errs, Owner)
	NewWithT(t).Expect(errs).To(HaveLen(1), "a constant pattern is still checked when the policy is")
}
