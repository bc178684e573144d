package founding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
)

var deletedNamespace = Scenario{
	Letter: "G", Name: "DeletedNamespace", Title: "A database that comes back empty", LocalDisks: true,
	Story: `A namespace with a database's claim in it is deleted by mistake.
Git brings the manifests back, but the disk was destroyed with the claim.`,
	play: func(s *stage) {
		s.policy("volumes", `
apiVersion: belay.dev/v1alpha1
kind: RecoveryPolicy
metadata: {name: $NAME}
spec:
  keepFor: 24h
  namespaceSelector: {matchLabels: {$RUN}}`)

		const orders = "1,042 orders"
		ns := s.namespace("shop")
		s.do(func() error { return s.Cluster.InstallHostPathClass(s.ctx) })
		s.create(cluster.HostPathClaim(ns.Name, "data"))
		// file finds the database's file on whichever volume the claim is bound to.
		file := func(ctx context.Context) (string, error) {
			volume, err := s.Cluster.AwaitVolume(ctx, cluster.HostPathClaim(ns.Name, "data"))
			if err != nil {
				return "", err
			}
			s.undo = append(s.undo, func() error { return os.RemoveAll(volume.Spec.HostPath.Path) })
			return filepath.Join(volume.Spec.HostPath.Path, "orders"), nil
		}
		data := func(ctx context.Context) (string, error) {
			path, err := file(ctx)
			if err != nil {
				return "", err
			}
			content, err := os.ReadFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				return "empty", nil
			}
			return string(content), err
		}
		s.say("The claim data is bound to a volume, and the database writes to it.")
		s.do(func() error {
			path, err := file(s.ctx)
			return errors.Join(err, os.WriteFile(path, []byte(orders), 0o600))
		})
		s.see("the disk", data, always(orders))

		s.say("kubectl delete namespace %s", ns.Name)
		s.delete(ns)
		s.see("the namespace", s.state(ns), always(gone))

		if s.WithBelay {
			s.say("belay restore -n %s --yes", ns.Name)
			s.do(func() error { return s.runBelay("restore", "-n", ns.Name, "--yes") })
		}
		s.say("The manifests are applied again.")
		for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}, cluster.HostPathClaim(ns.Name, "data")} {
			s.do(func() error { return client.IgnoreAlreadyExists(s.Cluster.Client.Create(s.ctx, obj)) })
		}
		s.see("the disk", data, outcome{without: "empty", with: orders})
	},
}

func (s *stage) runBelay(args ...string) error {
	belay, err := programs.Belay(s.ctx)
	if err != nil {
		return err
	}
	if out, err := exec.CommandContext(s.ctx, belay, append(args, "--kubeconfig="+s.Cluster.Kubeconfig)...).CombinedOutput(); err != nil {
		return fmt.Errorf("belay %s: %w: %s", args[0], err, out)
	}
	return nil
}
