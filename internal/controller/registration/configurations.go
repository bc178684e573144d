package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/orphaning"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/route"
)

// configuration is what this process remembers of one of the two webhook configurations.
type configuration struct {
	// labels and annotations are those that it was last seen with.
	labels, annotations map[string]string
	// wanted is the digest of the entries that it was last brought in line with.
	wanted string
	edits
}

// register writes the webhook configurations. Given a policy to probe with, it
// returns only when the API server is calling what they now say.
func (c *controller) register(ctx context.Context, r *run, probe client.Object) error {
	err := c.registerFrom(ctx, r, c.client, probe)
	if queue.Raced(err) {
		// While policies keep changing, the cache may never catch up with the last run's write before the next is due.
		return c.registerFrom(ctx, r, c.live, probe)
	}
	return err
}

func (c *controller) registerFrom(ctx context.Context, r *run, reader client.Reader, probe client.Object) error {
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}
	for _, stored := range []client.Object{mutating, validating} {
		if err := reader.Get(ctx, client.ObjectKey{Name: route.Configuration}, stored); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	wantMutating, wantValidating := c.entries(r.view.Set)
	var tokens []string
	if probe != nil {
		tokens = []string{"m" + digest(wantMutating), "v" + digest(wantValidating)}
		wantMutating, wantValidating = append(wantMutating, c.probeEntry(tokens[0])), append(wantValidating, c.probeEntry(tokens[1]))
	}
	var storedMutating []entry
	for _, e := range mutating.Webhooks {
		storedMutating = append(storedMutating, entry{Name: e.Name, ClientConfig: e.ClientConfig, NamespaceSelector: e.NamespaceSelector, ObjectSelector: e.ObjectSelector})
	}
	if err := c.Certificate.Check(nil); err != nil && len(c.bundle(storedMutating, validating.Webhooks)) == 0 {
		return err
	}
	nextMutating, nextValidating := mutating.DeepCopy(), validating.DeepCopy()
	nextMutating.Webhooks = nil
	for _, e := range withOthersParts(wantMutating, storedMutating, c.bundle(storedMutating, validating.Webhooks)) {
		nextMutating.Webhooks = append(nextMutating.Webhooks, asMutating(e))
	}
	nextValidating.Webhooks = withOthersParts(wantValidating, validating.Webhooks, c.bundle(validating.Webhooks, storedMutating))
	c.describe(&c.mutating, nextMutating, mutating.UID != "")
	c.describe(&c.validating, nextValidating, validating.UID != "")
	orphaning.CarryOver(mutating, nextMutating)
	r.mutating = nextMutating

	// If the configurations have gone along with every policy, Belay is being uninstalled and must not put them back.
	create := !c.registered || probe != nil
	if err := errors.Join(
		c.write(ctx, r, &c.mutating, mutating, nextMutating, digest(wantMutating), create),
		c.write(ctx, r, &c.validating, validating, nextValidating, digest(wantValidating), create),
	); err != nil {
		return err
	}
	c.registered = true
	if state := fmt.Sprint(tokens, nextMutating.ResourceVersion, nextValidating.ResourceVersion); state != c.probed {
		for _, token := range tokens {
			if err := c.probe(ctx, r, probe, token); err != nil {
				return err
			}
		}
		c.probed = state
	}
	// The API server has given nextMutating a new resourceVersion if it was written above.
	inPlace := nextMutating.ResourceVersion != mutating.ResourceVersion || equality.Semantic.DeepEqual(mutating, nextMutating)
	if !inPlace {
		return nil
	}
	return c.beginOrphaningRecord(ctx, r, nextMutating)
}

// beginOrphaningRecord notes since when the API server calls the webhook for new kinds of owners. That can't
// be left to a later run, since each of those has new entries to write for as long as other policies keep changing.
func (c *controller) beginOrphaningRecord(ctx context.Context, r *run, stored *admissionv1.MutatingWebhookConfiguration) error {
	trial := stored.DeepCopy()
	if !orphaning.Begin(trial, c.clock.Now()) {
		return nil
	}
	// The record is compared with deletionTimestamps, so it must not be early by the API server's clock. A dry run shows that clock.
	if err := c.client.Update(ctx, trial, client.DryRunAll); err != nil {
		return err
	}
	next := stored.DeepCopy()
	orphaning.Begin(next, notBeforeLastWrite(c.clock.Now(), trial))
	if err := c.client.Update(ctx, next); err != nil {
		return err
	}
	r.mutating = next
	return nil
}

// notBeforeLastWrite returns the later of a time and the one at which the API server says that it last wrote an object.
func notBeforeLastWrite(t time.Time, written client.Object) time.Time {
	for _, fields := range written.GetManagedFields() {
		if fields.Time != nil && fields.Time.After(t) {
			t = fields.Time.Time
		}
	}
	return t
}

// bundle chooses the caBundle. cert-manager's injector writes one into every entry of a
// configuration, and that is never overwritten, unless Belay made its own certificate.
func (c *controller) bundle(stored ...[]entry) []byte {
	for _, e := range slices.Concat(stored...) {
		if len(e.ClientConfig.CABundle) > 0 && !c.SelfSigned {
			return e.ClientConfig.CABundle
		}
	}
	return c.Certificate.CABundle()
}

// write stores next, whose entries are set and have that digest, unless the stored configuration is the same.
func (c *controller) write(ctx context.Context, r *run, memory *configuration, stored, next client.Object, wanted string, create bool) error {
	exists, now := stored.GetUID() != "", c.clock.Now()
	if !exists && !create {
		return nil
	}
	if owned, err := c.own(ctx, r.view, next); !owned {
		return err
	}
	if exists && equality.Semantic.DeepEqual(stored, next) {
		memory.wanted = wanted
		r.comeBack(memory.intact(now))
		return nil
	}
	// What Belay wants has not changed since it was stored, so somebody else has changed the configuration.
	restoring := memory.wanted == wanted
	if wait := memory.wait(now); restoring && wait > 0 {
		if memory.editor == "" {
			memory.editor = c.lastEditor(ctx, stored)
		}
		r.comeBack(wait)
		return nil
	}
	var err error
	if exists {
		err = c.client.Update(ctx, next)
	} else {
		err = c.client.Create(ctx, next)
	}
	switch {
	case apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		return inventory.ErrSyncing
	case err != nil:
		return fmt.Errorf("writing the webhook configuration: %w", err)
	case restoring:
		memory.restored(now)
		logr.FromContextOrDiscard(ctx).Info("Restored a webhook configuration that was changed or deleted")
	}
	memory.wanted = wanted
	return nil
}
