// Package compat checks that no CRD has lost a field or changed a default since the last release.
// It has only tests. testdata has the release's CRDs, which `make released` copies there.
package compat
