package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// profileSeconds covers all but the largest workloads.
const profileSeconds = 4

// profiled runs work and, if asked, keeps CPU profiles of its first seconds. A later run replaces an earlier one's.
func (b *bench) profiled(ctx context.Context, name string, work func() error) error {
	if b.profiles == "" {
		return work()
	}
	seconds := strconv.Itoa(profileSeconds)
	var profiles errgroup.Group
	profiles.Go(func() error {
		profile, err := b.Clientset.Discovery().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", seconds).DoRaw(ctx)
		if err != nil {
			return err
		}
		return b.keep(name+".apiserver", profile)
	})
	if b.belay.Replicas[0].Running() {
		profiles.Go(func() error { return b.profileBelay(ctx, name+".belay", "profile?seconds="+seconds) })
	}
	if err := pause(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	return errors.Join(work(), profiles.Wait())
}

func (b *bench) profileHeap(ctx context.Context, name string) error {
	if b.profiles == "" {
		return nil
	}
	return b.profileBelay(ctx, name+".heap", "heap?gc=1")
}

func (b *bench) profileBelay(ctx context.Context, name, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.pprof+"/debug/pprof/"+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	profile, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return b.keep(name, profile)
}

func (b *bench) keep(name string, profile []byte) error {
	if err := os.MkdirAll(b.profiles, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.profiles, strings.ToLower(strings.ReplaceAll(name, " ", "-"))+".pprof"), profile, 0o644)
}
