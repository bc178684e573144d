package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	deletion "belay.dev/belay/internal/cli/delete"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policyfile"
)

// selectionFlags are the ways in which belay delete is told what to delete.
type selectionFlags struct {
	cluster                        *clusterFlags
	files                          *fileFlags
	kustomization, labels, release string
}

func addSelectionFlags(cmd *cobra.Command, cluster *clusterFlags, files *fileFlags) *selectionFlags {
	f := &selectionFlags{cluster: cluster, files: files}
	cmd.Flags().StringVarP(&f.kustomization, "kustomize", "k", "", "Folder with a kustomization")
	cmd.Flags().StringVarP(&f.labels, "selector", "l", "", "Labels of the objects, whose kinds are given as KIND[,KIND]")
	cmd.Flags().StringVar(&f.release, "release", "", "Helm release whose dependents to delete, before helm uninstall")
	cmd.Flags().BoolVarP(&cluster.allNamespaces, "all-namespaces", "A", false, "With -l, select in every namespace")
	return f
}

// read connects to the cluster, and reads the selected objects.
func (f *selectionFlags) read(cmd *cobra.Command, args []string) (c *kube.Reader, s deletion.Selection, err error) {
	if err := f.check(args); err != nil {
		return nil, s, err
	}
	manifests, err := f.manifests(cmd)
	if err != nil {
		return nil, s, err
	}
	if c, err = f.cluster.connect(cmd); err != nil {
		return nil, s, err
	}
	namespace, err := f.cluster.scope()
	switch {
	case err != nil:
	case f.release != "":
		s, err = deletion.SelectRelease(cmd.Context(), c, namespace, f.release)
	case f.labels != "":
		s, err = f.labelled(cmd, c, args[0], namespace)
	case len(args) > 0:
		s, err = f.named(cmd, c, args)
	default:
		s, err = deletion.Select(cmd.Context(), c, manifests, namespace, cmd.Flags().Changed("namespace"))
	}
	return c, s, err
}

func (f *selectionFlags) check(args []string) error {
	ways := []bool{len(args) > 0, len(f.files.paths) > 0, f.kustomization != "", f.release != ""}
	switch {
	case len(slices.DeleteFunc(ways, func(used bool) bool { return !used })) != 1:
		return errors.New("name objects as KIND/NAME, or use one of -f, -k and --release")
	case f.labels != "" && (len(args) != 1 || strings.Contains(args[0], "/")):
		return errors.New("-l takes kinds and no names, as in: belay delete secrets,configmaps -l app=web")
	case f.labels == "" && f.cluster.allNamespaces:
		return errors.New("-A needs -l")
	}
	return nil
}

// manifests reads -f or -k, and is empty without them.
func (f *selectionFlags) manifests(cmd *cobra.Command) ([]policyfile.Manifest, error) {
	paths, input := f.files.paths, cmd.InOrStdin()
	if f.kustomization != "" {
		built, err := kustomize(f.kustomization)
		if err != nil {
			return nil, fmt.Errorf("building %s: %w", f.kustomization, err)
		}
		paths, input = []string{"-"}, bytes.NewReader(built)
	}
	if len(paths) == 0 {
		return nil, nil
	}
	manifests, problems, err := policyfile.Manifests(paths, f.files.recursive, input)
	if err = cmp.Or(err, failOn(cmd, problems)); err != nil {
		return nil, err
	}
	if len(manifests) == 0 {
		return nil, fmt.Errorf("no object in %s", cmp.Or(f.kustomization, strings.Join(paths, ", ")))
	}
	for i := range manifests {
		if f.kustomization != "" {
			manifests[i].Place = policyfile.Place{File: f.kustomization}
		}
	}
	return manifests, nil
}

func kustomize(folder string) ([]byte, error) {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), folder)
	if err != nil {
		return nil, err
	}
	return resources.AsYaml()
}

func (f *selectionFlags) labelled(cmd *cobra.Command, c *kube.Reader, names, namespace string) (deletion.Selection, error) {
	var kinds []kube.Kind
	for name := range strings.SplitSeq(names, ",") {
		kind, err := c.Resolve(name)
		if err != nil {
			return deletion.Selection{}, err
		}
		kinds = append(kinds, kind)
	}
	return deletion.SelectLabelled(cmd.Context(), c, kinds, namespace, f.labels)
}

// named reads KIND/NAME... and KIND NAME...
func (f *selectionFlags) named(cmd *cobra.Command, c *kube.Reader, args []string) (s deletion.Selection, _ error) {
	var kind []string
	if len(args) > 1 && !strings.Contains(args[0], "/") {
		kind, args = args[:1], args[1:]
	}
	for _, arg := range args {
		t, err := f.cluster.resolve(c, append(slices.Clone(kind), arg))
		if err == nil {
			err = s.Add(cmd.Context(), c, t.kind, t.namespace, t.name)
		}
		if err != nil {
			return s, err
		}
	}
	return s, nil
}
