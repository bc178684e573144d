package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

func (b *bench) admission(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, 1, ownership()); err != nil {
		return err
	}
	f, err := b.createFamily(ctx, 1, 1, false)
	if err != nil {
		return err
	}
	body, err := review(child(b.homes[0], "admitted", f.owners[0]))
	if err != nil {
		return err
	}
	patch, err := b.admit(ctx, b.belay.WebhookURL, body, 1)
	if err != nil {
		return err
	}
	conditions, err := b.stampConditions(ctx)
	if err != nil {
		return err
	}
	fixed, err := b.startFixedPatch(ctx, body, patch)
	if err != nil {
		return err
	}
	defer fixed.process.Kill()

	direct := func(into *series, url string, pid func() int) step {
		return func(ctx context.Context) error {
			count := b.size(5000)
			used, err := cpuDuring(pid(), func() error {
				_, err := b.admit(ctx, url, body, count)
				return err
			})
			into.add(1000 * milliseconds(used) / float64(count))
			return err
		}
	}
	// The fixed patch's binding names another object, and Belay would set about repairing it.
	sweep := func(ctx context.Context) error {
		left, err := b.meta.Resource(secrets).Namespace(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		made := &family{}
		for i := 0; err == nil && i < len(left.Items); i++ {
			made.children = append(made.children, left.Items[i].ObjectMeta)
		}
		if err != nil {
			return err
		}
		return b.byName(ctx, made)
	}
	create := func(ctx context.Context, _ int) error {
		s := child(metav1.NamespaceDefault, cluster.UniqueName(cluster.UniqueName("marked")), f.owners[0])
		if err := b.Client.Create(ctx, s); err != nil || s.Labels[v1alpha1.LabelManaged] != "" {
			return err
		}
		return fmt.Errorf("child %s was not bound", s.Name)
	}
	var cpu, fixedCPU series
	var creates, fixedCreates, filteredCreates latencies
	err = b.repeat(ctx,
		b.quiet, func(ctx context.Context) error {
			return b.profiled(ctx, "admission", func() error { return direct(&cpu, b.belay.WebhookURL, b.pid)(ctx) })
		},
		direct(&fixedCPU, fixed.url(), fixed.process.PID),
		b.oneByOne(&creates, "marked-create", create), b.off, sweep,
		b.withFixedPatch(fixed, nil, b.oneByOne(&fixedCreates, "fixed-create", create)), sweep,
		b.withFixedPatch(fixed, conditions, b.oneByOne(&filteredCreates, "filtered-create", create)), sweep, b.on,
	)
	r.figure("CPU for a stamped admission", cpu, "µs", target{})
	r.figure("CPU for a fixed patch", fixedCPU, "µs", target{})
	r.ratio("Belay / fixed patch, CPU", cpu, fixedCPU, atMost(1.5))
	r.latency("Marked create, Belay", creates)
	r.latency("Marked create, fixed patch", fixedCreates)
	r.ratio("Belay / fixed patch, p50", creates.p50, fixedCreates.p50, atMost(1.15))
	r.ratio("Belay / fixed patch, p99", creates.p99, fixedCreates.p99, atMost(1.15))
	r.latency("The fixed patch behind Belay's matchConditions", filteredCreates)
	r.ratio("Belay / that, p50", creates.p50, filteredCreates.p50, target{})
	r.ratio("Belay / that, p99", creates.p99, filteredCreates.p99, target{})
	return err
}

// writesInRun is enough for ten to lie beyond the 99th percentile.
const writesInRun = 1000

// oneByOne times writes that don't overlap.
func (b *bench) oneByOne(into *latencies, name string, write func(context.Context, int) error) step {
	return func(ctx context.Context) error {
		if err := b.quiet(ctx); err != nil {
			return err
		}
		return b.profiled(ctx, name, func() error {
			var took series
			for i := range b.size(writesInRun) {
				began := time.Now()
				if err := write(ctx, i); err != nil {
					return err
				}
				took.add(milliseconds(time.Since(began)))
			}
			into.add(took)
			return nil
		})
	}
}

// review is what the API server sends for a Secret's create.
func review(s *corev1.Secret) ([]byte, error) {
	s.TypeMeta, s.Type = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, corev1.SecretTypeOpaque
	fields := &metav1.FieldsV1{}
	if err := fields.UnmarshalJSON([]byte(`{"f:data":{".":{},"f:token":{}},"f:metadata":{"f:annotations":{".":{},"f:belay.dev/owner":{}}},"f:type":{}}`)); err != nil {
		return nil, err
	}
	s.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "bench", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: fields,
	}}
	kind, resource := metav1.GroupVersionKind(s.GroupVersionKind()), metav1.GroupVersionResource(secrets)
	return json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: uuid.NewUUID(), Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
			Namespace: s.Namespace, Name: s.Name, Operation: admissionv1.Create, DryRun: new(false),
			UserInfo: authenticationv1.UserInfo{Username: "admin", Groups: []string{"system:masters", "system:authenticated"}},
			Object:   runtime.RawExtension{Object: s},
			Options:  runtime.RawExtension{Raw: []byte(`{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}`)},
		},
	})
}

// admit sends a review many times over HTTP/1.1, as the API server does to a Service, and returns the patch, which must bind.
func (b *bench) admit(ctx context.Context, url string, body []byte, count int) ([]byte, error) {
	bundle, err := b.bundle()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: workers, MaxConnsPerHost: workers}}
	defer caller.CloseIdleConnections()
	var patch atomic.Pointer[[]byte]
	if err := inParallel(ctx, count, func(ctx context.Context, _ int) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+stampPath, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := caller.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		var answer admissionv1.AdmissionReview
		if json.Unmarshal(text, &answer) != nil || answer.Response == nil || !bytes.Contains(answer.Response.Patch, []byte(v1alpha1.LabelOwnerPrefix)) {
			return fmt.Errorf("the answer doesn't bind the child: %s", text)
		}
		patch.Store(&answer.Response.Patch)
		return nil
	}); err != nil {
		return nil, err
	}
	return *patch.Load(), nil
}
