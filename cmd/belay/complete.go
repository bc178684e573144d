package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/kube"
)

// completionTimeout is as long as anyone waits after pressing Tab.
const completionTimeout = 5 * time.Second

func (f *clusterFlags) complete(cmd *cobra.Command, offer func(*kube.Reader) []string) []string {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	c, err := f.connect(cmd)
	if err != nil {
		return nil
	}
	c.Progress = nil
	return offer(c)
}

// completeObject offers KIND/ and then KIND/NAME.
func (f *clusterFlags) completeObject(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	kindName, _, slash := strings.Cut(typed, "/")
	prefix := kindName + "/"
	switch {
	case len(args) == 0 && !slash:
		return f.complete(cmd, func(c *kube.Reader) (kinds []string) {
			for _, kind := range c.Kinds() {
				if strings.HasPrefix(kind.Resource(), typed) {
					kinds = append(kinds, kind.Resource()+"/")
				}
			}
			return kinds
		}), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	case len(args) == 1 && !strings.Contains(args[0], "/"):
		kindName, prefix = args[0], ""
	case len(args) > 0:
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.completeNames(cmd, kindName, prefix, typed)
}

func (f *clusterFlags) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.completeNames(cmd, "namespaces", "", typed)
}

func (f *clusterFlags) completeNames(cmd *cobra.Command, kindName, prefix, typed string) ([]string, cobra.ShellCompDirective) {
	return f.complete(cmd, func(c *kube.Reader) (names []string) {
		kind, err := c.Resolve(kindName)
		if err != nil {
			return nil
		}
		query := kube.Query{Kinds: []kube.Kind{kind}}
		if kind.Namespaced {
			query.Namespace, _ = f.scope()
		}
		objects, _ := c.List(cmd.Context(), query)
		for _, o := range objects {
			// Completion scripts expand what they are given, so a name that needs quoting is left out.
			if strings.HasPrefix(prefix+o.Name, typed) && safetext.Command(o.Name) == o.Name {
				names = append(names, prefix+o.Name)
			}
		}
		return names
	}), cobra.ShellCompDirectiveNoFileComp
}
