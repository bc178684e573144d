// Package compat keeps the promise of docs/compatibility.md. It has only tests.
//
// released_test.go uses every exported name, field and method of the release, so
// it stops compiling when one of them goes or changes. Compiling is the test
// because tools that compare APIs take a type that moved behind an alias for a
// break. testdata has the release's CRDs. `make released` writes both.
package compat
