package why

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
)

func TestWhichWorkloadsAreSuspected(t *testing.T) {
	kind := kube.Kind{GroupKind: schema.GroupKind{Group: "acid.example.com", Kind: "Postgres"}, Plural: "postgreses"}
	for name, c := range map[string]struct {
		manager, workload string
		container         corev1.Container
		granted, want     bool
	}{
		"named as the field manager":    {manager: "backups", workload: "backups", want: true},
		"its image is the program":      {manager: "backups", workload: "a", container: corev1.Container{Image: "registry.invalid:5000/team/backups@sha256:00"}, want: true},
		"its role names the kind":       {manager: "manager", workload: "controller-manager", granted: true, want: true},
		"a common program and the kind": {manager: "manager", workload: "postgres-operator", container: corev1.Container{Command: []string{"/manager"}}, want: true},
		"only a common program":         {manager: "manager", workload: "dns-operator", container: corev1.Container{Command: []string{"/manager"}}},
		"only a similar name":           {manager: "kubectl-create", workload: "postgres"},
		"no field manager":              {workload: "web"},
	} {
		w := &workload{Ref: kube.Ref{Namespace: "tools", Name: c.workload}}
		w.template.Spec.Containers = []corev1.Container{c.container}
		s, clues := &suspect{ref: w.Ref, workload: w, account: w.account()}, cluesOf(&kube.Object{Kind: kind}, "example.com/backup")
		clues.manager = c.manager
		clues.weigh(s, kind, c.granted)
		NewWithT(t).Expect(s.weight >= weightNeeded).To(Equal(c.want), name)
	}
}

func TestParseOperator(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]string{
		"tools/db": "Deployment/tools/db", "sts/tools/db": "StatefulSet/tools/db", "Deployment/tools/db": "Deployment/tools/db",
		"system:serviceaccount:tools:db": "ServiceAccount/tools/db",
	} {
		g.Expect(ParseOperator(text)).To(WithTransform((*Operator).String, Equal(want)))
	}
	for _, text := range []string{"db", "deploy/db", "pod/tools/db", "sa//db", "system:serviceaccount:tools"} {
		g.Expect(ParseOperator(text)).Error().To(HaveOccurred(), text)
	}
}
