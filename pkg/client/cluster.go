package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/pause"
)

// Agents lists agents by host.
func (c *Client) Agents(ctx context.Context, query v1.AgentQuery) (v1.List[v1.Agent], error) {
	return get[v1.List[v1.Agent]](ctx, c, withQuery(route("agents"), query))
}

// Agent returns one agent.
func (c *Client) Agent(ctx context.Context, idOrHost string) (v1.Agent, error) {
	return get[v1.Agent](ctx, c, route("agents", idOrHost))
}

// Racks lists racks by ID.
func (c *Client) Racks(ctx context.Context, query v1.RackQuery) (v1.List[v1.Rack], error) {
	return get[v1.List[v1.Rack]](ctx, c, withQuery(route("racks"), query))
}

// Rack returns one rack.
func (c *Client) Rack(ctx context.Context, id string) (v1.Rack, error) {
	return get[v1.Rack](ctx, c, route("racks", id))
}

// AgentAction acts on one agent.
func (c *Client) AgentAction(ctx context.Context, idOrHost string, verb v1.MachineVerb, options v1.MachineOptions) (v1.AgentResult, error) {
	return post[v1.AgentResult](ctx, c, route("agents", idOrHost, string(verb)), options)
}

// RackAction acts on one rack.
func (c *Client) RackAction(ctx context.Context, id string, verb v1.MachineVerb, options v1.MachineOptions) (v1.RackResult, error) {
	return post[v1.RackResult](ctx, c, route("racks", id, string(verb)), options)
}

// MachineAction acts on several agents and racks: on all of them, or on none.
func (c *Client) MachineAction(ctx context.Context, verb v1.MachineVerb, body v1.MachineRequest) (v1.MachineResult, error) {
	return post[v1.MachineResult](ctx, c, route("machines", string(verb)), body)
}

// Status describes the cluster. A replica answers it even without etcd or a leader.
func (c *Client) Status(ctx context.Context) (v1.Status, error) {
	return get[v1.Status](ctx, c, route("status"))
}

// Identity describes the client's token.
func (c *Client) Identity(ctx context.Context) (v1.Identity, error) {
	return get[v1.Identity](ctx, c, route("identity"))
}

// Pause holds all launches and kills.
func (c *Client) Pause(ctx context.Context, note v1.Note) (v1.Result, error) {
	return post[v1.Result](ctx, c, route("pause"), note)
}

// Resume releases the brake, whatever pulled it.
func (c *Client) Resume(ctx context.Context, note v1.Note) (v1.Result, error) {
	return post[v1.Result](ctx, c, route("resume"), note)
}

// Ready returns nil once some replica is ready.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.do(ctx, request{method: http.MethodGet, path: "/readyz"})
	return err
}

// OpenAPI returns the description of the API.
func (c *Client) OpenAPI(ctx context.Context) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, "/openapi.json")
}

// Backup writes a backup of the store. After an error, what was written is to be thrown away.
func (c *Client) Backup(ctx context.Context, to io.Writer) error {
	answer, err := c.open(ctx, route("backup"), c.patience)
	if err != nil {
		return err
	}
	defer answer.stream.Close()
	if _, err := io.Copy(to, answer.stream); err != nil {
		return fmt.Errorf("the backup broke off: %w", err)
	}
	return nil
}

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
