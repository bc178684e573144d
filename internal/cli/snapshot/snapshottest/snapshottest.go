// Package snapshottest lets a test on files check that a snapshot gives the same answer.
package snapshottest

import (
	"strings"
	"testing"

	"belay.dev/belay/internal/cli/snapshot"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
)

// Reader is [kubetest.Reader] on a snapshot of the documents.
func Reader(t testing.TB, documents ...string) *kube.Reader {
	t.Helper()
	s, err := snapshot.Take(t.Context(), kubetest.Reader(t, documents...), "")
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := s.JSON(&text); err != nil {
		t.Fatal(err)
	}
	return kubetest.Reader(t, text.String())
}
