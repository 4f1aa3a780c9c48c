package drill

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

type verb int

const (
	get verb = iota
	put
	putIf
	scale
	remove
	verbs
)

// register is what the model keeps of one job. The zero value is no job.
type register struct {
	command, tag string
	instances    int
}

type request struct {
	verb      verb
	job       string
	command   string // new in each put
	instances int
	ifMatch   string
}

// answer holds the job that a get saw, or the tag that a write left.
type answer struct {
	status int
	job    register
}

var jobModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		byJob := map[string][]porcupine.Operation{}
		for _, op := range history {
			byJob[op.Input.(request).job] = append(byJob[op.Input.(request).job], op)
		}
		for _, part := range byJob {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return register{} },
	Step: func(state, input, output any) (bool, any) {
		now, in, out := state.(register), input.(request), output.(answer)
		absent := now == register{}
		switch {
		case in.verb == putIf && (absent || now.tag != in.ifMatch):
			return out.status == http.StatusPreconditionFailed, now
		case in.verb == put || in.verb == putIf:
			return out.status == http.StatusOK, register{in.command, out.job.tag, in.instances}
		case absent:
			return out.status == http.StatusNotFound, now
		case in.verb == scale:
			return out.status == http.StatusOK, register{now.command, out.job.tag, in.instances}
		case in.verb == remove:
			return out.status == http.StatusOK, register{}
		}
		return out == answer{http.StatusOK, now}, now
	},
}

func (in request) send(ctx context.Context, api *client.Client) (answer, error) {
	var result v1.JobResult
	var err error
	switch in.verb {
	case get:
		result.Job, err = api.Job(ctx, in.job)
	case scale:
		result, err = api.ScaleJob(ctx, in.job, v1.ScaleRequest{Instances: in.instances})
	case remove:
		_, err = api.DeleteJob(ctx, in.job, v1.Note{})
	default:
		// Its tasks fit nowhere, so the time goes to the API.
		spec := &job.Spec{Name: in.job, Instances: &in.instances, Template: job.Template{Command: in.command, Resources: job.Resources{CPUs: 1_000_000, Mem: 32_000}}}
		result, err = api.PutJob(ctx, spec, client.PutOptions{IfMatch: in.ifMatch})
	}
	for _, status := range []int{http.StatusNotFound, http.StatusPreconditionFailed} {
		if client.HasStatus(err, status) {
			return answer{status: status}, nil
		}
	}
	out := answer{http.StatusOK, register{tag: result.Tag, instances: result.Instances}}
	if result.Spec != nil {
		out.job.command = result.Spec.Command
	}
	return out, err
}

// recorder gathers the operations of several users.
type recorder struct {
	clock   atomic.Int64
	mu      sync.Mutex
	history []porcupine.Operation
}

// use sends random requests until stop is set. Each has a new client, which asks a random replica first.
func (rec *recorder) use(ctx context.Context, r *rig, user int, stop *atomic.Bool) error {
	random, tags := rand.New(rand.NewPCG(1, uint64(user))), map[string]string{"a": "none", "b": "none"}
	for n := 0; !stop.Load(); n++ {
		in := request{verb: verb(random.IntN(int(verbs) + 3)), job: []string{"a", "b"}[random.IntN(2)], command: fmt.Sprint("echo ", user, n), instances: random.IntN(4)}
		if in.verb >= verbs {
			in.verb = get
		} else if in.verb == putIf {
			in.ifMatch = tags[in.job]
		}
		urls, first := r.URLs(), random.IntN(replicas)
		api, err := client.New(client.Config{Addrs: slices.Concat(urls[first:], urls[:first]), Token: r.Token, Patience: patience})
		if err != nil {
			return err
		}
		called := rec.clock.Add(1)
		out, err := in.send(ctx, api)
		if api.Close(); err != nil {
			return fmt.Errorf("%+v: %w", in, err)
		}
		rec.mu.Lock()
		rec.history = append(rec.history, porcupine.Operation{ClientId: user, Input: in, Call: called, Output: out, Return: rec.clock.Add(1)})
		rec.mu.Unlock()
		if out.job.tag != "" {
			tags[in.job] = out.job.tag
		}
	}
	return nil
}

// awaitMore returns once the users have made some more requests.
func (rec *recorder) awaitMore(ctx context.Context) error {
	const ticks = 2 * 25
	from := rec.clock.Load()
	return await(ctx, "more requests are answered", func(context.Context) error {
		if now := rec.clock.Load(); now < from+ticks {
			return fmt.Errorf("%d were", (now-from)/2)
		}
		return nil
	})
}

func TestAPIHistoriesAreLinearizableAcrossFailovers(t *testing.T) {
	t.Parallel()
	r, rec := startRig(t, Config{}), &recorder{}
	var stop atomic.Bool
	group, ctx := errgroup.WithContext(t.Context())
	for user := range 4 {
		group.Go(func() error { return rec.use(ctx, r, user, &stop) })
	}
	group.Go(func() error {
		defer stop.Store(true)
		for _, fault := range []*leaderFault{crash, freeze, resignation, termination} {
			victim, err := r.Leader(ctx)
			if err == nil {
				err = fault.apply(ctx, r, victim, rec.awaitMore)
			}
			if err == nil {
				err = rec.awaitMore(ctx)
			}
			if err == nil {
				err = r.WaitReady(ctx)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	must(t, group.Wait())
	t.Logf("%d requests in %d terms", len(rec.history), len(r.history.allTerms()))
	if result := porcupine.CheckOperationsTimeout(jobModel, rec.history, time.Minute); result != porcupine.Ok {
		t.Fatalf("the history is %s: %+v", result, rec.history)
	}

	early := slices.IndexFunc(rec.history, func(op porcupine.Operation) bool {
		return op.Input.(request).verb == get && op.Output.(answer).job.tag != ""
	})
	stale := rec.history[early]
	stale.Call, stale.Return = rec.clock.Add(1), rec.clock.Add(1)
	if porcupine.CheckOperations(jobModel, append(rec.history, stale)) {
		t.Error("an early read that is repeated at the end passes for linearizable")
	}
}

func TestTheModelRejectsBadHistories(t *testing.T) {
	ok := func(command, tag string) answer { return answer{http.StatusOK, register{command: command, tag: tag}} }
	missing := answer{status: http.StatusNotFound}
	type step struct {
		in  request
		out answer
	}
	for name, steps := range map[string][]step{
		"a lost write":               {{request{verb: get}, missing}},
		"a stale read":               {{request{verb: put, command: "y"}, ok("y", "2")}, {request{verb: get}, ok("x", "1")}},
		"a lost scale":               {{request{verb: scale, instances: 2}, ok("x", "1")}, {request{verb: get}, ok("x", "1")}},
		"a deleted job that is back": {{request{verb: remove}, ok("", "")}, {request{verb: get}, ok("x", "1")}},
		"two puts on one tag":        {{request{verb: putIf, ifMatch: "1"}, ok("", "2")}, {request{verb: putIf, ifMatch: "1"}, ok("", "3")}},
	} {
		var history []porcupine.Operation
		for i, s := range append([]step{{request{verb: put, command: "x"}, ok("x", "1")}}, steps...) {
			history = append(history, porcupine.Operation{Input: s.in, Output: s.out, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if porcupine.CheckOperations(jobModel, history) || !porcupine.CheckOperations(jobModel, history[:len(history)-1]) {
			t.Errorf("%s is not rejected at its last step", name)
		}
	}
}
