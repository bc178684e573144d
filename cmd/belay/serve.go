package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/service"
)

func newServeCommand() *cobra.Command {
	var opts service.Options
	var level, format string
	loading, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the webhooks and controllers",
		Long: `Run the webhooks and controllers.

With --local, Belay runs from a workstation against the current kubeconfig, whose
API server must be on the same host. It applies the CRDs, makes its own
certificate, listens on free loopback ports and elects no leader. Its webhooks
stay registered when it stops; "belay uninstall" removes them.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Local {
				localDefaults(cmd, &opts)
			}
			log, err := newLogger(cmd.ErrOrStderr(), level, format)
			if err = errors.Join(err, checkServeFlags(opts)); err != nil {
				return err
			}
			cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster: %w", err)
			}
			if opts.PprofAddress == "" {
				// Nobody could read the heap profile, whose tables take a megabyte or two.
				runtime.MemProfileRate = 0
			}
			ctrllog.SetLogger(log)
			klog.SetLogger(log)
			// net/http reports failed handshakes through the standard logger.
			slog.SetDefault(slog.New(logr.ToSlogHandler(log)))
			return service.Run(cmd.Context(), cfg, opts, log)
		},
	}
	f := cmd.Flags()
	f.StringVar(&loading.ExplicitPath, "kubeconfig", "", "kubeconfig file; the default is $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount")
	f.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context")
	f.BoolVar(&opts.Local, "local", false, "run from a workstation, beside the API server")
	f.StringVar(&opts.Namespace, "namespace", os.Getenv("POD_NAMESPACE"), "Belay's own namespace; the default is $POD_NAMESPACE")
	f.StringVar(&opts.WebhookAddress, "webhook-bind-address", ":9443", "address of the webhooks")
	f.StringVar(&opts.WebhookService, "webhook-service", "belay", "Service, in Belay's namespace, whose port 443 leads to the webhooks")
	f.StringVar(&opts.WebhookURL, "webhook-url", "", "https URL at which the API server reaches the webhooks, in place of the Service")
	f.Var(metadataFlag{&opts.WebhookLabels, metav1validation.ValidateLabels}, "webhook-label", "label to keep on both webhook configurations; may be repeated")
	f.Var(metadataFlag{&opts.WebhookAnnotations, apivalidation.ValidateAnnotations}, "webhook-annotation", "annotation to keep on both webhook configurations; may be repeated")
	f.StringVar(&opts.WebhookOwnerRole, "webhook-owner-role", "", "ClusterRole with which the webhook configurations go, in place of Belay's namespace")
	f.StringArrayVar(&opts.Callers.ControllerManagers, "controller-manager-user", nil, "username of the controller manager, if it is not one of Kubernetes' usual ones; may be repeated")
	f.StringVar(&opts.CertDir, "cert-dir", "", "folder with tls.crt, tls.key and ca.crt, which are reloaded when they change")
	f.StringVar(&opts.Certificate, "certificate", "", "cert-manager Certificate, in Belay's namespace, that fills --cert-dir")
	f.StringVar(&opts.ClientCAFile, "client-ca-file", "", "accept only webhook calls with a client certificate from this CA")
	f.StringVar(&opts.ClientName, "client-name", "", "accept only the client certificate with this name")
	f.StringVar(&opts.HealthAddress, "health-bind-address", ":8081", "address of /healthz and /readyz")
	f.StringVar(&opts.MetricsAddress, "metrics-bind-address", ":8443", `address of /metrics, behind Kubernetes authentication; "0" turns it off`)
	f.StringVar(&opts.PprofAddress, "pprof-bind-address", "", "address of /debug/pprof, which has no authentication, so keep it on 127.0.0.1; off by default")
	f.BoolVar(&opts.LeaderElect, "leader-elect", true, "run the controllers only on the replica that holds the Lease")
	f.IntVar(&opts.Concurrency, "concurrency", 16, "patches and deletes in flight at once")
	f.DurationVar(&opts.Drain, "drain", 5*time.Second, "how long to go on answering after SIGTERM")
	f.DurationVar(&opts.StuckAfter, "stuck-after", 10*time.Minute, "report what has been terminating for this long; 0 turns the report off")
	f.StringVar(&level, "log-level", "info", "info or debug")
	f.StringVar(&format, "log-format", "json", "json or text")
	return cmd
}

// localDefaults clears the defaults that are meant for a Pod.
func localDefaults(cmd *cobra.Command, opts *service.Options) {
	for flag, reset := range map[string]func(){
		"namespace":            func() { opts.Namespace = "" },
		"webhook-bind-address": func() { opts.WebhookAddress = "" },
		"health-bind-address":  func() { opts.HealthAddress = "" },
		"metrics-bind-address": func() { opts.MetricsAddress = "" },
		"leader-elect":         func() { opts.LeaderElect = false },
		"drain":                func() { opts.Drain = 0 },
	} {
		if !cmd.Flags().Changed(flag) {
			reset()
		}
	}
}

func checkServeFlags(opts service.Options) error {
	switch {
	case opts.Concurrency < 1:
		return errors.New("--concurrency must be at least 1")
	case opts.StuckAfter != 0 && opts.StuckAfter < time.Second:
		return errors.New("--stuck-after must be at least 1s, or 0 to turn the report off")
	case opts.ClientName != "" && opts.ClientCAFile == "":
		return errors.New("--client-name needs --client-ca-file")
	case opts.Namespace == "" && (!opts.Local || opts.LeaderElect):
		return errors.New("set --namespace to Belay's own namespace, or run from a workstation with --local")
	case opts.CertDir == "" && !opts.Local:
		return errors.New("set --cert-dir to the folder with the serving certificate, or run from a workstation with --local")
	}
	return nil
}

func newLogger(out io.Writer, level, format string) (logr.Logger, error) {
	// logr's V(1) is slog's level -1; anything lower is client-go's request tracing, which can print Secrets.
	levels := map[string]slog.Level{"info": slog.LevelInfo, "debug": -1}
	lowest, ok := levels[level]
	if !ok {
		return logr.Logger{}, fmt.Errorf("--log-level must be info or debug, not %q", level)
	}
	opts := &slog.HandlerOptions{Level: lowest, ReplaceAttr: nameDebugLevel}
	switch format {
	case "json":
		return logr.FromSlogHandler(slog.NewJSONHandler(out, opts)), nil
	case "text":
		return logr.FromSlogHandler(slog.NewTextHandler(out, opts)), nil
	}
	return logr.Logger{}, fmt.Errorf("--log-format must be json or text, not %q", format)
}

// nameDebugLevel keeps slog from calling level -1 "DEBUG+3".
func nameDebugLevel(groups []string, a slog.Attr) slog.Attr {
	if len(groups) == 0 && a.Key == slog.LevelKey {
		if level, ok := a.Value.Any().(slog.Level); ok && level < slog.LevelInfo {
			return slog.Any(a.Key, slog.LevelDebug)
		}
	}
	return a
}
