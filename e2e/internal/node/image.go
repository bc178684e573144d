package node

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

type image struct {
	// program is the entry point, unpacked.
	program string
	user    string
}

// Load makes the image in an archive available under its tag, as kind load does.
func (n *Node) Load(archive string, tag name.Tag) error {
	loaded, err := tarball.ImageFromPath(archive, &tag)
	if err != nil {
		return err
	}
	file, err := loaded.ConfigFile()
	if err != nil {
		return err
	}
	if len(file.Config.Entrypoint) != 1 {
		return fmt.Errorf("the entry point %q is not one program", file.Config.Entrypoint)
	}
	entrypoint := file.Config.Entrypoint[0]

	files := mutate.Extract(loaded)
	defer func() { _ = files.Close() }()
	for reader := tar.NewReader(files); ; {
		header, err := reader.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in the image: %w", entrypoint, err)
		}
		if filepath.Join("/", header.Name) != entrypoint {
			continue
		}
		if header.Mode&0o005 != 0o005 {
			return fmt.Errorf("only its owner may run %s", entrypoint)
		}
		program := filepath.Join(n.dir, "images", tag.TagStr(), entrypoint)
		if err := unpack(program, reader); err != nil {
			return err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.images[tag.String()] = image{program: program, user: file.Config.User}
		return nil
	}
}

func unpack(path string, from io.Reader) error {
	content, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o755)
}
