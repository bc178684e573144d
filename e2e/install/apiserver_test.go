package install

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	admissionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: MutatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}
  - name: ValidatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}
`
	webhookKubeconfig = `apiVersion: v1
kind: Config
users:
  - name: belay.belay-system.svc
    user: {client-certificate: %q, client-key: %q}
`
)

// apiServerWithClientCertificate returns the flag that makes an API server present
// a certificate to Belay, and that certificate, which is its own authority.
func apiServerWithClientCertificate(t *testing.T) (flag string, certificate []byte) {
	g, dir := NewWithT(t), t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		g.Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
		return path
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	g.Expect(err).NotTo(HaveOccurred())
	signed, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "kube-apiserver"}, key)
	g.Expect(err).NotTo(HaveOccurred())
	certificate, err = cert.EncodeCertificates(signed)
	g.Expect(err).NotTo(HaveOccurred())
	encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	g.Expect(err).NotTo(HaveOccurred())

	kubeconfig := write("kubeconfig", fmt.Appendf(nil, webhookKubeconfig, write("tls.crt", certificate), write("tls.key", encodedKey)))
	return "--admission-control-config-file=" + write("admission.yaml", fmt.Appendf(nil, admissionConfig, kubeconfig)), certificate
}
