//go:build !linux

package devcluster

import "syscall"

// childAttributes keeps Ctrl-C from a replica, which its parent stops in good order.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
