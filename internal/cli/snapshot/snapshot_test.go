package snapshot_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/cli/snapshot"
	"belay.dev/belay/internal/cli/snapshot/snapshottest"
	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/helm/helmtest"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/v1alpha1"
)

var object = kubetest.Manifest

func take(t *testing.T, namespace string, write func(*snapshot.Snapshot, io.Writer) error, objects ...string) string {
	t.Helper()
	s, err := snapshot.Take(t.Context(), kubetest.Reader(t, objects...), namespace)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	var text strings.Builder
	NewWithT(t).Expect(write(s, &text)).To(Succeed())
	return text.String()
}

func TestASnapshotHasNoSecret(t *testing.T) {
	const value = "hunter2-swordfish"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	secret := object("v1 Secret shop/db", "", "stringData: {password: "+value+"}")
	database := func(metadata, body string) string { return object("example.com/v1 Database shop/db", metadata, body) }
	const stuck = kubetest.Terminating + ", uid: db, finalizers: [example.com/backup]"
	keptIf := func(kind, expression string) string {
		return object("belay.dev/v1alpha1 OwnershipPolicy copies", "", fmt.Sprintf("spec: {owner: {kind: ConfigMap}, children: {kinds: [%s]}, keepIf: %q}", kind, expression))
	}
	const databases = "{group: example.com, kind: Database}"
	record := fmt.Sprintf(`{"v":1,"claim":{"name":"a","annotations":{"key":%[1]q}},"namespace":{"name":"b","annotations":{"key":%[1]q}}}`, value)
	for place, objects := range map[string][]string{
		"a Secret":                         {secret},
		"any annotation of a Secret":       {object("v1 Secret shop/db", "annotations: {example.com/previous: "+value+"}", "")},
		"the last applied configuration":   {object("example.com/v1 Database shop/db", `annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"a":"`+value+`"}'}`, "")},
		"a ConfigMap":                      {object("v1 ConfigMap shop/db", "", "data: {url: "+value+"}")},
		"a container's environment":        {object("v1 Pod shop/db", "", "spec: {containers: [{name: a, env: [{name: KEY, value: "+value+"}]}]}")},
		"a container's arguments":          {object("v1 Pod shop/db", "", "spec: {containers: [{name: a, args: [serve, --key="+value+"]}]}")},
		"a field for a password":           {object("example.com/v1 Database shop/db", "", "spec: {admin: {rootPassword: "+value+"}}")},
		"a Secret inside another object":   {object("example.com/v1 Bundle shop/db", "", "spec: {manifests: [{kind: Secret, data: {a: "+encoded+"}}]}")},
		"a release's values":               {object("helm.toolkit.fluxcd.io/v2 HelmRelease shop/db", "", "spec: {values: {a: "+value+"}}")},
		"a URL":                            {object("example.com/v1 Database shop/db", "", "spec: {url: 'postgres://admin:"+value+"@db/orders'}")},
		"a field of any name":              {database("", "spec: {sesame: "+value+", words: ["+value+"], users: [{name: "+value+"}]}, status: {issued: "+value+"}, other: "+value)},
		"a field of a terminating object":  {database(stuck, "spec: {sesame: "+value+", login: {name: "+value+"}}, status: {issued: "+value+"}")},
		"a field that could name a Secret": {database(stuck, "spec: {secret: "+value+"}")},
		"a key of a map":                   {database("", "spec: {tokens: {"+value+": admin}}")},
		"an item of a set":                 {database(kubetest.SetBy("kubectl", "spec", "tokens", value), "")},
		"any annotation":                   {database("annotations: {example.com/login: "+value+"}", "")},
		"an annotation of a template":      {object("apps/v1 Deployment shop/db", "", "spec: {template: {metadata: {annotations: {login: "+value+"}}}}")},
		"a container's first argument":     {object("v1 Pod shop/db", "", "spec: {containers: [{name: a, command: [login, "+value+"]}, {name: b, args: ["+value+"]}]}")},
		"a container's hook":               {object("v1 Pod shop/db", "", "spec: {containers: [{name: a, lifecycle: {preStop: {exec: {command: ["+value+"]}}}}]}")},
		"a volume's attributes":            {object("v1 PersistentVolume disk", "", "spec: {csi: {volumeAttributes: {login: "+value+"}}, mountOptions: ["+value+"]}")},
		"a volume's record of its claim":   {object("v1 PersistentVolume disk", fmt.Sprintf("annotations: {recovery.belay.dev/record: %q}", record), "")},
		"a class's parameters":             {object("storage.k8s.io/v1 StorageClass fast", "", "parameters: {restuserkey: "+value+"}")},
		"the complaint of a live object":   {database("", "status: {error: "+value+"}")},
		"an event about a live object":     {database("uid: db", ""), object("v1 Event shop/a", "", "type: Warning, involvedObject: {uid: db}, message: "+value)},
		"a complaint that quotes the spec": {
			database(stuck, "spec: {sesame: "+value+"}, status: {error: login with "+value+" failed}"),
			object("v1 Event shop/a", "", "type: Warning, involvedObject: {uid: db}, message: login with "+value+" failed"),
		},
		"a URL in a complaint":                   {database(stuck, "status: {error: 'dial postgres://admin:a/b@"+value+"@db/orders, https://db/"+value+"'}")},
		"a field beside one that a policy reads": {keptIf(databases, "child.spec.users.exists(u, u.admin)"), database("", "spec: {users: [{admin: true, sesame: "+value+"}]}")},
		"a field that a policy only looks for":   {keptIf(databases, "has(child.spec.sesame)"), database("", "spec: {sesame: "+value+"}")},
		"a spec that a policy reads whole":       {keptIf(databases, "child.spec == owner.spec"), database("", "spec: {sesame: "+value+"}")},
		"a Secret that a policy reads":           {keptIf("{kind: Secret}", "child.data.password == ''"), secret},
		"a copy in a status":                     {secret, database(stuck, "status: {message: login with "+value+" or "+encoded+" failed}")},
		"the token of Belay's webhooks": {
			object("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration belay", "", "webhooks: [{name: a, clientConfig: {service: {path: /validate/protect/"+value+"}}}]"),
			object("v1 Namespace shop", "", "status: {conditions: [{message: failed calling /validate/protect/"+value+"}]}"),
		},
	} {
		text := take(t, "", (*snapshot.Snapshot).YAML, objects...)
		NewWithT(t).Expect(text).NotTo(Or(ContainSubstring(value), ContainSubstring(encoded)), place)
		kubetest.Reader(t, text)
	}
}

func TestAHelmRecordKeepsOnlyItsNames(t *testing.T) {
	g := NewWithT(t)
	record := helmtest.Record{
		Name: helm.Name{Namespace: "shop", Name: "db"}, Status: helm.Deployed,
		Manifest: "{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {helm.sh/resource-policy: keep}}, stringData: {password: hunter2}}",
		Hook:     "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {password: hunter2}}",
	}.YAML()
	read := func(r *kube.Reader) (*helm.Release, string) {
		stored, _ := helm.RecordOf(&kubetest.Object(t, r, "secret/shop/sh.helm.release.v1.db.v1").Object)
		content, err := helm.ReadContent(t.Context(), r.API, stored)
		g.Expect(err).NotTo(HaveOccurred())
		release, err := helm.Decode(stored.Kind, content)
		g.Expect(err).NotTo(HaveOccurred())
		text, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(content.Data.Release))))
		g.Expect(err).NotTo(HaveOccurred())
		return release, string(text)
	}
	before, original := read(kubetest.Reader(t, record))
	after, stripped := read(kubetest.Reader(t, take(t, "", (*snapshot.Snapshot).JSON, record)))
	g.Expect(after).To(Equal(before))
	g.Expect(original).To(ContainSubstring("hunter2"))
	g.Expect(stripped).NotTo(ContainSubstring("hunter2"))
}

func TestWhatASnapshotLacksIsABlindSpot(t *testing.T) {
	g := NewWithT(t)
	r := kubetest.Reader(t, take(t, "shop", (*snapshot.Snapshot).JSON,
		object("v1 Secret shop/copy", "annotations: {example.com/source: a, belay.dev/owner: ConfigMap/shop/a}", ""), object("v1 Secret blog/other", "", "")))
	g.Expect(kubetest.Object(t, r, "secret/shop/copy").Annotations).To(Equal(map[string]string{"belay.dev/owner": "ConfigMap/shop/a"}))
	g.Expect(r.Find(t.Context(), kube.Ref{Kind: "Secret", Namespace: "shop", Name: "none"})).Error().To(Satisfy(kube.Absent))
	g.Expect(r.Find(t.Context(), kube.Ref{Kind: "Secret", Namespace: "blog", Name: "other"})).Error().To(MatchError(cluster.ErrNotInFiles))

	_, err := world.Load(t.Context(), r, func(in *policy.Input) {
		in.Ownership = []v1alpha1.OwnershipPolicy{graphtest.Decode[v1alpha1.OwnershipPolicy](`{metadata: {name: proposed}, spec: {
			owner: {kind: Service, from: {name: {annotation: example.com/source}}}, children: {kinds: [{kind: Secret}]},
			keepIf: "owner.spec.type == 'NodePort' || owner.spec.clusterIP == 'None' || 'a' in child.data || child.data.a == ''"}}`)}
	})
	g.Expect(err).NotTo(HaveOccurred())
	var withheld []string
	for _, spot := range r.BlindSpots() {
		if strings.HasPrefix(spot.What, "the ") {
			withheld = append(withheld, spot.What)
		}
	}
	g.Expect(withheld).To(ConsistOf("the annotation example.com/source of Secret objects", "the field spec.clusterIP of Service objects", "the field data.a of Secret objects"))
}

func TestASnapshotKeepsWhatThePoliciesRead(t *testing.T) {
	g := NewWithT(t)
	r := snapshottest.Reader(t,
		object("belay.dev/v1alpha1 OwnershipPolicy copies", "", `spec: {owner: {group: example.com, kind: Database}, children: {kinds: [{kind: Secret}]},
			keepIf: "owner.spec.users.exists(u, u.home == 'https://example.com/a') && has(owner.spec.backup) && owner.metadata.annotations['example.com/tier'] == 'a'"}`),
		object("belay.dev/v1alpha1 ProtectionPolicy logins", "",
			"spec: {neededBy: {kinds: [{group: example.com, kind: Database}]}, objects: [{kind: Secret, name: {path: 'spec.users[].login'}}]}"),
		object("example.com/v1 Database shop/db", "annotations: {example.com/tier: a, example.com/other: b}",
			"spec: {users: [{sesame: a}, {home: here, login: keys}], backup: {to: tape}, size: 3, serviceRef: {name: db, port: 1}}"),
		object("v1 Service shop/db", "", ""))
	database := kubetest.Object(t, r, "database/shop/db")
	g.Expect(database.Annotations).To(Equal(map[string]string{"example.com/tier": "a"}))
	whole, err := kube.Whole[struct{ Spec json.RawMessage }](t.Context(), r, database.Ref())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(whole.Spec).To(MatchJSON(`{"users": [{}, {"home": "here", "login": "keys"}], "backup": {}, "serviceRef": {"name": "db"}}`))
	g.Expect(world.Load(t.Context(), r, nil)).Error().NotTo(HaveOccurred())
	g.Expect(r.BlindSpots()).To(BeEmpty())
}

func TestASnapshotHasAllThatTheReadyMadePoliciesRead(t *testing.T) {
	for _, file := range readymade.All() {
		g := NewWithT(t)
		policies, err := file.Ownership()
		g.Expect(err).NotTo(HaveOccurred())
		documents := []string{file.Text}
		for kind := range policy.Compile(policy.Input{Ownership: policies}).Fields() {
			if strings.Contains(kind.Group, ".") && !scheme.Scheme.IsGroupRegistered(kind.Group) && kind.Kind != "CustomResourceDefinition" {
				documents = append(documents, object(kind.Group+"/v1 "+kind.Kind+" shop/sample", "", ""))
			}
		}
		r := snapshottest.Reader(t, documents...)
		g.Expect(world.Load(t.Context(), r, nil)).Error().NotTo(HaveOccurred())
		g.Expect(r.BlindSpots()).To(BeEmpty(), file.Name)
	}
}

func TestASnapshotKeepsTheEvidenceOfWhoAnOperatorIs(t *testing.T) {
	g := NewWithT(t)
	r := snapshottest.Reader(t, object("v1 Pod shop/queue-controller", kubetest.SetBy("helm", "spec", "containers", "args"), `spec: {containers: [
		{name: a, command: [/manager, controller], args: [--key, hunter2, --leader-elect]}, {name: b, args: [/usr/bin/k8s-operator]},
		{name: c, args: [one]}, {name: d, args: [two]}, {name: e, args: [one]}]}`))
	pod, err := kube.Whole[corev1.Pod](t.Context(), r, kubetest.Object(t, r, "pod/shop/queue-controller").Ref())
	g.Expect(err).NotTo(HaveOccurred())
	var commands []string
	for _, c := range pod.Spec.Containers {
		commands = append(commands, strings.Join(append(c.Command, c.Args...), " "))
	}
	g.Expect(commands).To(HaveExactElements("/manager controller --leader-elect", "/usr/bin/k8s-operator", "REDACTED-1", "REDACTED-2", "REDACTED-1"))
	g.Expect(pod.ManagedFields[0].FieldsV1.GetRawBytes()).To(MatchJSON(`{"f:spec": {"f:containers": {}}}`))
}
