package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

const (
	operationEvery = 90 * time.Millisecond
	// New operations mostly concern recent objects, so that they meet cascades that are under way.
	recentOwners, recentChildren = 14, 40
	// A run ends with an error after so many refusals in a row.
	mostRefusals = 200
)

// users draws operations and sends them, one at a time, straight to the API
// server. What it draws depends on the seed alone, never on an answer.
type users struct {
	cluster, patcher *cluster.Cluster
	random           *rand.Rand
	history          *history

	// The first namespaces last the whole run. Tenants come and go.
	lasting, tenants []string
	owners, children []ref
	// departed has owners' names that may be used again, and slow the objects with slowFinalizer.
	departed, slow []ref
	// hoards has the part of each hoard that users delete.
	hoards []ref
	// installed and uninstalled name Helm releases.
	installed, uninstalled, vaults []ref
	serial                         int

	accepted atomic.Int64
	done     map[string]int
	refused  int
}

// request sends an operation that was drawn.
type request func(context.Context) error

func newUsers(ctx context.Context, c *cluster.Cluster, random *rand.Rand) (_ *users, err error) {
	u := &users{cluster: c, random: random, history: newHistory(), lasting: []string{"north", "south", "west"}, done: map[string]int{}}
	for _, name := range u.lasting {
		if _, err := c.CreateNamespace(ctx, name, map[string]string{labelRun: "true"}); err != nil {
			return nil, err
		}
	}
	u.patcher, err = newPatcher(ctx, c, u.lasting[0])
	return u, err
}

func (u *users) work(ctx context.Context) error {
	var deck []operation
	for _, op := range operations {
		deck = append(deck, slices.Repeat([]operation{op}, op.weight)...)
	}
	tick := time.NewTicker(operationEvery)
	defer tick.Stop()
	for refusals := 0; ctx.Err() == nil; {
		op := oneOf(u.random, deck...)
		subject, send := op.draw(u)
		if send == nil {
			continue
		}
		<-tick.C
		sent := time.Now()
		// An operation is not cut short by the end of the run.
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		err := send(bounded)
		cancel()
		u.history.note(sent, "asked: %s %s: error %v", op.name, subject, err)
		if err == nil {
			refusals = 0
			u.done[op.name]++
			u.accepted.Add(1)
			continue
		}
		u.refused++
		if refusals++; refusals == mostRefusals {
			return fmt.Errorf("%d operations in a row were refused, the last with: %w", refusals, err)
		}
		if apierrors.ReasonForError(err) == metav1.StatusReasonUnknown {
			// The API server may be restarting. If it stays away, the next refusals say so.
			_ = cluster.Await(ctx, func(ctx context.Context) error {
				return u.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
			})
		}
	}
	return nil
}

func (u *users) chance(percent int) bool { return u.random.IntN(100) < percent }

func (u *users) newRef(kind string) ref {
	u.serial++
	r := ref{Kind: kind, Name: fmt.Sprintf("%s-%05d", strings.ToLower(kind), u.serial)}
	if kind != "Gadget" && kind != "Team" && kind != "Namespace" {
		r.Namespace = oneOf(u.random, slices.Concat(u.lasting, u.lasting, u.tenants)...)
	}
	return r
}

// newLasting names an object in a namespace that is never deleted.
func (u *users) newLasting(kind string) ref {
	r := u.newRef(kind)
	r.Namespace = oneOf(u.random, u.lasting...)
	return r
}

// recent returns the index of one of the last few of n.
func (u *users) recent(n, few int) int { return n - 1 - u.random.IntN(min(n, few)) }

func (u *users) someOwner() ref { return u.owners[u.recent(len(u.owners), recentOwners)] }

func (u *users) someChild() ref { return u.children[u.recent(len(u.children), recentChildren)] }

// take removes one of the last few from a list.
func (u *users) take(list *[]ref, few int) ref {
	i := u.recent(len(*list), few)
	r := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return r
}

func (u *users) create(objs ...client.Object) request {
	return func(ctx context.Context) error {
		for _, obj := range objs {
			if err := u.cluster.Client.Create(ctx, obj); err != nil {
				return err
			}
		}
		return nil
	}
}

func metadataPatch(metadata string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`))
}

// set patches a label or an annotation, and removes it if the value is empty.
func (u *users) set(r ref, field, key, value string) request {
	text := "null"
	if value != "" {
		text = strconv.Quote(value)
	}
	patch := metadataPatch(fmt.Sprintf(`{%q:{%q:%s}}`, field, key, text))
	return func(ctx context.Context) error { return u.cluster.Client.Patch(ctx, r.object(), patch) }
}

// remove deletes exactly the version that it has read, so the history never takes the blame for someone else's deletion.
func (u *users) remove(ctx context.Context, r ref, propagation metav1.DeletionPropagation) (live *metav1.PartialObjectMetadata, err error) {
	for {
		if live, err = u.cluster.Metadata(ctx, r.object()); err != nil {
			return nil, err
		}
		if live.DeletionTimestamp != nil {
			return nil, apierrors.NewBadRequest("it is already being deleted")
		}
		u.history.deleted[live.UID], u.history.orphaning[live.UID] = time.Now(), propagation == metav1.DeletePropagationOrphan
		err = u.cluster.Client.Delete(ctx, r.object(), client.PropagationPolicy(propagation), client.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			delete(u.history.deleted, live.UID)
			delete(u.history.orphaning, live.UID)
		}
		if !apierrors.IsConflict(err) {
			return live, err
		}
	}
}

// force deletes an object and removes all its finalizers, as an impatient admin does.
func (u *users) force(ctx context.Context, r ref) (*metav1.PartialObjectMetadata, error) {
	live, err := u.remove(ctx, r, metav1.DeletePropagationBackground)
	if err != nil {
		return nil, err
	}
	u.history.forced[live.UID] = true
	return live, client.IgnoreNotFound(u.cluster.Client.Patch(ctx, r.object(), metadataPatch(`{"finalizers":null}`)))
}

// finalizeAll clears slowFinalizer from whatever is being deleted, as operators do in the end.
func finalizeAll(ctx context.Context, c *cluster.Cluster) error {
	objects, err := listAll(ctx, c)
	for _, o := range objects {
		if o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, slowFinalizer) {
			err = errors.Join(err, c.RemoveFinalizer(ctx, o.ref.object(), slowFinalizer))
		}
	}
	return err
}
