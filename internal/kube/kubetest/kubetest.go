// Package kubetest gives tests a cluster that is written as YAML.
package kubetest

import (
	"strings"
	"testing"

	"belay.dev/belay/internal/cluster/files"
	"belay.dev/belay/internal/kube"
)

// Reader reads the documents as `--from` reads files: as all there is in a healthy cluster. Namespaces and UIDs
// may be left out, an ownerReference needs no UID, and a workload without a status is ready.
func Reader(t testing.TB, documents ...string) *kube.Reader {
	t.Helper()
	source, _, err := files.Read(files.Input{Paths: []string{"-"}, Stdin: strings.NewReader(strings.Join(documents, "\n---\n"))})
	if err != nil {
		t.Fatal(err)
	}
	r, err := kube.Open(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// Object reads the object that is named as KIND/NAME or KIND/NAMESPACE/NAME.
func Object(t testing.TB, r *kube.Reader, name string) *kube.Object {
	t.Helper()
	parts := strings.Split(name, "/")
	kind, err := r.Resolve(parts[0])
	if err != nil {
		t.Fatal(err)
	}
	o, err := r.Get(t.Context(), kind, parts[1], parts[len(parts)-1])
	if err != nil {
		t.Fatal(err)
	}
	return o
}
