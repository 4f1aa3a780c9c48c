package client

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// shunFor is how long a replica that failed is not gone back to, even if the others call it their leader.
const shunFor = 5 * time.Second

// replicas knows which address to try first.
type replicas struct {
	addrs []string

	mu      sync.Mutex
	first   int
	shunned []time.Time // until when
	reached bool        // some replica has answered this client
}

func newReplicas(addrs []string) *replicas {
	return &replicas{addrs: addrs, shunned: make([]time.Time, len(addrs))}
}

func (r *replicas) start() (first int, reached bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.first, r.reached
}

// answered prefers the leader that a replica named, if that is one of the addresses, and else the replica itself.
func (r *replicas) answered(replica int, leader string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.first, r.reached = replica, true
	if i := slices.Index(r.addrs, strings.TrimRight(leader, "/")); i >= 0 && time.Now().After(r.shunned[i]) {
		r.first = i
	}
}

func (r *replicas) failed(replica int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shunned[replica] = time.Now().Add(shunFor)
	if r.first == replica {
		r.first = (replica + 1) % len(r.addrs)
	}
}
