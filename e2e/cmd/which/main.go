// Command which prints the paths of programs that the Makefile needs, installing them first if need be.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"belay.dev/belay/e2e/internal/programs"
)

var known = []programs.Program{
	programs.Etcd, programs.APIServer, programs.ControllerManager, programs.Kubectl, programs.Helm, programs.Actionlint, programs.Linter,
	programs.Goreleaser, programs.Scheduler,
}

func main() {
	for _, name := range os.Args[1:] {
		path, err := find(name)
		if err != nil {
			fmt.Fprintln(os.Stderr, "error:", err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}

func find(name string) (string, error) {
	i := slices.IndexFunc(known, func(p programs.Program) bool { return p.Name == name })
	if i < 0 {
		return "", fmt.Errorf("no version of %q is pinned", name)
	}
	return known[i].Find(context.Background())
}
