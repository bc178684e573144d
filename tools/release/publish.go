package release

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Tag names this version's image in repository.
func (s Source) Tag(repository string) (name.Tag, error) {
	repo, err := name.NewRepository(repository)
	if err != nil {
		return name.Tag{}, fmt.Errorf("%q must be a repository, with no tag or digest: %w", repository, err)
	}
	return name.NewTag(repo.Name() + ":" + s.Version)
}

// SaveImage writes binary's image into dir, as a file for docker load or kind load, and returns its path.
func (s Source) SaveImage(dir string, tag name.Tag, binary Binary) (string, error) {
	image, err := s.Image(binary)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("belay_%s_image_%s.tar", s.Version, binary.Arch))
	return path, tarball.WriteToFile(path, tag, image)
}

// Push uploads the multi-platform image, with the credentials of docker login
// or podman login, and returns its digest.
func (s Source) Push(ctx context.Context, tag name.Tag, binaries []Binary) (string, error) {
	index, err := s.Index(binaries)
	if err != nil {
		return "", err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := index.Digest()
	return digest.String(), err
}
