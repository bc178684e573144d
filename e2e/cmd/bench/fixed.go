package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/process"
)

const fixedPatchFlag, fixedPatchFile, stampPath = "serve-fixed-patch", "fixed-patch.json", "/mutate/stamp"

// fixedPatch is the least that a mutating webhook can do, on the server that Belay uses. It has a process of its own.
type fixedPatch struct {
	Address string
	Patch   []byte

	process *process.Process
}

func (f *fixedPatch) url() string { return "https://" + f.Address }

func (f *fixedPatch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, Patch: f.Patch, PatchType: new(admissionv1.PatchTypeJSONPatch),
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// serveFixedPatch finds its settings and its certificate in dir.
func serveFixedPatch(ctx context.Context, dir string) error {
	f := &fixedPatch{}
	text, err := os.ReadFile(filepath.Join(dir, fixedPatchFile))
	if err = errors.Join(err, json.Unmarshal(text, f)); err != nil {
		return err
	}
	host, portText, _ := net.SplitHostPort(f.Address)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle(stampPath, f)
	return webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: dir, WebhookMux: routes}).Start(ctx)
}

func (b *bench) startFixedPatch(ctx context.Context, body, patch []byte) (f *fixedPatch, err error) {
	f = &fixedPatch{Patch: patch}
	if f.Address, err = loopback.Address(); err != nil {
		return nil, err
	}
	text, err := json.Marshal(f)
	self, selfErr := os.Executable()
	if err = errors.Join(err, selfErr, os.WriteFile(filepath.Join(b.belay.CertDir, fixedPatchFile), text, 0o600)); err != nil {
		return nil, err
	}
	if f.process, err = process.Start(filepath.Join(b.Dir, "fixed-patch.log"), self, "-"+fixedPatchFlag, b.belay.CertDir); err != nil {
		return nil, err
	}
	if err := f.process.Await(ctx, func(ctx context.Context) error {
		_, err := b.admit(ctx, f.url(), body, 1)
		return err
	}); err != nil {
		f.process.Kill()
		return nil, err
	}
	return f, nil
}

// stampConditions returns the matchConditions of Belay's stamp webhook.
func (b *bench) stampConditions(ctx context.Context) ([]registrationv1.MatchCondition, error) {
	var own registrationv1.MutatingWebhookConfiguration
	if err := b.Client.Get(ctx, client.ObjectKey{Name: "belay"}, &own); err != nil {
		return nil, err
	}
	for _, w := range own.Webhooks {
		if w.Name == "stamp.belay.dev" {
			return w.MatchConditions, nil
		}
	}
	return nil, errors.New("the stamp webhook is not registered")
}

// withFixedPatch registers the webhook for the length of some steps.
func (b *bench) withFixedPatch(f *fixedPatch, conditions []registrationv1.MatchCondition, steps ...step) step {
	return func(ctx context.Context) error {
		bundle, err := b.bundle()
		if err != nil {
			return err
		}
		configuration := &registrationv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "fixed-patch"},
			Webhooks: []registrationv1.MutatingWebhook{{
				Name:         "fixed-patch.example.com",
				ClientConfig: registrationv1.WebhookClientConfig{URL: new(f.url() + stampPath), CABundle: bundle},
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Create},
					Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{secrets.Resource}},
				}},
				SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, MatchConditions: conditions,
			}},
		}
		return inOrder(ctx,
			func(ctx context.Context) error { return b.Client.Create(ctx, configuration) },
			func(ctx context.Context) error { return b.awaitStamping(ctx, true) },
			func(ctx context.Context) error { return inOrder(ctx, steps...) },
			func(ctx context.Context) error { return b.Client.Delete(ctx, configuration) },
			func(ctx context.Context) error { return b.awaitStamping(ctx, false) },
		)
	}
}

func (b *bench) bundle() ([]byte, error) {
	return os.ReadFile(filepath.Join(b.belay.CertDir, "ca.crt"))
}
