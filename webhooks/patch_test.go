package webhooks

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"belay.dev/belay/policy/object"
)

func TestAPatchTurnsTheObjectIntoWhatWasWanted(t *testing.T) {
	text := rapid.SampledFrom([]string{"", "a", "belay.dev/owner", "~", "~1", "a/b/c", "0", "-"})
	entries, list := rapid.MapOfN(text, text, 0, 4), rapid.SliceOfN(text, 0, 3)
	metadata := rapid.Custom(func(t *rapid.T) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: "child", Labels: entries.Draw(t, "labels"), Annotations: entries.Draw(t, "annotations"), Finalizers: list.Draw(t, "finalizers")}
	})
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		have, want := metadata.Draw(t, "have"), metadata.Draw(t, "want")
		have.OwnerReferences = []metav1.OwnerReference{{UID: "1"}, {UID: "2"}}
		want.OwnerReferences = have.OwnerReferences[rapid.IntRange(0, 2).Draw(t, "removed"):]

		encoded, err := json.Marshal(append([]operation{}, patch(object.NewObject(object.KindNamespace, &have), object.NewObject(object.KindNamespace, &want))...))
		g.Expect(err).NotTo(HaveOccurred())
		operations, err := jsonpatch.DecodePatch(encoded)
		g.Expect(err).NotTo(HaveOccurred())
		document, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: have})
		g.Expect(err).NotTo(HaveOccurred())
		document, err = operations.Apply(document)
		g.Expect(err).NotTo(HaveOccurred())

		var got metav1.PartialObjectMetadata
		g.Expect(json.Unmarshal(document, &got)).To(Succeed())
		g.Expect(equality.Semantic.DeepEqual(got.ObjectMeta, want)).To(BeTrue(), "patch %s gave %s", encoded, document)
	})
}
