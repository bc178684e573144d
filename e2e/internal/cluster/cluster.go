// Package cluster acts on a cluster of which it knows only a kubeconfig. It
// returns errors and doesn't import testing, so the demo and the benchmarks use it too.
package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/policy/v1alpha1"
)

// Patience is how long a wait lasts before it fails. It is generous because test machines are often overloaded.
const Patience = 2 * time.Minute

// Scheme knows the built-in kinds, CustomResourceDefinition and the policies.
var Scheme = runtime.NewScheme()

func init() {
	utilruntime.Must(clientgoscheme.AddToScheme(Scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(Scheme))
	utilruntime.Must(v1alpha1.AddToScheme(Scheme))
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())
}

// Cluster is a connection as one user. Its clients have no cache and no rate limit.
type Cluster struct {
	// Kubeconfig is the file that Connect read. It is empty for other users' connections.
	Kubeconfig string
	Config     *rest.Config
	Client     client.WithWatch
	Clientset  kubernetes.Interface
}

// Connect reads a kubeconfig. It sends no request.
func Connect(kubeconfig string) (*Cluster, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	c, err := ForConfig(config)
	if err != nil {
		return nil, err
	}
	c.Kubeconfig = kubeconfig
	return c, nil
}

// ForConfig makes the clients for a config.
func ForConfig(config *rest.Config) (_ *Cluster, err error) {
	c := &Cluster{Config: rest.CopyConfig(config)}
	c.Config.QPS = -1
	c.Config.WarningHandlerWithContext = contextWarnings{}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: Scheme}); err != nil {
		return nil, err
	}
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	return c, err
}

// WriteKubeconfig writes the server, CA and token of config to a file.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "belay-e2e"
	server := &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData, CertificateAuthority: config.CAFile}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// Await polls until check succeeds. After Patience it returns check's last error.
func Await(ctx context.Context, check func(context.Context) error) error {
	return AwaitUpTo(ctx, Patience, check)
}

// AwaitUpTo is Await with another limit.
func AwaitUpTo(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return Poll(ctx, check)
}

// Poll is Await for as long as the context lasts.
func Poll(ctx context.Context, check func(context.Context) error) error {
	var last error
	// On a busy machine waits are long, and quick polls would make them longer still.
	for pause := 40 * time.Millisecond; ; pause = min(2*pause, 750*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", ctx.Err(), last)
		case <-time.After(pause):
		}
	}
}
