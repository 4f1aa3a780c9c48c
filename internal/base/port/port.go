// Package port finds out whether a TCP port is free, without taking it from whoever listens there next.
package port

import (
	"fmt"
	"net/netip"
	"syscall"
)

// Probe returns nil if a server could listen on a port of an IPv4 address, and syscall.EADDRINUSE if another does.
//
// A child that is forked while the probe's socket is open keeps it bound until the child has started its program, so
// forks are held off meanwhile. Package net cannot be used under that lock, because on some systems it takes it too.
func Probe(ip netip.Addr, port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		defer syscall.Close(socket)
		err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) // as net.Listen does
	}
	if err == nil {
		err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: ip.As4(), Port: port})
	}
	if err != nil {
		return fmt.Errorf("binding to %s:%d: %w", ip, port, err)
	}
	return nil
}

// Loopback is 127.0.0.1.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
