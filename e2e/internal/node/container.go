package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/loopback"
	"belay.dev/belay/e2e/internal/process"
)

var nonRootUser = regexp.MustCompile(`^[1-9]\d*(:\d+)?$`)

func (p *Pod) start(ctx context.Context) (*process.Process, error) {
	if !nonRootUser.MatchString(p.image.user) {
		return nil, fmt.Errorf("a kubelet can't verify that the image's user %q isn't root", p.image.user)
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return nil, err
	}
	if err := p.writeVolumes(ctx); err != nil {
		return nil, err
	}
	env, err := p.environment(ctx)
	if err != nil {
		return nil, err
	}
	args, err := p.arguments(env)
	if err != nil {
		return nil, err
	}
	// The container has nothing of this process's environment or working directory.
	const launch = `cd "$0" && exec env -i "$@"`
	return process.Start(p.dir+".log", "sh", slices.Concat([]string{"-c", launch, p.dir}, env, []string{p.image.program}, args)...)
}

func (p *Pod) environment(ctx context.Context) ([]string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: p.Object.Namespace, Name: p.Object.Spec.ServiceAccountName}}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.Object.Name, UID: p.Object.UID},
	}}
	if err := p.node.admin.Client.SubResource("token").Create(ctx, account, token); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(p.node.admin.Config)
	config.BearerToken = token.Status.Token
	kubeconfig := filepath.Join(p.dir, "kubeconfig")

	env := []string{"KUBECONFIG=" + kubeconfig}
	for _, from := range p.Object.Spec.Containers[0].EnvFrom {
		data, err := p.variables(ctx, from)
		if err != nil {
			return nil, err
		}
		for name, value := range data {
			env = append(env, name+"="+value)
		}
	}
	for _, variable := range p.Object.Spec.Containers[0].Env {
		if from := variable.ValueFrom; from != nil {
			if from.FieldRef == nil || from.FieldRef.FieldPath != "metadata.namespace" {
				return nil, fmt.Errorf("this node can't fill in $%s", variable.Name)
			}
			variable.Value = p.Object.Namespace
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env, cluster.WriteKubeconfig(kubeconfig, config)
}

// variables reads a source of environment variables.
func (p *Pod) variables(ctx context.Context, from corev1.EnvFromSource) (map[string]string, error) {
	api := client.NewNamespacedClient(p.node.admin.Client, p.Object.Namespace)
	if from.SecretRef != nil {
		var source corev1.Secret
		err := api.Get(ctx, client.ObjectKey{Name: from.SecretRef.Name}, &source)
		data := map[string]string{}
		for name, value := range source.Data {
			data[name] = string(value)
		}
		return data, err
	}
	var source corev1.ConfigMap
	err := api.Get(ctx, client.ObjectKey{Name: from.ConfigMapRef.Name}, &source)
	if ptr.Deref(from.ConfigMapRef.Optional, false) {
		err = client.IgnoreNotFound(err)
	}
	return source.Data, err
}

// arguments fills in variables, and moves the container's declared ports to loopback, and its mounted paths into the Pod's folder.
func (p *Pod) arguments(env []string) ([]string, error) {
	container := p.Object.Spec.Containers[0]
	var moves []string
	// Of two variables with one name the later counts, and a Replacer takes the first that fits.
	for _, variable := range slices.Backward(env) {
		name, value, _ := strings.Cut(variable, "=")
		moves = append(moves, "$("+name+")", value)
	}
	p.addresses = map[string]string{}
	for _, port := range container.Ports {
		address, err := loopback.Address()
		if err != nil {
			return nil, err
		}
		p.addresses[port.Name] = address
		moves = append(moves, fmt.Sprintf("=:%d", port.ContainerPort), "="+address)
	}
	for _, mount := range container.VolumeMounts {
		moves = append(moves, "="+mount.MountPath, "="+filepath.Join(p.dir, mount.Name))
	}
	args := slices.Clone(container.Args)
	for i := range args {
		args[i] = strings.NewReplacer(moves...).Replace(args[i])
		if strings.Contains(args[i], "=:") {
			return nil, fmt.Errorf("%s is not one of the container's ports", args[i])
		}
	}
	return args, nil
}
