package service

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/v1alpha1"
)

// prepareLocal does what the chart does in a cluster: it applies the CRDs and chooses the addresses.
func prepareLocal(ctx context.Context, cfg *rest.Config, opts *Options) error {
	api, err := kube.NewClient(cfg)
	if err != nil {
		return err
	}
	if err := applyDefinitions(ctx, api); err != nil {
		return err
	}
	for _, address := range []*string{&opts.WebhookAddress, &opts.HealthAddress, &opts.MetricsAddress} {
		if *address != "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		// Each stays open until all are chosen, so that they differ.
		defer func() { _ = listener.Close() }()
		*address = listener.Addr().String()
	}
	if opts.WebhookURL == "" {
		host, port, _ := net.SplitHostPort(opts.WebhookAddress)
		if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
			host = "127.0.0.1"
		}
		opts.WebhookURL = "https://" + net.JoinHostPort(host, port)
	}
	return nil
}

func applyDefinitions(ctx context.Context, api *kube.Client) error {
	files, err := fs.Glob(crd.Files, "*.yaml")
	if err != nil {
		return err
	}
	for _, file := range files {
		manifest, err := crd.Files.ReadFile(file)
		var definition metav1.PartialObjectMetadata
		if err == nil {
			err = yaml.Unmarshal(manifest, &definition)
		}
		if err == nil {
			_, err = api.Metadata.Resource(kube.Definitions).Patch(ctx, definition.Name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: write.FieldManager, Force: new(true)})
		}
		if err != nil {
			return fmt.Errorf("applying the CRD in %s: %w", file, err)
		}
	}
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		kinds, _, _ := api.Discover()
		served := 0
		for kind := range kinds {
			if kind.Group == v1alpha1.GroupVersion.Group {
				served++
			}
		}
		return served >= len(files), nil
	}); err != nil {
		return fmt.Errorf("waiting for the CRDs to be served: %w", err)
	}
	return nil
}
