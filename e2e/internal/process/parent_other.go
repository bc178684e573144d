//go:build !linux

package process

import "syscall"

// Only Linux has a parent-death signal. Elsewhere the child stays in the
// parent's group, so that Ctrl-C at least reaches it.
func tiedToParent() *syscall.SysProcAttr { return nil }
