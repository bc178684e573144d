package operator

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
)

func managedBy(manager string, finalizers ...string) (entries []metav1.ManagedFieldsEntry) {
	for _, finalizer := range finalizers {
		fields := &metav1.FieldsV1{}
		fields.SetRawBytes(fmt.Appendf(nil, `{"f:metadata":{"f:finalizers":{%q:{}}}}`, "v:"+strconv.Quote(finalizer)))
		entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: fields})
	}
	return entries
}

func TestWhatAnUpdateSaysAboutOperators(t *testing.T) {
	const own, second, foreign = "example.com/a", "example.com/b", "other.test/c"
	type names = []string
	now := time.Now()
	for name, c := range map[string]struct {
		old, next        names
		deletedFor       time.Duration
		manager, options string
		// unowned says that what the update adds belongs to no field manager.
		unowned bool
		want    names
	}{
		"an addition":                         {old: names{foreign}, next: names{foreign, own}, manager: "manager", want: names{"+" + own}},
		"by a mutating webhook":               {old: names{foreign}, next: names{foreign, own}, unowned: true, manager: "manager"},
		"to an object without managed fields": {next: names{own}, want: names{"+" + own}},
		"by kubectl in a Pod":                 {next: names{own}, manager: "kubectl-edit"},
		"by Helm":                             {next: names{own}, manager: "helm"},
		"by a GitOps controller":              {next: names{own}, manager: "argocd-controller"},
		"of Kubernetes' own finalizer":        {next: names{"kubernetes.io/pvc-protection"}, manager: "manager"},
		"a removal":                           {old: names{own, second, foreign}, next: names{foreign}, deletedFor: time.Second, want: names{"-" + own, "-" + second}},
		"from a live object":                  {old: names{own}},
		"by kubectl":                          {old: names{own}, deletedFor: time.Second, options: "kubectl-patch"},
		"of everybody's finalizers":           {old: names{own, foreign}, deletedFor: time.Second},
		"from an object that is long stuck":   {old: names{own}, deletedFor: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			u := Update{Old: inShop("Widget.example.com"), New: inShop("Widget.example.com"), FieldManager: c.options, At: now}
			u.Old.Finalizers, u.New.Finalizers = c.old, c.next
			if c.unowned {
				u.ManagedFields = managedBy(c.manager, c.old...)
			} else if c.manager != "" {
				u.ManagedFields = managedBy(c.manager, c.next...)
			}
			if c.deletedFor > 0 {
				u.Old.Deleted = now.Add(-c.deletedFor)
			}
			var got names
			for _, o := range u.observations() {
				got = append(got, map[bool]string{false: "+", true: "-"}[o.Removed]+o.Finalizer)
			}
			NewWithT(t).Expect(got).To(Equal(c.want))
		})
	}
}

func TestWhatObservationsDecide(t *testing.T) {
	const finalizer, kind = "ship.test/recall", "Parcel.ship.test"
	parcels := rule("ship.test", "parcels", reconcile)
	seen := func(name string, removed bool) Observation {
		m := named(name)
		return Observation{Finalizer: finalizer, Kinds: []string{kind}, Namespace: m.Namespace, Account: m.Name, Workload: "Deployment/" + m.Name, Removed: removed}
	}
	added, removed := func(name string) Observation { return seen(name, false) }, func(name string) Observation { return seen(name, true) }
	east, west := installed("tools/east", "main a", "", parcels), installed("tools/west", "main b", "", parcels)
	ui, controller := installed("ship/ship-ui", "main c", "", parcels), installed("ship/parcel-controller", "main d", "", parcels)
	admin := installed("tools/janitor", "main e", "", everything)
	sharing := world{granted(accountSubject("tools/both"), "", parcels), objects(deployment("tools/east", "both", "main a"), deployment("tools/west", "both", "main b"))}
	byAccount := Observation{Finalizer: finalizer, Kinds: []string{kind}, Namespace: "tools", Account: "both", Removed: true}
	byPod := byAccount
	byPod.Workload = "Deployment/west"
	is := func(names ...string) []string { return names }
	for name, c := range map[string]attributionCase{
		"an addition decides between two":       {world: world{east, west}, observed: Observations{added("tools/west")}, want: graph.Observed, suspects: is("west")},
		"a removal beats an addition":           {world: world{east, west}, observed: Observations{added("tools/west"), removed("tools/east")}, want: graph.Observed, suspects: is("east")},
		"a UI's addition decides nothing":       {world: world{ui, controller}, observed: Observations{added("ship/ship-ui")}, want: graph.Candidates, suspects: is("ship-ui", "parcel-controller"), unsure: true},
		"nor another controller's":              {world: world{east, controller}, observed: Observations{added("tools/east")}, want: graph.Candidates, suspects: is("east", "parcel-controller"), unsure: true},
		"a UI's removal is force":               {world: world{ui, controller}, observed: Observations{removed("ship/ship-ui")}, want: graph.SingledOut, suspects: is("parcel-controller")},
		"and so is a cluster admin's":           {world: world{admin, controller}, observed: Observations{removed("tools/janitor")}, want: graph.SingledOut, suspects: is("parcel-controller")},
		"unless it also adds it":                {world: world{admin}, observed: Observations{added("tools/janitor"), removed("tools/janitor")}, want: graph.Observed, suspects: is("janitor")},
		"two programs remove it":                {world: world{east, west}, observed: Observations{removed("tools/west"), removed("tools/east")}, want: graph.Candidates, suspects: is("east", "west"), unsure: true},
		"a Pod tells apart two on one account":  {world: sharing, observed: Observations{byPod}, want: graph.Observed, suspects: is("west")},
		"a token without a Pod doesn't":         {world: sharing, observed: Observations{byAccount}, want: graph.Candidates, suspects: is("east", "west"), unsure: true},
		"what was seen of a gone workload ends": {world: world{controller}, observed: Observations{removed("tools/east")}, want: graph.SingledOut, suspects: is("parcel-controller")},
		"a tenant's doings stay in their namespace": {world: world{controller, installed("blog/mine", "main f", "blog", everything)},
			observed: Observations{added("blog/mine"), removed("blog/mine")}, want: graph.SingledOut, suspects: is("parcel-controller")},
	} {
		c.kind, c.finalizer, c.manager = kind, finalizer, "manager"
		t.Run(name, c.check)
	}
}

func TestATenantCannotFrameAWorkload(t *testing.T) {
	issuer := installed("tools/acme-issuer", "main a", "", rule("", "secrets", reconcile))
	admin := installed("tools/acme-backup", "main b", "", everything)
	for name, c := range map[string]attributionCase{
		"that may change a built-in kind": {kind: "Secret", manager: "acme-issuer", world: world{issuer}, suspects: []string{"acme-issuer"}},
		"that may change everything":      {kind: "Widget.example.com", manager: "acme-backup", world: world{admin}, suspects: []string{"acme-backup"}},
	} {
		c.finalizer, c.want = "acme.test/made-up", graph.Candidates
		t.Run(name, c.check)
	}
}

func TestOneNamespaceCannotCrowdOutOthersObservations(t *testing.T) {
	g, never := NewWithT(t), func(Observation) bool { return false }
	from := func(namespace string, i int) Observation {
		return Observation{Finalizer: fmt.Sprintf("%0250d", i), Kinds: []string{"ConfigMap"}, Namespace: namespace, Account: "a"}
	}
	all := Observations{from("tools", 0)}
	for i := range 200 {
		all = all.with(from("blog", i), never)
	}
	g.Expect(len(all)).To(BeNumerically("<", 100))
	all = ParseObservations(all.with(from("tools", 1), never).String())
	g.Expect(all.has(from("tools", 0)) && all.has(from("tools", 1))).To(BeTrue())

	all = all.with(from("blog", 1000), func(o Observation) bool { return o.Finalizer == from("blog", 5).Finalizer })
	g.Expect(all.has(from("blog", 1000))).To(BeTrue(), "what is stale makes room")
}
