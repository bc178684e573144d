package files_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/cluster/files"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
)

func TestManifestsGetWhatAClusterWouldGiveThem(t *testing.T) {
	g := NewWithT(t)
	manifests := []string{
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 2}}`,
		`{apiVersion: example.com/v1, kind: Tenant, metadata: {name: acme}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: unplaced}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader, namespace: shop}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop, ownerReferences: [
		  {apiVersion: apps/v1, kind: Deployment, name: web}, {apiVersion: example.com/v1, kind: Tenant, name: acme, uid: made-up}]}}`,
	}
	r := kubetest.Reader(t, strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "\t", " "))
	web, acme, secret := kubetest.Object(t, r, "deploy/shop/web"), kubetest.Object(t, r, "tenants/acme"), kubetest.Object(t, r, "secret/shop/s")
	g.Expect(secret.OwnerReferences).To(HaveExactElements(HaveField("UID", web.UID), HaveField("UID", acme.UID)))
	g.Expect(web.UID).To(Equal(kubetest.Object(t, kubetest.Reader(t, manifests[0]), "deploy/shop/web").UID))
	g.Expect(web.UID).NotTo(Equal(acme.UID))
	g.Expect(kubetest.Object(t, r, "ns/shop").Labels).To(HaveKeyWithValue("kubernetes.io/metadata.name", "shop"))
	g.Expect(kubetest.Object(t, r, "cm/default/unplaced").Namespace).To(Equal("default"))
	g.Expect(kubetest.Object(t, r, "clusterrole/reader").Namespace).To(BeEmpty())
	g.Expect(kube.Whole[appsv1.Deployment](t.Context(), r, web.Ref())).To(And(HaveField("Status.ReadyReplicas", BeEquivalentTo(2)), HaveField("UID", web.UID)))

	inside, failures := r.List(t.Context(), kube.Query{Namespace: "shop"})
	g.Expect(inside).To(HaveExactElements(HaveField("Name", "web"), HaveField("Name", "s"), HaveField("Name", "default")))
	g.Expect(failures).To(BeEmpty())
	g.Expect(r.BlindSpots()).To(BeEmpty())
}

func TestAnExportShowsAbsenceOnlyWhereItLooked(t *testing.T) {
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop, uid: "1", resourceVersion: "5"}}`
	const system = `{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: "2", resourceVersion: "6"}}`
	for name, c := range map[string]struct {
		files  []string
		ref    kube.Ref
		absent bool
	}{
		"a kind and a namespace that it has":     {[]string{secret}, kube.Ref{Kind: "Secret", Namespace: "shop", Name: "other"}, true},
		"another kind":                           {[]string{secret}, kube.Ref{Kind: "ServiceAccount", Namespace: "shop", Name: "a"}, false},
		"another namespace":                      {[]string{secret}, kube.Ref{Kind: "Secret", Namespace: "blog", Name: "s"}, false},
		"a namespace that is not among all":      {[]string{secret, system}, kube.Ref{Kind: "Namespace", Name: "blog"}, true},
		"the namespace of an object that it has": {[]string{secret, system}, kube.Ref{Kind: "Namespace", Name: "shop"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			r := kubetest.Reader(t, c.files...)
			_, err := r.Find(t.Context(), c.ref)
			g.Expect(kube.Absent(err)).To(Equal(c.absent))
			if !c.absent {
				g.Expect(err).To(MatchError(cluster.ErrNotInFiles))
			}
			r.List(t.Context(), kube.Query{})
			g.Expect(r.BlindSpots()).To(ConsistOf(HaveField("What", "whatever the export left out")))
		})
	}
}

func folder(t *testing.T, texts map[string]string) files.Input {
	g, dir := NewWithT(t), t.TempDir()
	for path, text := range texts {
		g.Expect(os.MkdirAll(filepath.Join(dir, filepath.Dir(path)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, path), []byte(text), 0o600)).To(Succeed())
	}
	return files.Input{Paths: []string{dir}}
}

// strays are what a must-gather saves beside the objects.
var strays = map[string]string{
	"image/etcd_info/member_list.json":                    `{"members": []}`,
	"image/etcd_info/endpoint_health.json":                `[{"health": true}]`,
	"image/namespaces/shop/pods/web/main/metrics.json":    "# HELP up\nup{kind=\"a\"} 1\nup{a: b}: c: 2\n",
	"image/namespaces/shop/pods/web/main/debug.json":      "{\"cut\": \nerror: unable to upgrade connection",
	"image/namespaces/shop/pods/web/main/node-state.json": `{"metadata": {"name": "a"}, "spec": {}}`,
	"image/aggregated-discovery-api.yaml":                 "apiVersion: apidiscovery.k8s.io/v2\nkind: APIGroupDiscoveryList\nitems:\n- metadata: {}",
	"image/nodes/a/kubelet.yaml":                          "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration",
}

func mustGather(t *testing.T, more map[string]string) files.Input {
	const catalog = "- {apiVersion: packages.test/v1, kind: PackageManifest, metadata: {name: db, namespace: shop, labels: {catalog: %s}}}\n"
	texts := map[string]string{
		"image/namespaces/shop/core/pods.yaml":                      "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: web, namespace: shop, uid: a, resourceVersion: '10', labels: {seen: later}}",
		"image/namespaces/shop/core/secrets.yaml":                   "apiVersion: v1\nkind: SecretList\nitems: null",
		"image/namespaces/shop/core/services.yaml":                  "",
		"image/namespaces/shop/core/serviceaccounts/web.yaml":       "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: shop, uid: b, resourceVersion: '3'}}",
		"image/namespaces/shop/packages.test/packagemanifests.yaml": "apiVersion: v1\nkind: List\nitems:\n" + fmt.Sprintf(catalog+catalog, "a", "b"),
		"image/namespaces/shop/pods/web/web.yaml":                   "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, uid: a, resourceVersion: '9'}}",
		"image/namespaces/shop/pods/web/main/logs/current.log":      "a: [",
		"image/namespaces/kube-system/kube-system.yaml":             "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: c, resourceVersion: '1'}}",
		"timestamp": "2026-01-01 00:00:00",
	}
	maps.Copy(texts, more)
	return folder(t, texts)
}

func TestAMustGatherIsReadWithItsRepeatsAndItsOtherFiles(t *testing.T) {
	g := NewWithT(t)
	source, skipped, err := files.Read(mustGather(t, strays))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(skipped).To(HaveLen(len(strays)))
	r, err := kube.Open(t.Context(), source)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(kubetest.Object(t, r, "pod/shop/web").Labels).To(HaveKeyWithValue("seen", "later"))

	_, _, err = files.Read(mustGather(t, map[string]string{"image/namespaces/shop/apps/deployments.yaml": "apiVersion: apps/v1\nitems:\n- metadata: {name: 'cut"}))
	g.Expect(err).To(MatchError(ContainSubstring("deployments.yaml:")), "a list that is damaged")
	_, _, err = files.Read(folder(t, map[string]string{"a.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: a}}", "b.yaml": "{apiVersion: v1, kind: Pod}"}))
	g.Expect(err).To(MatchError(ContainSubstring("b.yaml:1: Pod/: it has no metadata.name")), "a mistake among manifests")
}

func TestOnlyTheListsOfAMustGatherShowAbsence(t *testing.T) {
	g := NewWithT(t)
	source, _, err := files.Read(mustGather(t, nil))
	g.Expect(err).NotTo(HaveOccurred())
	r, err := kube.Open(t.Context(), source)
	g.Expect(err).NotTo(HaveOccurred())
	for ref, absent := range map[kube.Ref]bool{
		{Kind: "Pod", Namespace: "shop", Name: "other"}:            true,
		{Kind: "Secret", Namespace: "shop", Name: "other"}:         true,
		{Kind: "Service", Namespace: "shop", Name: "other"}:        false,
		{Kind: "ServiceAccount", Namespace: "shop", Name: "other"}: false,
		{Kind: "Pod", Namespace: "blog", Name: "other"}:            false,
		{Kind: "Namespace", Name: "blog"}:                          false,
	} {
		_, err := r.Find(t.Context(), ref)
		g.Expect(kube.Absent(err)).To(Equal(absent), ref.String())
	}
	objects, failures := r.List(t.Context(), kube.Query{Namespace: "shop"})
	g.Expect(objects).To(ContainElements(HaveField("Ref()", HaveField("Kind", "Pod")), HaveField("Ref()", HaveField("Kind", "ServiceAccount"))))
	g.Expect(failures).To(ConsistOf(HaveField("Kind.Plural", "serviceaccounts")))
	g.Expect(r.BlindSpots()).To(ConsistOf(HaveField("What", "whatever the export left out")))
}

func TestABadFileIsNamedWithItsLine(t *testing.T) {
	const good = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n"
	for text, want := range map[string]string{
		good + "a: [":                          "<stdin>:5: ",
		good + "apiVersion: v1\nkind: Pod":     "<stdin>:5: Pod/: it has no metadata.name",
		good + "metadata: {name: b}":           "<stdin>:5: not a Kubernetes object",
		good + good[:len(good)-4] + "data: {}": "<stdin>:5: ConfigMap/default/a is already defined, differently, at <stdin>:1",
		good + "{apiVersion: v1, kind: Pod, metadata: {name: b, finalizers: x}}":                      "finalizers",
		good + "{apiVersion: apps/v1, kind: Deployment, metadata: {name: b}, spec: {replicas: two}}":  "replicas",
		"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n- 3": "<stdin>:5: not a Kubernetes object",
		"{apiVersion: snapshot.belay.dev/v1, kind: Snapshot, objects: 2}\n---\n" + good:               "cut short: it has 1 of its 2 objects",
		good + "{apiVersion: v1, kind: Pod, metadata: {name: b, namespace: Shop}}":                    `<stdin>:5: Pod/b: no namespace can be called "Shop"`,
		good + "{apiVersion: v1, kind: Configmap, metadata: {name: b}}":                               `<stdin>:5: unknown kind "Configmap"; did you mean "ConfigMap"?`,
		good + "{apiVersion: v1, kind: ConfigMap., metadata: {name: b}}":                              `<stdin>:5: no kind can be called "ConfigMap."`,
		"# nothing": "no Kubernetes object in -",
	} {
		_, _, err := files.Read(files.Input{Paths: []string{"-"}, Stdin: strings.NewReader(text)})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), text)
	}
}

func TestALargeListIsReadItemByItemWithItsLines(t *testing.T) {
	g := NewWithT(t)
	const items, linesEach = 50, 7
	var text strings.Builder
	text.WriteString("apiVersion: v1\nitems:\n")
	for i := range items {
		fmt.Fprintf(&text, "- apiVersion: v1\n  data:\n    list: |\n      - %s\n  kind: ConfigMap\n  metadata:\n    name: c%d\n", strings.Repeat("x", 100_000), i)
	}
	const end = "kind: List\nmetadata:\n  resourceVersion: ''\n"
	r := kubetest.Reader(t, text.String()+end)
	last, err := kube.Whole[corev1.ConfigMap](t.Context(), r, kube.Ref{Kind: "ConfigMap", Namespace: "default", Name: fmt.Sprint("c", items-1)})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(last.Data["list"]).To(HaveLen(100_003))

	_, _, err = files.Read(files.Input{Paths: []string{"-"}, Stdin: strings.NewReader(text.String() + "- apiVersion: v1\n  kind: Pod\n" + end)})
	g.Expect(err).To(MatchError(HavePrefix("<stdin>:%d: Pod/", 2+items*linesEach+1)))
}
