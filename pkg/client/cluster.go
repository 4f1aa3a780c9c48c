package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	v1 "github.com/berth-scheduler/berth/api/v1"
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

// ForgetReplica ends the listing of a replica that is down, and is not to return.
func (c *Client) ForgetReplica(ctx context.Context, id string) (v1.Result, error) {
	return post[v1.Result](ctx, c, route("replicas", id, "forget"), v1.Note{})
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
