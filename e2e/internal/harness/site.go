package harness

import (
	"context"
	"errors"
	"fmt"
	"os"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/internal/timers"
)

// site is a cluster and its Belay. An external one has neither plane nor service.
type site struct {
	cluster *cluster.Cluster
	belay   service.Switch
	plane   *plane.Plane
	service *service.Service
	timers  timers.Timers
	closed  bool
	// removeNode is set on an external cluster.
	removeNode func() error
}

func startSite(options Options) (*site, error) {
	ctx := context.Background()
	if !options.NoBelay {
		if _, err := options.Belay.Binary(ctx); err != nil {
			return nil, err
		}
	}
	p, err := plane.Start(ctx, options.Plane)
	if err != nil {
		return nil, err
	}
	s := &site{cluster: p.Cluster, plane: p, timers: timers.Default()}
	if !options.NoBelay {
		start := service.Start
		if options.Stopped {
			start = service.New
		}
		switch {
		case options.Belay.Timers != nil:
			s.timers = *options.Belay.Timers
		case !options.RealTimers:
			s.timers = ShortTimers()
		}
		options.Belay.Timers = &s.timers
		// The report of stuck objects watches every kind, which only its own test needs.
		options.Belay.Flags = append([]string{"--log-level=debug", "--stuck-after=0"}, options.Belay.Flags...)
		if s.service, err = start(ctx, p.Cluster, p.Dir, options.Belay); err != nil {
			return nil, errors.Join(err, s.close(true))
		}
		s.belay = s.service
	}
	return remember(s), nil
}

// remember has Main close a site after the last test.
func remember(s *site) *site {
	suite.Lock()
	defer suite.Unlock()
	suite.all = append(suite.all, s)
	return s
}

func connectSite(kubeconfig string) (*site, error) {
	ctx := context.Background()
	c, err := cluster.Connect(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("BELAY_E2E_KUBECONFIG: %w", err)
	}
	deployment, err := service.FindDeployment(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := c.InstallStockKinds(ctx); err != nil {
		return nil, err
	}
	removeNode, err := c.RegisterAbsentNode(ctx)
	if err != nil {
		return nil, err
	}
	return remember(&site{cluster: c, belay: deployment, timers: timers.Default(), removeNode: removeNode}), nil
}

// health reports a replica that ended by itself or had a data race, which no test should survive.
func (s *site) health() error {
	if s.service == nil {
		return nil
	}
	for _, r := range s.service.Replicas {
		if r.Crashed() {
			return fmt.Errorf("belay ended by itself; see %s", r.Log)
		}
	}
	return s.service.DataRaces()
}

func (s *site) close(keepLogs bool) error {
	if s.closed {
		return nil
	}
	s.closed = true
	if s.plane == nil {
		return s.removeNode()
	}
	if s.service != nil {
		s.service.Close()
		if err := s.service.DataRaces(); err != nil {
			return errors.Join(err, s.plane.Stop())
		}
	}
	if keepLogs || os.Getenv("BELAY_E2E_LOGS") != "" {
		return s.plane.Stop()
	}
	return s.plane.Remove()
}
