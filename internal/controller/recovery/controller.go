// Package recovery carries out RecoveryPolicies. The leader sets volumes to Retain, keeps their records
// current, gives them back and expires them. Every replica watches the volumes, and notes who deletes a claim.
//
// Each volume is decided twice: from the watches, which mostly finds nothing to do, and then from live reads.
package recovery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/recovery"
)

const (
	workers = 8
	// Events come in bursts, and each would have every volume counted again.
	gatherEvents = 500 * time.Millisecond
)

// Options tell the controller about the Belay that it is part of.
type Options struct {
	// User is the one that Belay acts as.
	User    authenticationv1.UserInfo
	Callers route.Callers
	Writer  *write.Writer
	Status  *report.StatusStore
	Events  report.Events
}

// Controller is safe for concurrent use.
type Controller struct {
	Options
	inv   *inventory.Inventory
	core  corev1client.CoreV1Interface
	key   recovery.Key
	clock clock.PassiveClock

	// watches is nil while there is no policy.
	watches        atomic.Pointer[watches]
	policiesChange chan struct{}

	volumes   queue.Queue[string]
	summaries queue.Queue[struct{}]
	memory    memories
	deletions *deletions
	deleted   deletedVolumes
	// writing is held for reading from a live decision until its write, so that a list can wait for the writes under way.
	writing sync.RWMutex
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, opts Options) (*Controller, error) {
	cfg := rest.CopyConfig(mgr.GetConfig())
	cfg.ContentType, cfg.WarningHandlerWithContext = runtime.ContentTypeProtobuf, rest.NoWarnings{}
	cfg.Wrap(noteServerTime)
	core, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	c := &Controller{
		Options: opts, inv: inv, core: core, key: sealKey(opts.User), clock: clock.RealClock{},
		policiesChange: make(chan struct{}, 1), deletions: newDeletions(),
	}
	inv.Listen(inventory.Listener{Reset: func() {
		select {
		case c.policiesChange <- struct{}{}:
		default:
		}
	}})
	return c, errors.Join(
		mgr.Add(c),
		c.volumes.Run(mgr, "recovery", workers, c.reconcile, c.reconcileAll),
		c.summaries.Run(mgr, "recovery-status", 1, c.summarize, c.summarizeSoon),
	)
}

// sealKey is made from the UID of Belay's ServiceAccount, which all replicas share, tenants can't
// read, and no backup brings back. A user outside the cluster may have only a name.
func sealKey(user authenticationv1.UserInfo) recovery.Key {
	sum := sha256.Sum256([]byte("recovery key of " + cmp.Or(user.UID, user.Username)))
	return sum[:]
}

// NeedLeaderElection is false: every replica answers the webhook from the watches.
func (*Controller) NeedLeaderElection() bool { return false }

// Start runs the watches for as long as there is a policy, until the context ends.
func (c *Controller) Start(ctx context.Context) error {
	go c.noteDeletions(ctx)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.policiesChange:
		}
		set, running := c.inv.Set(), c.watches.Load()
		wanted := set != nil && !set.Recovery.Empty()
		switch {
		case wanted && running == nil:
			c.startWatches(ctx)
		case !wanted && running != nil:
			running.stop()
			c.watches.Store(nil)
			c.memory.clear()
			c.deleted.forget(func(deletedVolume) bool { return true })
		}
		c.reconcileAll()
	}
}

func (c *Controller) reconcileAll() {
	if w := c.watches.Load(); w != nil {
		var names []string
		for _, v := range w.volumes.all() {
			names = append(names, v.Name)
		}
		// A volume that has just been bound must not wait behind these.
		c.volumes.AddLast(append(names, c.deleted.names()...)...)
	}
	c.summarizeSoon()
}

func (c *Controller) summarizeSoon() { c.summaries.AddAfter(gatherEvents, struct{}{}) }
