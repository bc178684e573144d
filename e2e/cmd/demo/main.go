// Command demo plays the founding scenarios on a throwaway control plane, each without Belay and then with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"belay.dev/belay/e2e/internal/founding"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/service"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, letters []string) error {
	scenarios, err := choose(letters)
	if err != nil {
		return err
	}
	start := time.Now()
	fmt.Println("Starting a Kubernetes control plane on 127.0.0.1 ...")
	p, err := plane.Start(ctx, plane.Options{})
	if err != nil {
		return err
	}
	if err := play(ctx, p, scenarios); err != nil {
		if ctx.Err() != nil {
			return errors.Join(err, p.Remove())
		}
		return errors.Join(fmt.Errorf("%w\nlogs are in %s", err, p.Dir), p.Stop())
	}
	fmt.Printf("\nEach fault appeared without Belay, and none with it (%s).\nTo try it yourself: make sandbox\n", time.Since(start).Round(time.Second))
	return p.Remove()
}

func choose(letters []string) ([]founding.Scenario, error) {
	if len(letters) == 0 {
		return founding.Scenarios, nil
	}
	var chosen []founding.Scenario
	for _, letter := range letters {
		i := slices.IndexFunc(founding.Scenarios, func(s founding.Scenario) bool { return strings.EqualFold(s.Letter, letter) })
		if i < 0 {
			return nil, fmt.Errorf("no case %q: name some of A to H, or none for all", letter)
		}
		chosen = append(chosen, founding.Scenarios[i])
	}
	return chosen, nil
}

func play(ctx context.Context, p *plane.Plane, scenarios []founding.Scenario) error {
	version, err := p.Clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	belay, err := service.New(ctx, p.Cluster, p.Dir, service.Options{})
	if err != nil {
		return err
	}
	defer belay.Close()
	fmt.Printf("Kubernetes %s is running. Each case is played twice, with the same flawed operator or mistake.\n", version.GitVersion)
	fmt.Println("Lines that start with | are read from the cluster.")

	for i, scenario := range scenarios {
		introduce(scenario)
		for j, act := range []struct {
			heading   string
			withBelay bool
			turn      func(context.Context) error
		}{{"Without Belay", false, belay.Stop}, {"With Belay", true, belay.Start}} {
			fmt.Printf("\n%s\n", act.heading)
			if err := act.turn(ctx); err != nil {
				return err
			}
			run := founding.Run{Cluster: p.Cluster, WithBelay: act.withBelay, Suffix: fmt.Sprint(2*i + j + 1), Narrator: console{}}
			if err := scenario.Play(ctx, run); err != nil {
				return err
			}
		}
	}
	return nil
}
