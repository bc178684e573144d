// Command generate records a release's Go API and CRDs for the package compat.
//
//	generate RELEASE_FOLDER OUTPUT_FOLDER
package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "belay.dev/belay"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: generate RELEASE_FOLDER OUTPUT_FOLDER")
	}
	release, output := args[0], args[1]
	packages, err := load(release, "./certs", "./config/...", "./policy/...", "./webhooks")
	if err != nil {
		return err
	}
	source, err := useAll(packages)
	if err != nil {
		return err
	}
	testdata := filepath.Join(output, "testdata")
	if err := os.MkdirAll(testdata, 0o755); err != nil {
		return err
	}
	definitions, err := filepath.Glob(filepath.Join(release, "config", "crd", "*.yaml"))
	if err != nil {
		return err
	}
	for _, path := range definitions {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(testdata, filepath.Base(path)), content, 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(output, "released_test.go"), source, 0o644)
}

// load compiles the packages in dir, and returns those that another module can import.
func load(dir string, patterns ...string) ([]*types.Package, error) {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, patterns...)...)
	list.Dir, list.Stderr = dir, os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("compiling the release: %w", err)
	}
	compiled := map[string]string{}
	for line := range bytes.Lines(out) {
		if path, file, _ := strings.Cut(strings.TrimSpace(string(line)), " "); !isInternal(path) {
			compiled[path] = file
		}
	}
	reader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var packages []*types.Package
	for _, path := range slices.Sorted(maps.Keys(compiled)) {
		pkg, err := reader.Import(path)
		if err != nil {
			return nil, err
		}
		packages = append(packages, pkg)
	}
	return packages, nil
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }
