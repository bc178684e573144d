package plane

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/process"
	"belay.dev/belay/e2e/internal/programs"
)

var controllers = []string{
	"namespace", "garbagecollector", "serviceaccount", "serviceaccount-token", "root-ca-cert-publisher",
	"clusterrole-aggregation", "pvc-protection", "pv-protection", "persistentvolume-binder", "resourcequota",
	"deployment", "replicaset", "statefulset", "job",
}

func (p *Plane) run(ctx context.Context, program programs.Program, extra []string, flags ...string) (*process.Process, error) {
	path, err := program.Find(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, slices.Concat(flags, extra)...)
	if !p.options.Measured {
		cmd.Env = append(cmd.Environ(), "GOGC=300")
	}
	return process.StartCommand(p.path(program.Name+".log"), cmd)
}

func (p *Plane) startEtcd(ctx context.Context) (err error) {
	if p.etcdAddress, err = loopback.Address(); err != nil {
		return err
	}
	peer, err := loopback.Address()
	if err != nil {
		return err
	}
	p.etcd, err = p.run(ctx, programs.Etcd, p.options.EtcdFlags,
		"--data-dir="+p.path("etcd"),
		"--listen-client-urls=http://"+p.etcdAddress,
		"--advertise-client-urls=http://"+p.etcdAddress,
		"--listen-peer-urls=http://"+peer,
		"--initial-advertise-peer-urls=http://"+peer,
		"--initial-cluster=default=http://"+peer,
		"--unsafe-no-fsync",
	)
	if err != nil {
		return err
	}
	return p.etcd.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.etcdAddress)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// StartAPIServer starts the API server, always at the same address, and waits until it is ready.
func (p *Plane) StartAPIServer(ctx context.Context) error {
	if !p.apiServer.Running() {
		host, port, err := net.SplitHostPort(p.apiAddress)
		if err != nil {
			return err
		}
		p.apiServer, err = p.run(ctx, programs.APIServer, p.options.APIServerFlags,
			"--etcd-servers=http://"+p.etcdAddress,
			"--bind-address="+host,
			"--secure-port="+port,
			"--tls-cert-file="+p.path("pki", "tls.crt"),
			"--tls-private-key-file="+p.path("pki", "tls.key"),
			"--token-auth-file="+p.path("pki", "tokens.csv"),
			"--authorization-mode=RBAC",
			"--service-account-issuer=https://"+p.apiAddress,
			"--service-account-key-file="+p.path("pki", "accounts.key"),
			"--service-account-signing-key-file="+p.path("pki", "accounts.key"),
			// With Services on loopback too, nothing that the API server dials leaves the machine.
			"--advertise-address="+host,
			"--service-cluster-ip-range=127.77.0.0/16",
			"--endpoint-reconciler-type=none",
		)
		if err != nil {
			return err
		}
	}
	return p.apiServer.Await(ctx, func(ctx context.Context) error {
		return p.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// KillAPIServer ends the API server with SIGKILL.
func (p *Plane) KillAPIServer() { p.apiServer.Kill() }

// RestartAPIServer kills the API server and starts it again.
func (p *Plane) RestartAPIServer(ctx context.Context) error {
	p.KillAPIServer()
	return p.StartAPIServer(ctx)
}

// APIServerPID is the API server's process id.
func (p *Plane) APIServerPID() int { return p.apiServer.PID() }

// StartControllerManager starts the controller manager and waits until it is at work.
func (p *Plane) StartControllerManager(ctx context.Context) (err error) {
	if !p.controllerManager.Running() {
		p.controllerManager, err = p.run(ctx, programs.ControllerManager, p.options.ControllerManagerFlags,
			"--kubeconfig="+p.path("pki", "controllers.kubeconfig"),
			"--controllers="+strings.Join(controllers, ","),
			"--use-service-account-credentials",
			"--service-account-private-key-file="+p.path("pki", "accounts.key"),
			"--root-ca-file="+p.path("pki", "ca.crt"),
			"--enable-hostpath-provisioner",
			"--leader-elect=false",
			"--secure-port=0",
		)
		if err != nil {
			return err
		}
	}
	return p.controllerManager.Await(ctx, func(ctx context.Context) error {
		var view rbacv1.ClusterRole
		if err := p.Client.Get(ctx, client.ObjectKey{Name: "view"}, &view); err != nil {
			return err
		}
		if len(view.Rules) == 0 {
			return errors.New("ClusterRoles are not aggregated yet")
		}
		return p.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "default"}, &corev1.ServiceAccount{})
	})
}

// KillControllerManager ends the controller manager with SIGKILL.
func (p *Plane) KillControllerManager() { p.controllerManager.Kill() }
