package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
)

// requestTimeout keeps an API that hangs from hanging the command too.
const requestTimeout = time.Minute

// clusterFlags are kubectl's flags for reaching a cluster.
type clusterFlags struct {
	*genericclioptions.ConfigFlags
	allNamespaces bool
	// from has the files that stand in for the cluster, if any do.
	from []string
}

func addClusterFlags(cmd *cobra.Command, namespaced bool) *clusterFlags {
	f := &clusterFlags{ConfigFlags: genericclioptions.NewConfigFlags(true)}
	f.CacheDir = nil
	if !namespaced {
		f.Namespace = nil
	}
	f.AddFlags(cmd.Flags())
	cmd.Flags().Lookup("request-timeout").Usage = "How long to wait for each request, such as 30s; 0 waits for ever"
	cmd.Flags().Lookup("request-timeout").DefValue = requestTimeout.String()
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := f.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	if namespaced {
		_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeNamespaces)
	}
	return f
}

func (f *clusterFlags) addAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Cover every namespace, and cluster-scoped objects")
}

func (f *clusterFlags) connect(cmd *cobra.Command) (*kube.Reader, error) {
	if len(f.from) > 0 {
		return f.open(cmd)
	}
	// What client-go would log comes back as errors and blind spots, and is not safe to print raw.
	klog.SetLogger(logr.Discard())
	config, err := f.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// client-go would fall back on localhost:8080, and report only that nothing answers there.
	raw, _ := f.ToRawKubeConfigLoader().RawConfig()
	chosen := *f.APIServer != "" || raw.CurrentContext != "" || *f.Context != ""
	if config.Host == clientcmd.ClusterDefaults.Server && !chosen {
		return nil, errors.New("no cluster is chosen: set $KUBECONFIG, or pass --kubeconfig or --context")
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if !cmd.Flags().Changed("request-timeout") {
		config.Timeout = requestTimeout
	}
	c, err := kube.Connect(cmd.Context(), config)
	if err != nil {
		return nil, err
	}
	c.Progress = display.Progress(cmd.ErrOrStderr(), "Listed %d of %d kinds")
	return c, nil
}

// scope is the namespace that a listing covers; empty means all.
func (f *clusterFlags) scope() (string, error) {
	if f.allNamespaces {
		return "", nil
	}
	// Files are not the cluster of the kubeconfig, so its namespace doesn't apply.
	if len(f.from) > 0 {
		return cmp.Or(*f.Namespace, metav1.NamespaceDefault), nil
	}
	namespace, _, err := f.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// forSuggestions repeats the flags that choose the cluster and the user, but no credential.
func (*clusterFlags) forSuggestions(cmd *cobra.Command) []string {
	var args []string
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			args = append(args, "--"+name+"="+flag.Value.String())
		}
	}
	return args
}

// target is the object that a command's arguments name.
type target struct {
	kind            kube.Kind
	namespace, name string
}

// resolve reads KIND/NAME, KIND NAME and KIND/NAMESPACE/NAME.
func (f *clusterFlags) resolve(c *kube.Reader, args []string) (t target, err error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	withNamespace := len(parts) == 3 && len(args) == 1
	wellFormed := len(parts) == 2 || withNamespace
	if !wellFormed || slices.Contains(parts, "") {
		return t, fmt.Errorf("name one object as KIND/NAME or KIND/NAMESPACE/NAME, not %q", strings.Join(args, " "))
	}
	if t.kind, err = c.Resolve(parts[0]); err != nil {
		return t, err
	}
	t.name = parts[len(parts)-1]
	switch {
	case len(parts) == 3 && !t.kind.Namespaced:
		err = fmt.Errorf("a %s has no namespace: write %s/%s", t.kind.Kind, parts[0], t.name)
	case len(parts) == 3 && *f.Namespace != "" && *f.Namespace != parts[1]:
		err = fmt.Errorf("%s is not in namespace %q", args[0], *f.Namespace)
	case len(parts) == 3:
		t.namespace = parts[1]
	case t.kind.Namespaced && f.allNamespaces:
		err = errors.New("an object can't be named across all namespaces: use -n")
	case t.kind.Namespaced:
		t.namespace, err = f.scope()
	}
	return t, err
}

// get reads the object that the arguments name.
func (f *clusterFlags) get(ctx context.Context, c *kube.Reader, args []string) (*kube.Object, error) {
	t, err := f.resolve(c, args)
	if err != nil {
		return nil, err
	}
	o, err := c.Get(ctx, t.kind, t.namespace, t.name)
	return o, t.locate(err)
}

// locate adds the namespace to "not found", since a forgotten -n is the usual cause.
func (t target) locate(err error) error {
	if errors.Is(err, cluster.ErrNotInFiles) {
		return fmt.Errorf("%s is %w", kube.Ref{Kind: t.kind.Kind, Namespace: t.namespace, Name: t.name}, err)
	}
	if kube.Absent(err) && t.namespace != "" {
		return fmt.Errorf("%w in namespace %q", err, t.namespace)
	}
	return err
}
