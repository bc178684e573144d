package why

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
)

func TestWhoTheEvidenceSinglesOut(t *testing.T) {
	type running struct {
		namespace, name string
		container       container
		// roleIn lists the namespaces in which a role lets it change the kind.
		roleIn []string
		access access
	}
	writes, reads := access{reads: true, writes: true}, access{reads: true}
	kubebuilder := container{Command: []string{"/manager"}}
	for name, c := range map[string]struct {
		manager    string
		workloads  []running
		controller string
		candidates []string
	}{
		"named as the field manager": {manager: "backups", workloads: []running{{namespace: "tools", name: "backups"}}, controller: "tools/backups"},
		"its image is the program": {manager: "backups", controller: "tools/a",
			workloads: []running{{namespace: "tools", name: "a", container: container{Image: "registry.invalid:5000/team/backups@sha256:00"}}}},
		"its role names the kind": {manager: "manager", controller: "tools/controller-manager",
			workloads: []running{{namespace: "tools", name: "controller-manager", roleIn: []string{""}, access: writes}}},
		"it serves other namespaces, and lost this one": {manager: "manager", controller: "tools/postgres-operator",
			workloads: []running{{namespace: "tools", name: "postgres-operator", container: kubebuilder, roleIn: []string{"blog"}}}},
		"a role elsewhere and nothing more": {manager: "manager", candidates: []string{"ci/deployer"},
			workloads: []running{{namespace: "ci", name: "deployer", roleIn: []string{"blog"}}}},
		"similar names, and it may write": {manager: "manager", controller: "tools/postgres-operator",
			workloads: []running{{namespace: "tools", name: "postgres-operator", container: kubebuilder, access: writes}}},
		"similar names, and no rights": {manager: "manager", candidates: []string{"tools/postgres-operator"},
			workloads: []running{{namespace: "tools", name: "postgres-operator", container: kubebuilder}}},
		"similar names, and it only reads": {manager: "manager",
			workloads: []running{{namespace: "tools", name: "postgres-exporter", container: kubebuilder, access: reads}}},
		"only a common program": {manager: "manager", workloads: []running{{namespace: "tools", name: "dns-operator", container: kubebuilder}}},
		"only a similar name":   {manager: "kubectl-create", workloads: []running{{namespace: "tools", name: "postgres"}}},
		"no field manager":      {workloads: []running{{namespace: "tools", name: "web"}}},
		"another tenant's copy": {manager: "backups", workloads: []running{{namespace: "blog", name: "backups", roleIn: []string{"blog"}}}},
		"this tenant's copy": {manager: "backups", controller: "shop/backups",
			workloads: []running{{namespace: "blog", name: "backups"}, {namespace: "shop", name: "backups"}}},
		"two copies without rights": {manager: "backups", candidates: []string{"a/backups", "postgres/backups"},
			workloads: []running{{namespace: "a", name: "backups"}, {namespace: "postgres", name: "backups"}}},
		"two copies, and one has rights": {manager: "backups", controller: "b/backups",
			workloads: []running{{namespace: "a", name: "backups"}, {namespace: "b", name: "backups", access: writes}}},
		"the locked-out one, not another writer": {manager: "backups", controller: "tools/backups",
			workloads: []running{{namespace: "ci", name: "deployer", roleIn: []string{""}, access: writes}, {namespace: "tools", name: "backups"}}},
	} {
		t.Run(name, func(t *testing.T) {
			o := &kube.Object{Kind: kube.Kind{GroupKind: schema.GroupKind{Group: "acid.example.com", Kind: "Postgres"}, Plural: "postgreses"}}
			o.Namespace = "shop"
			clues := newClues(o, c.manager, "example.com")
			var suspects []suspect
			for _, r := range c.workloads {
				w := &workload{Ref: kube.Ref{Namespace: r.namespace, Name: r.name}, podSpec: podSpec{Containers: []container{r.container}}}
				s := suspect{ref: w.Ref, workload: w, account: w.account(), access: r.access}
				var roles []boundRole
				for _, namespace := range r.roleIn {
					roles = append(roles, boundRole{namespace: namespace})
				}
				if clues.weigh(&s, roles); s.strength > unrelated {
					suspects = append(suspects, s)
				}
			}
			v := clues.judge(suspects)
			var controller string
			var candidates []string
			if v.controller != nil {
				controller = v.controller.ref.Namespace + "/" + v.controller.ref.Name
			}
			for _, s := range v.candidates {
				candidates = append(candidates, s.ref.Namespace+"/"+s.ref.Name)
			}
			g := NewWithT(t)
			g.Expect(controller).To(Equal(c.controller))
			g.Expect(candidates).To(Equal(c.candidates))
		})
	}
}
