package client

import (
	"context"
	"fmt"
	"net/http"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
)

// Resign has the leader hand over, and returns once another leads.
func (c *Client) Resign(ctx context.Context) (v1.Handover, error) { return c.depose(ctx, "resign") }

// Crash has the leader's process exit at once, for a drill, and returns once another leads.
func (c *Client) Crash(ctx context.Context) (v1.Handover, error) { return c.depose(ctx, "crash") }

// depose sends its request once only, to a replica that has just answered: a second copy would depose the successor too.
func (c *Client) depose(ctx context.Context, how string) (v1.Handover, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	leader, replica, err := c.awaitLeader(ctx, "")
	if err != nil {
		return v1.Handover{}, err
	}
	// A broken connection is what a crash looks like from here, so only the status can tell how it went.
	answer, err := c.send(ctx, replica, request{method: http.MethodPost, path: route("leader", how)})
	if err == nil {
		done, err := decode[v1.Handover](answer, answer.problem())
		if err != nil || done.Leader != "" && done.Leader != done.Previous {
			return done, err
		}
	}
	successor, _, err := c.awaitLeader(ctx, leader)
	return v1.Handover{Previous: leader, Leader: successor}, err
}

// awaitLeader returns a leader other than the given one, and the replica that named it.
func (c *Client) awaitLeader(ctx context.Context, not string) (leader string, replica int, err error) {
	for {
		answer, err := c.do(ctx, request{method: http.MethodGet, path: route("status")})
		status, err := decode[v1.Status](answer, err)
		if err == nil && status.Leader != "" && status.Leader != not {
			return status.Leader, answer.replica, nil
		}
		if err == nil {
			err = pause.For(ctx, retryAfter)
		}
		if err != nil {
			return "", 0, fmt.Errorf("wait for a leader: %w", err)
		}
	}
}
