package programs

const (
	condaKubernetes = "1.34.3"
	goKubernetes    = "1.37.2"
	versionPackage  = "k8s.io/component-base/version"
	// Without a version the API server takes itself for v0.0.0 and refuses to start.
	kubernetesFlags = "-X " + versionPackage + ".gitVersion=v" + goKubernetes +
		" -X " + versionPackage + ".gitMajor=1 -X " + versionPackage + ".gitMinor=37"
)

// The programs that the control plane and the cases use.
var (
	Etcd = Program{
		Name: "etcd", Conda: "etcd=3.4.16", controlPlane: true,
		Go: &GoBuild{Module: "etcd", Version: "3.6.17", Package: "go.etcd.io/etcd/server/v3"},
	}
	APIServer         = kubernetes("kube-apiserver", "kubernetes-server", true)
	ControllerManager = kubernetes("kube-controller-manager", "kubernetes-server", true)
	Kubectl           = kubernetes("kubectl", "kubernetes-client", false)
	Helm              = Program{
		Name: "helm", Conda: "kubernetes-helm=4.2.0",
		Go: &GoBuild{Module: "helm", Version: "4.2.0", Package: "helm.sh/helm/v4/cmd/helm"},
	}
	Helm3 = Program{
		Name: "helm", Conda: "kubernetes-helm=3.19.0", exact: true,
		Go: &GoBuild{Version: "3.19.0", Package: "helm.sh/helm/v3/cmd/helm"},
	}
)

// The programs that check the source.
var (
	Actionlint = Program{
		Name: "actionlint", Conda: "actionlint=1.7.12",
		Go: &GoBuild{Version: "1.7.12", Package: "github.com/rhysd/actionlint/cmd/actionlint"},
	}
	Linter = Program{
		Name: "golangci-lint", Conda: "golangci-lint=2.12.2",
		Go: &GoBuild{Version: "2.12.2", Package: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint"},
	}
)

func kubernetes(name, condaPackage string, controlPlane bool) Program {
	return Program{
		Name: name, Conda: condaPackage + "=" + condaKubernetes, controlPlane: controlPlane,
		Go: &GoBuild{Module: "kubernetes", Version: goKubernetes, Package: "k8s.io/kubernetes/cmd/" + name, LinkFlags: kubernetesFlags},
	}
}
