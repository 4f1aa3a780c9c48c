package client

import (
	"context"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// Volumes lists persistent volumes by job and instance.
func (c *Client) Volumes(ctx context.Context, query v1.VolumeQuery) (v1.List[v1.Volume], error) {
	return get[v1.List[v1.Volume]](ctx, c, withQuery(route("volumes"), query))
}

// Volume returns one volume. It finds one that has been destroyed, too, for a while.
func (c *Client) Volume(ctx context.Context, id string) (v1.Volume, error) {
	return get[v1.Volume](ctx, c, route("volumes", id))
}

// DestroyVolumes has the data of all of the volumes deleted, or of none. It is gone once Volume gives the state destroyed.
func (c *Client) DestroyVolumes(ctx context.Context, body v1.DestroyRequest) (v1.DestroyResult, error) {
	return post[v1.DestroyResult](ctx, c, route("volumes", "destroy"), body)
}
