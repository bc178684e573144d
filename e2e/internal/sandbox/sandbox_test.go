package sandbox

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAShellInTheSandboxHasKubectlAndARunningBelay(t *testing.T) {
	g := NewWithT(t)
	s, err := Start(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(s.Close()).To(Succeed()) })

	shell := exec.CommandContext(t.Context(), "bash", "-ec", `
kubectl apply -f - <<'END'
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: copies}
spec: {children: {kinds: [{kind: Secret}]}, owner: {kind: ConfigMap}}
END
kubectl wait --for=condition=Ready ownershippolicy/copies --timeout=2m
belay orphans -A
kubectl belay version`)
	shell.Env = append(s.Environ(), "KUBECACHEDIR="+t.TempDir())
	out, err := shell.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), string(out))
}
