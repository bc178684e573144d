package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// profileSeconds is the length of one profile. Longer work gets several, which go tool pprof adds up.
const profileSeconds = 4

// profiled runs work and, if asked, keeps numbered CPU profiles of it. A later run replaces an earlier one's.
func (b *bench) profiled(ctx context.Context, name string, work func() error) error {
	if b.profiles == "" {
		return work()
	}
	seconds := strconv.Itoa(profileSeconds)
	var profiles errgroup.Group
	var done atomic.Bool
	untilDone := func(process string, take func(name string) error) {
		profiles.Go(func() (err error) {
			for i := 0; err == nil && !done.Load(); i++ {
				err = take(fmt.Sprintf("%s.%s.%d", name, process, i))
			}
			return err
		})
	}
	untilDone("apiserver", func(name string) error {
		profile, err := b.Clientset.Discovery().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", seconds).DoRaw(ctx)
		if err != nil {
			return err
		}
		return b.keep(name, profile)
	})
	if b.belay.Replicas[0].Running() {
		untilDone("belay", func(name string) error { return b.profileBelay(ctx, name, "profile?seconds="+seconds) })
	}
	err := inOrder(ctx, func(ctx context.Context) error { return pause(ctx, 100*time.Millisecond) }, func(context.Context) error { return work() })
	done.Store(true)
	return errors.Join(err, profiles.Wait())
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
