package recovery

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"

	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

const (
	// Another webhook may refuse a delete that Belay has admitted. One that hasn't shown after confirmFor is dropped.
	confirmEvery, confirmFor = 100 * time.Millisecond, 15 * time.Second
	// A note that can't be written is tried again, also until confirmFor.
	retryNoteAfter = 500 * time.Millisecond
	maxDeletions   = 10_000
)

// deletion is a delete of a claim or a namespace that was admitted, and has yet to be written down.
type deletion struct {
	object *object.Object
	// volume is empty for a namespace.
	volume string
	user   string
	at     time.Time
}

// deletions has the latest such delete of each object.
type deletions struct {
	queue workqueue.TypedDelayingInterface[types.UID]

	mu    sync.Mutex
	byUID map[types.UID]*deletion
}

func newDeletions() *deletions {
	return &deletions{queue: workqueue.NewTypedDelayingQueue[types.UID](), byUID: map[types.UID]*deletion{}}
}

func (ds *deletions) add(d *deletion) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if len(ds.byUID) < maxDeletions {
		ds.byUID[d.object.UID] = d
		ds.queue.Add(d.object.UID)
	}
}

func (ds *deletions) take(uid types.UID) *deletion {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.byUID[uid]
	delete(ds.byUID, uid)
	return d
}

// putBack tries a delete again later, unless a newer one has come.
func (ds *deletions) putBack(d *deletion, after time.Duration) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.byUID[d.object.UID] == nil {
		ds.byUID[d.object.UID] = d
		ds.queue.AddAfter(d.object.UID, after)
	}
}

// ClaimDeleting notes, in the background, who deletes a claim. It makes no request for a volume whose record is current.
// If the claim was bound or changed a moment ago and the leader hasn't caught up, it writes the record first.
// It says whether the disk is at risk, because that write failed or had not ended when the context did.
func (c *Controller) ClaimDeleting(ctx context.Context, pvc *corev1.PersistentVolumeClaim, user string) (atRisk bool) {
	w, name := c.watches.Load(), pvc.Spec.VolumeName
	if w == nil || name == "" {
		return false
	}
	v, namespace := w.volume(name), w.namespace(pvc.Namespace)
	known := v != nil && v.Claim.UID == pvc.UID && namespace != nil
	retained := known && v.Retained()
	var d recovery.Decision
	if known {
		d = c.inv.Set().Recovery.Decide(v, recovery.NewClaim(pvc), namespace, c.clock.Now())
	}
	if !known || d.Action == recovery.Retain {
		written := c.awaitRetain(ctx, name)
		atRisk = !written && !retained
	} else if !retained {
		return false
	}
	c.deletions.add(&deletion{object: object.NewObject(object.KindClaim, &pvc.ObjectMeta), volume: name, user: user, at: c.clock.Now()})
	return atRisk
}

// awaitRetain says whether a volume was decided, and if need be written, before the context ended.
// The write goes on after that, since on a slow API server it may still come before the volume's release.
func (c *Controller) awaitRetain(ctx context.Context, name string) bool {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err := c.retainNow(ctx, name)
		if err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "The volume of a claim that is being deleted may not be kept", "volume", name)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

func (c *Controller) retainNow(ctx context.Context, name string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d, err := c.confirm(ctx, name)
		if err == nil && d.Action == recovery.Retain {
			_, err = c.retain(ctx, d, &memory{})
		}
		return err
	})
}

// NamespaceDeleting notes, in the background, who deletes a namespace that has claims.
func (c *Controller) NamespaceDeleting(namespace *object.Object, user string) {
	if w := c.watches.Load(); w != nil && len(w.claims.inNamespace(namespace.Name)) > 0 {
		c.deletions.add(&deletion{object: namespace, user: user, at: c.clock.Now()})
	}
}

func (c *Controller) noteDeletions(ctx context.Context) {
	context.AfterFunc(ctx, c.deletions.queue.ShutDown)
	for {
		uid, shutDown := c.deletions.queue.Get()
		if shutDown {
			return
		}
		if d := c.deletions.take(uid); d != nil {
			err := c.noteDeletion(ctx, d)
			if err != nil && c.mayRetry(d) {
				c.deletions.putBack(d, retryNoteAfter)
			} else if err != nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Who deleted a claim is not recorded", "object", d.object.String(), "user", d.user)
			}
		}
		c.deletions.queue.Done(uid)
	}
}

func (c *Controller) mayRetry(d *deletion) bool { return c.clock.Since(d.at) < confirmFor }

func (c *Controller) noteDeletion(ctx context.Context, d *deletion) error {
	requesters := requester.New(c.inv.API(), c.inv.Namespace())
	if d.volume == "" {
		// The namespace controller's deletes of the claims may reach another replica.
		return requesters.Record(ctx, d.object, d.user)
	}
	w := c.watches.Load()
	if w == nil {
		return nil
	}
	claim := w.claims.get(types.NamespacedName{Namespace: d.object.Namespace, Name: d.object.Name})
	if claim != nil && claim.UID == d.object.UID && !claim.Terminating {
		if c.mayRetry(d) {
			c.deletions.putBack(d, confirmEvery)
		}
		return nil
	}
	note := &recovery.Deletion{Claim: d.object.UID, User: d.user, At: d.at.UTC().Truncate(time.Millisecond)}
	namespace := c.inv.Forecast(ctx).Cached(object.Mark{Ref: object.NamespaceRef(d.object.Namespace)})
	switch {
	case !c.Callers.ControlPlane(d.user):
	case namespace.Terminating():
		note.With = namespace.String()
		user, err := requesters.Of(ctx, namespace)
		if err != nil && c.mayRetry(d) {
			return err
		}
		// Without that name, the note has the namespace controller's.
		note.User = cmp.Or(user, note.User)
	case len(d.object.OwnerReferences) > 0:
		owner := d.object.OwnerReferences[0]
		note.With = object.Ref{Kind: object.ReferenceKind(owner), Name: owner.Name}.String()
	}
	return c.writeNote(ctx, d.volume, note)
}

func (c *Controller) writeNote(ctx context.Context, volume string, note *recovery.Deletion) error {
	pv, err := read(ctx, c.core.PersistentVolumes().Get, volume)
	if pv == nil {
		return err
	}
	// Of two deletes that different replicas have admitted, the earlier one was refused.
	other := recovery.ReadDeletion(pv, note.Claim)
	superseded := other != nil && other.At.After(note.At)
	if v := recovery.NewVolume(pv, c.key); !v.Retained() || v.Claim.UID != note.Claim || superseded {
		return nil
	}
	return c.Writer.NoteClaimDeletion(ctx, pv, note)
}
