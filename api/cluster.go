package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

type noteInput struct{ Body *v1.Note }

func (s *server) clusterRoutes() {
	handle(s, route{id: "get-status", pattern: "GET /v1/status", needs: service.Read, summary: "Show the cluster at a glance"}, func(ctx context.Context, c caller, _ *struct{}) (*reply[v1.Status], error) {
		return answer(c.Status(ctx))
	})
	handle(s, route{id: "get-identity", pattern: "GET /v1/identity", needs: service.Read, summary: "Show the caller's token"}, func(_ context.Context, c caller, _ *struct{}) (*reply[v1.Identity], error) {
		token := c.Token()
		return answer(v1.Identity{Name: token.Name, Role: token.Role.String(), Prefix: token.Prefix}, nil)
	})
	handle(s, route{id: "pause", pattern: "POST /v1/pause", needs: service.Operate, summary: "Hold all launches and kills"}, setBrake(true))
	handle(s, route{id: "resume", pattern: "POST /v1/resume", needs: service.Operate, summary: "Release the brake, whatever pulled it"}, setBrake(false))
	handle(s, route{id: "resign", pattern: "POST /v1/leader/resign", needs: service.Administer, summary: "Have the leader hand over"}, depose(caller.Resign))
	handle(s, route{id: "crash", pattern: "POST /v1/leader/crash", needs: service.Administer, summary: "Have the leader's process exit at once, for a drill"}, depose(caller.Crash))
	handle(s, route{id: "forget-replica", pattern: "POST /v1/replicas/{id}/forget", needs: service.Operate, summary: "Stop listing a replica that is down for good"}, forgetReplica)
	handle(s, route{id: "backup", pattern: "GET /v1/backup", needs: service.Administer, summary: "Download the store as it is at one revision", produces: "application/gzip"}, s.backup)
}

func setBrake(on bool) handler[noteInput, reply[v1.Result]] {
	return func(ctx context.Context, c caller, in *noteInput) (*reply[v1.Result], error) {
		return answer(c.SetBrake(ctx, on, "", c.write(orZero(in.Body))))
	}
}

func depose(how func(caller, context.Context, service.Write) (v1.Handover, error)) handler[noteInput, reply[v1.Handover]] {
	return func(ctx context.Context, c caller, in *noteInput) (*reply[v1.Handover], error) {
		return answer(how(c, ctx, c.write(orZero(in.Body))))
	}
}

type replicaInput struct {
	ID   string `path:"id"`
	Body *v1.Note
}

func forgetReplica(ctx context.Context, c caller, in *replicaInput) (*reply[v1.Result], error) {
	return answer(c.ForgetReplica(ctx, in.ID, c.write(orZero(in.Body))))
}

func (s *server) backup(ctx context.Context, c caller, _ *struct{}) (*huma.StreamResponse, error) {
	return s.stream(ctx, "application/gzip", func(ctx context.Context, w http.ResponseWriter) error { return c.Backup(ctx, w) }), nil
}
