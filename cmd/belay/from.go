package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cluster/files"
	"belay.dev/belay/internal/kube"
)

// addFrom lets a command that only reads take files in place of a cluster.
func (f *clusterFlags) addFrom(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.from, "from", nil, "Read this file or folder in place of a cluster: a snapshot, an export or manifests; - is standard input")
}

// open reads the files of --from.
func (f *clusterFlags) open(cmd *cobra.Command) (*kube.Reader, error) {
	if policies, _ := cmd.Flags().GetStringSlice("filename"); slices.Contains(policies, "-") && slices.Contains(f.from, "-") {
		return nil, errors.New("-f and --from can't both read standard input")
	}
	source, skipped, err := files.Read(files.Input{Paths: f.from, Stdin: cmd.InOrStdin(), Namespace: *f.Namespace})
	var problems files.Problems
	if errors.As(err, &problems) {
		return nil, failOn(cmd, problems)
	}
	if err != nil {
		return nil, err
	}
	if len(skipped) > 0 {
		display.NewPrinter(cmd.ErrOrStderr()).Linef("note: skipped what is not a Kubernetes object: %s", display.Names(skipped, 3))
	}
	return kube.Open(cmd.Context(), source)
}
