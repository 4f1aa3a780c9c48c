package port

import (
	"errors"
	"net"
	"os/exec"
	"syscall"
	"testing"
)

func TestAPortIsInUseOnlyWhileSomethingListens(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr)
	if err := Probe(Loopback, address.Port); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a port that is in use gave %v", err)
	}
	listener.Close()

	// A probe that a child inherited would make one of the later ones fail.
	forked := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 50 && err == nil; i++ {
			err = exec.Command("true").Run()
		}
		forked <- err
	}()
	for len(forked) == 0 && !t.Failed() {
		if err := Probe(Loopback, address.Port); err != nil {
			t.Errorf("a free port gave %v", err)
		}
	}
	if err := <-forked; err != nil {
		t.Error(err)
	}
}
