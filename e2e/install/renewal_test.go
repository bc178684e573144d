package install

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/node"
)

// kubeletLag is how long a changed Secret may take to reach a Pod.
const kubeletLag = 60 * time.Second

func (s *site) renewUnderWrites(owner client.Object) {
	pods, oldSerial, oldCA := s.replicas(2), s.issuedSerial(), s.issued("ca.crt")
	stopWrites := s.streamWrites(owner)

	s.Node.StaleVolumes.Store(true)
	s.renew("belay-ca")
	// cert-manager signs with the CA in its cache, which may lag the renewal.
	s.Eventually(func() []byte { s.renew("belay"); return s.issued("ca.crt") }).ShouldNot(Equal(oldCA))
	s.Eventually(s.bundles).Should(HaveEach(ContainSubstring(string(s.issued("ca.crt")))))

	// Only the new CA is trusted here, whether or not cainjector keeps the old one beside it.
	s.Consistently(func(g Gomega) {
		g.Expect(s.bundles()).To(HaveEach(ContainSubstring(string(s.issued("ca.crt")))))
		for _, pod := range pods {
			g.Expect(s.servedSerial(pod)).To(Equal(oldSerial))
		}
	}, kubeletLag, 2*time.Second).Should(Succeed())

	s.Node.StaleVolumes.Store(false)
	s.Expect(s.issuedSerial()).NotTo(Equal(oldSerial))
	for _, pod := range pods {
		s.Eventually(s.servedSerial).WithArguments(pod).Should(Equal(s.issuedSerial()))
	}
	stopWrites()
}

// renew asks for a renewal as cmctl does, and waits for it.
func (s *site) renew(name string) {
	certificate := &cmapi.Certificate{ObjectMeta: metav1.ObjectMeta{Namespace: chart.Namespace, Name: name}}
	s.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		s.Refresh(certificate)
		certificate.Status.Conditions = append(certificate.Status.Conditions, cmapi.CertificateCondition{
			Type: cmapi.CertificateConditionIssuing, Status: cmmeta.ConditionTrue, Reason: "ManuallyTriggered", ObservedGeneration: certificate.Generation,
		})
		return s.Client.Status().Update(s.Ctx, certificate)
	}))
	revision := *certificate.Status.Revision
	s.Eventually(func() cmapi.CertificateStatus { s.Refresh(certificate); return certificate.Status }).Should(And(
		HaveField("Revision", HaveValue(BeNumerically(">", revision))),
		HaveField("Conditions", HaveExactElements(And(HaveField("Type", cmapi.CertificateConditionReady), HaveField("Status", cmmeta.ConditionTrue)))),
	))
}

func (s *site) issued(key string) []byte {
	secret := harness.Secret(chart.Namespace, "belay-tls")
	s.Refresh(secret)
	return secret.Data[key]
}

func (s *site) issuedSerial() string {
	chain, err := cert.ParseCertsPEM(s.issued("tls.crt"))
	s.Must(err)
	return chain[0].SerialNumber.String()
}

// webhookTLS trusts the latest CA, for the name by which the API server calls Belay.
func (s *site) webhookTLS() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "belay." + chart.Namespace + ".svc"}
	config.RootCAs.AppendCertsFromPEM(s.issued("ca.crt"))
	return config
}

func (s *site) servedSerial(pod *node.Pod) (string, error) {
	conn, err := tls.Dial("tcp", pod.Address("webhook"), s.webhookTLS())
	if err != nil {
		return "", err
	}
	return conn.ConnectionState().PeerCertificates[0].SerialNumber.String(), conn.Close()
}

// bundles returns the caBundle of every webhook entry.
func (s *site) bundles() (bundles []string) {
	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	validating := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: mutating.ObjectMeta}
	s.Refresh(mutating)
	s.Refresh(validating)
	for _, entry := range mutating.Webhooks {
		bundles = append(bundles, string(entry.ClientConfig.CABundle))
	}
	for _, entry := range validating.Webhooks {
		bundles = append(bundles, string(entry.ClientConfig.CABundle))
	}
	return bundles
}
