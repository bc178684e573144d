package registration

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
)

// ConfigurationName is the name of both webhook configurations.
const ConfigurationName = "belay"

const (
	labelProbe       = "belay.dev/probe"
	annotationInject = "cert-manager.io/inject-ca-from"
	probeFor         = 3 * time.Second
)

// register writes the webhook configurations. Given a policy to probe with, it
// returns only when the API server is calling what they now say.
func (c *controller) register(ctx context.Context, view *inventory.View, probe client.Object) error {
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}
	for _, stored := range []client.Object{mutating, validating} {
		if err := c.client.Get(ctx, client.ObjectKey{Name: ConfigurationName}, stored); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	wantMutating, wantValidating := c.entries(view.Set)
	var tokens []string
	if probe != nil {
		tokens = []string{"m" + digest(wantMutating), "v" + digest(wantValidating)}
		wantMutating, wantValidating = append(wantMutating, c.probeEntry(tokens[0])), append(wantValidating, c.probeEntry(tokens[1]))
	}

	// The injector writes one bundle into every entry of a configuration.
	var mutatingBundle, validatingBundle []byte
	if len(mutating.Webhooks) > 0 {
		mutatingBundle = mutating.Webhooks[0].ClientConfig.CABundle
	}
	if len(validating.Webhooks) > 0 {
		validatingBundle = validating.Webhooks[0].ClientConfig.CABundle
	}
	nextMutating, nextValidating := mutating.DeepCopy(), validating.DeepCopy()
	nextMutating.Webhooks, nextValidating.Webhooks = nil, nil
	for _, e := range wantMutating {
		e.ClientConfig.CABundle = c.bundle(mutatingBundle, validatingBundle)
		nextMutating.Webhooks = append(nextMutating.Webhooks, asMutating(e))
	}
	for _, e := range wantValidating {
		e.ClientConfig.CABundle = c.bundle(validatingBundle, mutatingBundle)
		nextValidating.Webhooks = append(nextValidating.Webhooks, e)
	}
	if err := c.Certificate.Check(nil); err != nil && len(c.bundle(mutatingBundle, validatingBundle)) == 0 {
		return err
	}

	// Once they were written, configurations that are gone along with every policy have been uninstalled.
	create := !c.registered || probe != nil
	if err := errors.Join(c.store(ctx, view, mutating, nextMutating, create), c.store(ctx, view, validating, nextValidating, create)); err != nil {
		return err
	}
	c.registered = true
	if state := fmt.Sprint(tokens, nextMutating.ResourceVersion, nextValidating.ResourceVersion); state != c.probed {
		for _, token := range tokens {
			if err := c.probe(ctx, probe, token); err != nil {
				return err
			}
		}
		c.probed = state
	}
	return nil
}

// bundle chooses an entry's caBundle. One that is already there is never overwritten, unless Belay made its own certificate.
func (c *controller) bundle(stored ...[]byte) []byte {
	if i := slices.IndexFunc(stored, func(bundle []byte) bool { return len(bundle) > 0 }); i >= 0 && !c.SelfSigned {
		return stored[i]
	}
	return c.Certificate.CABundle()
}

func (c *controller) store(ctx context.Context, view *inventory.View, stored, next client.Object, create bool) error {
	next.SetName(ConfigurationName)
	if c.Namespace != "" {
		// Without its namespace Belay can't answer, so the collector must take the configurations along.
		ns, err := view.Read(policy.Mark{Ref: policy.Ref{Kind: policy.KindNamespace, Name: c.Namespace}})
		if ns == nil {
			return cmp.Or(err, fmt.Errorf("namespace %s, which --namespace names, doesn't exist", c.Namespace))
		}
		create = create && !ns.Terminating()
		next.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: ns.Name, UID: ns.UID}})
	}
	var err error
	switch {
	case stored.GetUID() != "":
		if !equality.Semantic.DeepEqual(stored, next) {
			err = c.client.Update(ctx, next)
		}
	case create:
		if c.CertificateName != "" {
			next.SetAnnotations(map[string]string{annotationInject: c.Namespace + "/" + c.CertificateName})
		}
		err = c.client.Create(ctx, next)
	}
	switch {
	case apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		return inventory.ErrSyncing
	case err != nil:
		return fmt.Errorf("writing the webhook configuration: %w", err)
	}
	return nil
}

// probeEntry matches only a policy with the token, which names the other entries of its configuration.
func (c *controller) probeEntry(token string) entry {
	e := c.entry("probe", route.Probe, admissionv1.Fail, policyRules(admissionv1.Update), "")
	e.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{labelProbe: token}}
	return e
}

// probe makes a dry run that only the new configuration refuses. The refusal shows that
// the API server has loaded it, can reach Belay and trusts its certificate.
func (c *controller) probe(ctx context.Context, with client.Object, token string) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, labelProbe, token))
	cause := errors.New("it has not loaded the configuration yet")
	if wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, probeFor, true, func(context.Context) (bool, error) {
		err := c.client.Patch(ctx, with.DeepCopyObject().(client.Object), patch, client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), route.ProbeAnswer) {
			return true, nil
		}
		if cause = cmp.Or(err, cause); apierrors.IsNotFound(err) {
			cause = inventory.ErrPoliciesChanged
			return false, cause
		}
		return false, nil
	}) != nil {
		return fmt.Errorf("the API server doesn't call Belay's webhooks: %w", cause)
	}
	return nil
}

func digest(entries []entry) string {
	// API types always encode.
	text, _ := json.Marshal(entries)
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}
