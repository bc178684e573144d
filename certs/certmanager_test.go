package certs

import (
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What takes an API server to show is tested in e2e/install, against cert-manager itself.
func TestCertificateProblems(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) *metav1.Time { return &metav1.Time{Time: now.Add(-d)} }
	type conditions = []cmapi.CertificateCondition
	var (
		ready    = cmapi.CertificateCondition{Type: "Ready", Status: "True"}
		notReady = cmapi.CertificateCondition{Type: "Ready", Status: "False", Message: "no Secret"}
		renewing = cmapi.CertificateCondition{Type: "Issuing", Status: "True", Message: "renewing"}
		failed   = cmapi.CertificateCondition{Type: "Issuing", Status: "False", Message: "denied"}
	)
	for name, tc := range map[string]struct {
		status cmapi.CertificateStatus
		want   string
	}{
		"ready":           {cmapi.CertificateStatus{Conditions: conditions{ready}, RenewalTime: ago(-time.Hour)}, ""},
		"being renewed":   {cmapi.CertificateStatus{Conditions: conditions{ready, renewing}, RenewalTime: ago(time.Second)}, ""},
		"untouched":       {cmapi.CertificateStatus{}, "has no status: is cert-manager's controller running?"},
		"not ready":       {cmapi.CertificateStatus{Conditions: conditions{notReady, renewing}}, "is not Ready: no Secret"},
		"renewal failed":  {cmapi.CertificateStatus{Conditions: conditions{failed, ready}, LastFailureTime: ago(0)}, "could not be issued: denied"},
		"renewal overdue": {cmapi.CertificateStatus{Conditions: conditions{ready}, RenewalTime: ago(time.Hour)}, "was due for renewal at 2030-01-02T02:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(certificateProblem(&cmapi.Certificate{Status: tc.status}, now)).To(Equal(tc.want))
		})
	}
}
