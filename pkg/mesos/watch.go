package mesos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

const (
	// pingInterval is both the time between pings and how long one may take before another leader is looked for.
	pingInterval = 400 * time.Millisecond
	// stalledAfter is how long a master may give no sign of life before the status says so.
	stalledAfter = 3 * time.Second
)

// watchMaster ends the subscription as soon as another master leads. A master that is frozen, cut off or without power
// leaves the stream open, and its heartbeats are missed only after half a minute.
//
// Silence alone ends nothing: a busy master is silent too, and subscribing again would give it more to do. A master that
// answers needs no second opinion, because one that loses the lead exits.
func (c *Client) watchMaster(s *subscription, address string) {
	pings := c.newHTTPClient(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dialer.DialContext(ctx, network, address)
	})
	defer pings.CloseIdleConnections()
	for doubted := false; pause.For(s.ctx, pingInterval) == nil; {
		// After a silence a ping proves nothing: a new master may have started at the same address.
		if !doubted && s.ping(pings) {
			s.hear()
			continue
		}
		leader, info, err := c.findLeader(s.ctx)
		if doubted = err != nil; doubted {
			continue
		}
		if info.GetId() != s.masterID {
			s.end(fmt.Errorf("a new master leads, at %s", leader.String()))
			return
		}
		s.hear()
	}
}

// ping asks for /health, which passes through the master's one queue of work, needs no credentials and is not logged.
func (s *subscription) ping(client *http.Client) (answered bool) {
	ctx, cancel := context.WithTimeout(s.ctx, pingInterval)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.master.String()+"/health", nil)
	if err != nil {
		return false
	}
	response, err := roundTrip(client, request)
	if err == nil {
		response.Body.Close()
	}
	// A proxy may guard the path. It answers in the 500s for a master that does not.
	r, refused := errors.AsType[*refusal](err)
	return err == nil || refused && r.status < http.StatusInternalServerError
}

func (s *subscription) hear() { s.heard.Store(new(time.Now())) }

// qualify corrects the status of an open subscription whose master has stopped answering.
func (s *subscription) qualify(status Status) Status {
	if heard := *s.heard.Load(); time.Since(heard) > stalledAfter {
		status.Connected, status.Since = false, heard
		status.Problem = fmt.Sprintf("the master at %s has stopped answering, and no other leads yet", status.Master)
	}
	return status
}
