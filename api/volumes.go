package api

import (
	"context"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

type volumeInput struct {
	ID string `path:"id"`
}

type destroyInput struct {
	Body v1.DestroyRequest
}

func (s *server) volumeRoutes() {
	handleRead(s, "list-volumes", "/v1/volumes", "List persistent volumes by job and instance", func(_ context.Context, v view.View, q *v1.VolumeQuery) (v1.List[v1.Volume], error) {
		return v.Volumes(*q)
	})
	handleRead(s, "get-volume", "/v1/volumes/{id}", "Show a volume, also for a while after it is destroyed", func(_ context.Context, v view.View, in *volumeInput) (v1.Volume, error) {
		return v.Volume(in.ID)
	})
	handle(s, route{id: "destroy-volumes", pattern: "POST /v1/volumes/destroy", needs: service.Deploy, summary: "Delete the data of volumes that no task uses"}, destroyVolumes)
}

func destroyVolumes(ctx context.Context, c caller, in *destroyInput) (*reply[v1.DestroyResult], error) {
	return answer(c.DestroyVolumes(ctx, in.Body.Volumes, c.write(in.Body.Note)))
}
