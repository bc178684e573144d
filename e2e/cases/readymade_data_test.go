package cases

import (
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

var certificateKind = cluster.CustomKind{Group: "cert-manager.io", Kind: cmapi.CertificateKind}

// goAfterTheDelay sees that the children wait out the shipped delay of those policies, and then shortens it.
func goAfterTheDelay(e *harness.Env, policies []string, children ...client.Object) {
	e.T.Helper()
	for _, child := range children {
		e.Eventually(e.Live(child)).Should(haveClaims("scheduled"), child.GetName())
	}
	e.Stays(children...)
	for _, name := range policies {
		policy := &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
		e.Change(policy, func() { policy.Spec.Delay = &metav1.Duration{Duration: time.Second} })
	}
	e.Gone(children...)
}

func certificateSecretsGoWhereAsked(e *harness.Env) {
	const optIn = "policies.belay.dev/cert-manager"
	plain, opted := e.Namespace().Name, e.Namespace(map[string]string{optIn: "true"}).Name
	var certificates []client.Object
	issued := func(namespace, name string) *corev1.Secret {
		certificates = append(certificates, withSpec(e, certificateKind.New(namespace, name), "{secretName: "+name+"-tls}"))
		return harness.Annotated(harness.Secret(namespace, name+"-tls"), cmapi.CertificateNameKey, name)
	}
	going := []client.Object{harness.Labelled(issued(plain, "labelled"), optIn, "true"), issued(opted, "web")}
	staying := []client.Object{
		issued(plain, "web"), harness.Labelled(issued(opted, "exempt"), optIn, "false"),
		harness.Annotated(harness.Secret(opted, "former"), cmapi.CertificateNameKey, "web"),
	}
	e.Create(certificates...)
	e.Create(append(staying, going...)...)
	e.Bound(certificates[0], going[0])
	e.Bound(certificates[1], going[1], staying[2])

	for _, certificate := range certificates {
		e.Delete(certificate)
	}
	e.Gone(certificates...)
	goAfterTheDelay(e, []string{"cert-manager-secrets", "cert-manager-namespaces"}, going...)
	e.Stays(staying...)
}

func statefulSetClaimsGoWhereAsked(e *harness.Env) {
	claim := func(namespace, name string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: cluster.ClaimSpec()}
	}
	plain, opted := e.Namespace().Name, e.Namespace(map[string]string{"policies.belay.dev/statefulset-claims": "true"}).Name
	labelled, inOpted, unasked := cluster.StatefulSet(plain, "labelled", 1), cluster.StatefulSet(opted, "my-db", 1), cluster.StatefulSet(plain, "db", 1)
	labelled.Spec.VolumeClaimTemplates[0].Labels = map[string]string{"policies.belay.dev/statefulset": labelled.Name}
	lookalike := claim(opted, "backup-my-db-0")
	e.Create(labelled, inOpted, unasked, lookalike)
	going := []client.Object{claim(plain, "data-labelled-0"), claim(opted, "data-my-db-0")}
	e.Bound(labelled, going[0])
	e.Bound(inOpted, going[1], lookalike)
	e.Eventually(e.Live(claim(plain, "data-db-0"))).ShouldNot(BeNil())

	for _, set := range []client.Object{labelled, inOpted, unasked} {
		e.Delete(set)
	}
	e.Gone(labelled, inOpted, unasked)
	goAfterTheDelay(e, []string{"statefulset-claims", "statefulset-claims-namespaces"}, going...)
	e.Stays(lookalike, claim(plain, "data-db-0"))
}
