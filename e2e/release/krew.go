package release

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// krewPlugin is the manifest from which krew installs a kubectl plugin.
type krewPlugin struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

func newKrewPlugin(version string) *krewPlugin {
	return &krewPlugin{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "belay"},
		Spec: krewSpec{
			Version:          version,
			ShortDescription: "Explain and preview deletions",
			Description:      "Finds why a deletion is stuck, draws owners and children, and shows what a deletion would take.",
		},
	}
}

func (k *krewPlugin) add(platform Platform, uri, sha256 string) {
	k.Spec.Platforms = append(k.Spec.Platforms, krewPlatform{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": platform.OS, "arch": platform.Arch}},
		URI:      uri,
		SHA256:   sha256,
		Bin:      platform.program(),
	})
}
