// Command release builds Belay's images and archives. The Makefile runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"

	"belay.dev/belay/tools/release"
)

var (
	root        = flag.String("root", "..", "the checkout")
	version     = flag.String("version", "", "the version; by default, Git's")
	platforms   = flag.String("platforms", "linux/amd64 linux/arm64", "what to build for")
	repository  = flag.String("image", release.LocalRepository, "the image's repository")
	downloadURL = flag.String("download-url", "", "where the krew manifest expects the archives")
	goreleaser  = flag.String("goreleaser", "goreleaser", "the program that makes the archives")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Arg(0))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, task string) error {
	if !slices.Contains([]string{"version", "image", "push", "dist"}, task) {
		return errors.New("usage: release [flags] version|image|push|dist")
	}
	source, err := release.Describe(ctx, *root, *version)
	if err != nil {
		return err
	}
	if task == "version" {
		fmt.Println(source.Version)
		return nil
	}
	if task == "push" && *repository == release.LocalRepository {
		return errors.New("name your registry: make push IMAGE=registry.example.com/belay")
	}
	tag, err := source.Tag(*repository)
	if err != nil {
		return err
	}
	targets, err := release.ParsePlatforms(*platforms)
	if err != nil {
		return err
	}
	dir := filepath.Join(*root, "dist", source.Version)
	if task == "dist" {
		dist := release.Dist{Goreleaser: *goreleaser, Platforms: targets, Repository: *repository, DownloadURL: *downloadURL}
		if err := dist.Write(ctx, source, dir); err != nil {
			return err
		}
		fmt.Println(dir)
		return nil
	}
	binaries, err := build(ctx, source, targets)
	if err != nil {
		return err
	}
	switch task {
	case "image":
		for _, binary := range binaries {
			path, err := source.SaveImage(dir, tag, binary)
			if err != nil {
				return err
			}
			fmt.Printf("%s holds %s\n", path, tag)
		}
	case "push":
		digest, err := source.Push(ctx, tag, binaries)
		if err != nil {
			return err
		}
		fmt.Printf("%s@%s\n", tag, digest)
	}
	return nil
}

func build(ctx context.Context, source release.Source, platforms []release.Platform) ([]release.Binary, error) {
	var binaries []release.Binary
	for _, platform := range platforms {
		fmt.Fprintf(os.Stderr, "Building %s for %s/%s; the first time takes minutes\n", source.Version, platform.OS, platform.Arch)
		binary, err := source.Build(ctx, platform)
		if err != nil {
			return nil, err
		}
		binaries = append(binaries, binary)
	}
	return binaries, nil
}
