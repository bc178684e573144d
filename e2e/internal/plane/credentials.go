package plane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/loopback"
)

func (p *Plane) writeCredentials(context.Context) (err error) {
	if p.apiAddress, err = loopback.Address(); err != nil {
		return err
	}
	ca, err := loopback.WriteCertificate(p.path("pki"))
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	admin, controllers := rand.Text(), rand.Text()
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n%s,system:kube-controller-manager,controllers\n", admin, controllers)
	config := func(token string) *rest.Config {
		return &rest.Config{Host: "https://" + p.apiAddress, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
	}
	if err := errors.Join(
		os.WriteFile(p.path("pki", "accounts.key"), signingKey, 0o600),
		os.WriteFile(p.path("pki", "tokens.csv"), tokens, 0o600),
		cluster.WriteKubeconfig(p.path("kubeconfig"), config(admin)),
		cluster.WriteKubeconfig(p.path("pki", "controllers.kubeconfig"), config(controllers)),
	); err != nil {
		return err
	}
	p.Cluster, err = cluster.Connect(p.path("kubeconfig"))
	return err
}
