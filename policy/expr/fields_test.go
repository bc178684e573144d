package expr

import (
	"testing"

	"github.com/google/cel-go/cel"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestTheFieldsThatAnExpressionReads(t *testing.T) {
	for text, want := range map[string][]string{
		`owner.spec.keep`: {"spec.keep"},
		`owner == null || has(owner.spec.password)`:                   {"?", "spec.password?"},
		`owner.spec.?hooks.finalize.hasValue()`:                       {"spec.hooks.finalize?"},
		`owner.spec.a == child.spec.a`:                                {"spec.a"},
		`owner.spec.tiers[child.metadata.name].keep`:                  {"spec.tiers.*.keep"},
		`child.spec.tiers[owner.spec.tier]`:                           {"spec.tier"},
		`size(owner.spec.users) > 1`:                                  {"spec.users[]?"},
		`'a' in owner.spec.tags`:                                      {"spec.tags[]"},
		`'a' in owner.metadata.annotations`:                           {"metadata.annotations.a?"},
		`owner.spec.?rules.orValue([]).exists(r, r.generate.sync)`:    {"spec.rules?", "spec.rules[]?", "spec.rules[].generate.sync"},
		`owner.spec.a.exists(x, x.b.all(x, x.c))`:                     {"spec.a[]?", "spec.a[].b[]?", "spec.a[].b[].c", "spec.a[].c"},
		`owner.spec.tiers.exists(name, tier, tier.keep)`:              {"spec.tiers.*?", "spec.tiers.*.keep"},
		`[owner.spec.a, owner.spec.b].exists(part, part.keep)`:        {"spec.a?", "spec.a.keep", "spec.b?", "spec.b.keep"},
		`owner.spec.users.filter(u, u.admin).exists(u, u.name != '')`: {"spec.users[]?", "spec.users[].admin", "spec.users[]"},
	} {
		var errs field.ErrorList
		e := Compile(text, cel.BoolType, field.NewPath("keepIf"), &errs, Owner, Child)
		NewWithT(t).Expect(errs).To(BeEmpty())
		var got []string
		for _, path := range FieldsOf(Owner, e) {
			got = append(got, path.String())
		}
		NewWithT(t).Expect(got).To(ConsistOf(want), text)
	}
}
