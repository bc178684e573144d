package node

import (
	"context"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (p *Pod) writeVolumes(ctx context.Context) error {
	for _, volume := range p.Object.Spec.Volumes {
		version, files, err := p.readVolume(ctx, volume)
		if err != nil {
			return err
		}
		if err := swap(filepath.Join(p.dir, volume.Name), version, files); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pod) readVolume(ctx context.Context, volume corev1.Volume) (version string, files map[string][]byte, err error) {
	api, namespace := p.node.admin.Client, p.Object.Namespace
	switch {
	case volume.Secret != nil:
		var secret corev1.Secret
		err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.Secret.SecretName}, &secret)
		if apierrors.IsNotFound(err) && ptr.Deref(volume.Secret.Optional, false) {
			err = nil
		}
		return secret.ResourceVersion, secret.Data, err
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, &configMap)
		files = map[string][]byte{}
		for _, item := range volume.ConfigMap.Items {
			files[item.Path] = []byte(configMap.Data[item.Key])
		}
		return configMap.ResourceVersion, files, err
	}
	return "", nil, nil
}

// swap replaces a volume's files all at once, by renaming a symlink, as the kubelet does.
func swap(path, version string, files map[string][]byte) error {
	target := path + "@" + version
	if current, _ := os.Readlink(path); current == target {
		return nil
	}
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(target, name), content, 0o600); err != nil {
			return err
		}
	}
	if err := os.Symlink(target, path+".next"); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}
