package release

import (
	"bytes"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The kubelet can check runAsNonRoot only against a numeric user.
const imageUser = "65532:65532"

// Image wraps binary in an image that holds nothing else and runs it as a user other than root.
func (s Source) Image(binary Binary) (v1.Image, error) {
	if binary.OS != "linux" {
		return nil, fmt.Errorf("an image needs a linux binary, not one for %s", binary.OS)
	}
	program, err := os.ReadFile(binary.Path)
	if err != nil {
		return nil, err
	}
	packed, err := s.pack(entry{"belay", program, 0o755})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed)), nil
	}, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, fmt.Errorf("making the layer: %w", err)
	}

	created := v1.Time{Time: s.Time}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           binary.OS,
		Architecture: binary.Arch,
		Created:      created,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       imageUser,
			Entrypoint: []string{"/belay"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "belay",
				"org.opencontainers.image.version":  s.Version,
				"org.opencontainers.image.revision": s.Commit,
			},
		},
	})
	if err != nil {
		return nil, fmt.Errorf("configuring the image: %w", err)
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: created}})
}

// Index gathers an image of each binary into one multi-platform image.
func (s Source) Index(binaries []Binary) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		image, err := s.Image(binary)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: binary.OS, Architecture: binary.Arch}},
		})
	}
	return index, nil
}
