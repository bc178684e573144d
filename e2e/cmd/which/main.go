// Command which prints the path of a program that the Makefile needs, installing it first if need be.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"belay.dev/belay/e2e/internal/programs"
)

var (
	actionlint = programs.Program{Name: "actionlint", Conda: "actionlint=1.7.12"}
	linter     = programs.Program{Name: "golangci-lint", Conda: "golangci-lint=2.12.2"}
)

func main() {
	path, err := find(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Println(path)
}

func find(args []string) (string, error) {
	for _, program := range []programs.Program{programs.Helm, actionlint, linter} {
		if len(args) == 1 && args[0] == program.Name {
			return program.Find(context.Background())
		}
	}
	return "", errors.New("usage: which helm|actionlint|golangci-lint")
}
