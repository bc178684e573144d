package cases

import (
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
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
	renamed := issued(opted, "old-name")
	e.Create(certificates...)
	e.Create(append(append(staying, going...), renamed)...)
	e.Bound(certificates[len(certificates)-1], renamed)
	e.Bound(certificates[0], going[0])
	e.Bound(certificates[1], going[1], staying[2])

	for _, certificate := range certificates {
		e.Delete(certificate)
	}
	e.Gone(certificates...)
	// The new Certificate is never issued, so the Secret goes on naming the old one.
	e.Eventually(e.Live(renamed)).Should(haveClaims("scheduled"))
	e.Create(withSpec(e, certificateKind.New(opted, "new-name"), "{secretName: old-name-tls}"))
	goAfterTheDelay(e, []string{"cert-manager-secrets", "cert-manager-namespaces"}, going...)
	keptOnRequest(e, renamed)
	e.Stays(append(staying, renamed)...)
}

func statefulSetClaimsGoWhereAsked(e *harness.Env) {
	claim := func(namespace, name string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: cluster.ClaimSpec()}
	}
	statefulSet := func(namespace, template, name string) *appsv1.StatefulSet {
		set := cluster.StatefulSet(namespace, name, 1)
		set.Spec.VolumeClaimTemplates[0].Name = template
		return set
	}
	labelled := func(set *appsv1.StatefulSet) *appsv1.StatefulSet {
		set.Spec.VolumeClaimTemplates[0].Labels = map[string]string{"policies.belay.dev/statefulset": set.Name}
		return set
	}
	plain, opted := e.Namespace().Name, e.Namespace(map[string]string{"policies.belay.dev/statefulset-claims": "true"}).Name
	var deleted []client.Object
	claimOf := func(set *appsv1.StatefulSet) client.Object {
		made := claim(set.Namespace, set.Spec.VolumeClaimTemplates[0].Name+"-"+set.Name+"-0")
		e.Create(set)
		e.Bound(set, made)
		deleted = append(deleted, set)
		return made
	}

	myDB := statefulSet(opted, "data", "my-db")
	// Their names fit the claims data-my-db-0 and wal-dir-log-0, but their templates don't.
	e.Create(statefulSet(opted, "data", "db"), statefulSet(opted, "other", "dir-log"))
	going := []client.Object{
		claimOf(labelled(statefulSet(plain, "data", "labelled"))),
		claimOf(myDB),
		claimOf(statefulSet(opted, "wal-dir", "log")),
	}
	lookalike, unasked := claim(opted, "backup-my-db-0"), statefulSet(plain, "data", "db")
	padded, dated := claim(opted, "data-my-db-007"), claim(opted, "data-my-db-20261231")
	scaledAway := claim(opted, "data-my-db-12")
	e.Create(lookalike, padded, dated, scaledAway, unasked)
	e.Bound(myDB, scaledAway)
	going = append(going, scaledAway)
	e.Eventually(e.Live(claim(plain, "data-db-0"))).ShouldNot(BeNil())

	// Each of these three is also used by a StatefulSet that lives on.
	sharedByLabel, sharedByName := claimOf(labelled(statefulSet(plain, "data", "our-cache"))), claimOf(statefulSet(opted, "data", "our-cache"))
	mounted := claimOf(statefulSet(opted, "data", "writer"))
	sharer, reader := statefulSet(opted, "data-our", "cache"), statefulSet(opted, "scratch", "reader")
	reader.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "input", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: mounted.GetName()},
	}}}
	e.Create(statefulSet(plain, "data-our", "cache"), sharer, reader)
	e.Bound(sharer, sharedByName)

	for _, set := range append(deleted, unasked) {
		e.Delete(set)
	}
	e.Gone(deleted...)
	goAfterTheDelay(e, []string{"statefulset-claims", "statefulset-claims-namespaces"}, going...)
	keptOnRequest(e, sharedByLabel, mounted)
	e.Stays(lookalike, padded, dated, claim(plain, "data-db-0"), sharedByLabel, sharedByName, mounted)

	e.Delete(sharer)
	e.Gone(sharedByName)
}
