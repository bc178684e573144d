package recovery

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/recovery"
)

// confirmed is a decision that was made on live reads, with what was read. Only such a one is carried out.
type confirmed struct {
	recovery.Decision
	view   *inventory.View
	volume *recovery.Volume
	pv     *corev1.PersistentVolume
	// claim and namespace are nil if the API server says that there is none.
	claim     *corev1.PersistentVolumeClaim
	namespace *corev1.Namespace
	// serverTime is the API server's time when the volume was read, or zero if it didn't tell.
	serverTime time.Time
}

// confirm decides a volume against the API server. If the volume has gone, the decision is to do nothing.
func (c *Controller) confirm(ctx context.Context, name string) (*confirmed, error) {
	d := &confirmed{view: c.inv.Forecast(ctx)}
	var err error
	d.pv, err = read(context.WithValue(ctx, serverTimeKey{}, &d.serverTime), c.core.PersistentVolumes().Get, name)
	if d.pv == nil {
		return d, err
	}
	d.volume = recovery.NewVolume(d.pv, c.key)
	var (
		claim     *recovery.Claim
		namespace *recovery.Namespace
	)
	if ref := d.volume.Claim; ref.Namespace != "" && ref.Name != "" {
		if d.claim, err = read(ctx, c.core.PersistentVolumeClaims(ref.Namespace).Get, ref.Name); err != nil {
			return nil, err
		}
	}
	if d.claim != nil {
		claim = recovery.NewClaim(d.claim)
		if d.namespace, err = read(ctx, c.core.Namespaces().Get, d.claim.Namespace); err != nil {
			return nil, err
		}
	}
	if d.namespace != nil {
		namespace = recovery.NewNamespace(d.namespace)
	}
	d.Decision = d.view.Set.Recovery.Decide(d.volume, claim, namespace, c.clock.Now())
	return d, nil
}

// read returns an object, or nil if the API server says that there is none.
func read[T any](ctx context.Context, get func(context.Context, string, metav1.GetOptions) (*T, error), name string) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	o, err := get(ctx, name, metav1.GetOptions{})
	switch {
	case kube.Absent(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return o, nil
}

// confirmPolicies checks that a view's policies of some kinds are still the API server's.
func (c *Controller) confirmPolicies(ctx context.Context, view *inventory.View, kinds ...*policykind.Kind) error {
	for _, kind := range kinds {
		known, stored := map[types.UID]int64{}, map[types.UID]int64{}
		for _, p := range kind.Compiled(view.Set) {
			known[p.GetUID()] = p.GetGeneration()
		}
		_, err := c.inv.API().Each(ctx, kind.Resource, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			if m.DeletionTimestamp == nil {
				stored[m.UID] = m.Generation
			}
		})
		if err != nil {
			return fmt.Errorf("confirming the policies: %w", err)
		}
		if !maps.Equal(known, stored) {
			return inventory.ErrPoliciesChanged
		}
	}
	return nil
}

// serverTimeKey is the key of a *time.Time in a request's context, which gets the Date of the answer.
type serverTimeKey struct{}

type dateReader struct{ next http.RoundTripper }

func noteServerTime(next http.RoundTripper) http.RoundTripper { return dateReader{next} }

func (r dateReader) RoundTrip(req *http.Request) (*http.Response, error) {
	answer, err := r.next.RoundTrip(req)
	if into, wanted := req.Context().Value(serverTimeKey{}).(*time.Time); wanted && err == nil {
		*into, _ = http.ParseTime(answer.Header.Get("Date"))
	}
	return answer, err
}
