package registration

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAClockThatIsBehindTheAPIServersDoesNotBackdateTheWebhook(t *testing.T) {
	g := NewWithT(t)
	written := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
		{Time: &metav1.Time{Time: noon.Add(-time.Hour)}}, {Time: &metav1.Time{Time: noon}}, {},
	}}}
	g.Expect(notBeforeLastWrite(noon.Add(-time.Minute), written)).To(Equal(noon))
	g.Expect(notBeforeLastWrite(noon.Add(time.Minute), written)).To(Equal(noon.Add(time.Minute)))
}
