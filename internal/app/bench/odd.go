package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/bench/oddspec"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	// Each connection has one request under way, and rests after it.
	oddConnections, oddRest = 4, 50 * time.Millisecond
	// Each connection has this many names for its jobs. The first few are small, and the others fit nowhere.
	oddJobs, smallJobs, smallTasks = 16, 4, 20

	// The limits that docs/api.md and docs/access.md state.
	mostReason, mostName, mostTargets, mostPage, mostParameter, mostJobList = 1000, 255, 500, 10_000, 4000, 48 << 10
)

// sendOddRequests is the nth connection, until ctx ends. Its requests depend only on n and the cluster's size.
func (c *cluster) sendOddRequests(ctx context.Context, through *caller, n int) {
	requests := newOddRequests(n, c.Options)
	for sent := n; pause.For(ctx, oddRest) == nil; sent++ {
		through.send(ctx, c.Replicas[sent%len(c.Replicas)].URL, requests.next(), io.Discard)
	}
}

// oddRequests generates requests up to and just past the API's limits. It changes no standing job, and its own jobs are
// small or fit nowhere, so the number of running tasks stays level.
type oddRequests struct {
	seed                    int
	agents, racks, standing int
	random                  *rand.Rand
	specs                   *oddspec.Generator
}

func newOddRequests(seed int, size Options) *oddRequests {
	return &oddRequests{
		seed: seed, agents: 10 * size.Agents, racks: size.Racks, standing: size.Agents,
		random: rand.New(rand.NewPCG(uint64(seed), 1)), specs: oddspec.New(uint64(seed)),
	}
}

func (o *oddRequests) next() call {
	return oneOf(o, o.put, o.put, o.put, o.act, o.act, o.act, o.scale, o.previewStanding, o.machines, o.read, o.read)()
}

func oneOf[T any](o *oddRequests, choices ...T) T { return choices[o.random.IntN(len(choices))] }

// upTo returns the limit or one more a tenth of the time each, and otherwise a number of any magnitude below it.
func (o *oddRequests) upTo(limit int) int {
	if n := o.random.IntN(10); n < 2 {
		return limit + n
	}
	return int(math.Pow(float64(limit), o.random.Float64()))
}

// text repeats a character that may grow when it is escaped.
func (o *oddRequests) text(limit int) string {
	return strings.Repeat(oneOf(o, "x", "<", "é", `"`), o.upTo(limit))
}

func (o *oddRequests) note() v1.Note { return v1.Note{Reason: o.text(mostReason)} }

func (o *oddRequests) maybeDry() string { return oneOf(o, "", "", "?dry_run=true") }

// job names one of its own jobs. A name is always small or never, because a count outlasts the spec that it came with.
func (o *oddRequests) job() (name string, small bool) {
	n := o.random.IntN(oddJobs)
	return fmt.Sprintf("odd-%d-%d", o.seed, n), n < smallJobs
}

func (o *oddRequests) standingJob() string {
	return fmt.Sprint(standingPrefix, "-", o.random.IntN(o.standing))
}

func (o *oddRequests) host() string { return fmt.Sprint("agent-", 1+o.random.IntN(o.agents)) }
func (o *oddRequests) rack() string { return fmt.Sprint("r", 1+o.random.IntN(o.racks)) }

func post(path string, body any) call {
	data, _ := json.Marshal(body) // the bodies hold only text and integers
	return call{http.MethodPost, path, data}
}

func (o *oddRequests) put() call {
	name, small := o.job()
	path := "/v1/jobs/" + name + o.maybeDry()
	if small {
		return call{http.MethodPut, path, o.specs.SmallFile(name, smallTasks)}
	}
	return call{http.MethodPut, path, o.specs.UnplaceableFile(name)}
}

func (o *oddRequests) act() call {
	name, _ := o.job()
	path := "/v1/jobs/" + name + "/"
	switch verb := oneOf(o, "restart", "rebalance", "rollback", "stop", "start", "trigger", "retry", "delete"); verb {
	case "delete":
		return call{method: http.MethodDelete, path: "/v1/jobs/" + name}
	case "rollback":
		return post(path+verb+o.maybeDry(), v1.RollbackRequest{Note: o.note(), Version: o.random.IntN(4)})
	case "restart", "rebalance":
		return post(path+verb+o.maybeDry(), o.note())
	default:
		return post(path+verb, o.note())
	}
}

func (o *oddRequests) scale() call {
	name, small := o.job()
	count := o.upTo(job.MaxInstances)
	if small {
		count %= smallTasks
	}
	return post("/v1/jobs/"+name+"/scale"+o.maybeDry(), v1.ScaleRequest{Note: o.note(), Instances: count})
}

// previewStanding asks about changes that would be far too large to make.
func (o *oddRequests) previewStanding() call {
	name := o.standingJob()
	switch verb := oneOf(o, "scale", "restart", "rebalance", "put"); verb {
	case "put":
		return call{http.MethodPut, "/v1/jobs/" + name + "?dry_run=true", o.specs.File(name)}
	case "scale":
		return post("/v1/jobs/"+name+"/scale?dry_run=true", v1.ScaleRequest{Instances: o.upTo(job.MaxInstances)})
	default:
		return post("/v1/jobs/"+name+"/"+verb+"?dry_run=true", o.note())
	}
}

// machines keeps to the first half of the hosts, so that there is always room on the others. Of those it drains one at a time.
func (o *oddRequests) machines() call {
	request := v1.MachineRequest{MachineOptions: v1.MachineOptions{Note: o.note()}}
	for n := range o.upTo(mostTargets) {
		request.Agents = append(request.Agents, fmt.Sprint("agent-", 1+n%(o.agents/2)))
	}
	verb := oneOf(o, v1.Freeze, v1.Activate, v1.Decommission)
	switch variant := o.random.IntN(4); {
	case variant == 0:
		request.Agents, request.Racks = nil, []string{strings.Repeat("<", oneOf(o, mostName, mostName+1, 100_000))}
	case verb != v1.Decommission:
	case variant == 1:
		request.Agents = request.Agents[len(request.Agents)-1:]
	case variant == 2:
		request.Agents, request.Racks, request.DryRun = nil, []string{o.rack()}, true
	default:
		request.DryRun = true
	}
	return post("/v1/machines/"+string(verb), request)
}

func (o *oddRequests) read() call {
	own, _ := o.job()
	jobs := make([]string, o.upTo(mostJobList/len("job-999%2C")))
	for i := range jobs {
		jobs[i] = o.standingJob()
	}
	page, text := fmt.Sprint("limit=", o.upTo(mostPage)), url.QueryEscape(o.text(mostParameter))
	return call{method: http.MethodGet, path: "/v1/" + oneOf(o,
		"status", "racks", "racks/"+o.rack(), "agents/"+o.host(), "agents?"+page, "agents?state=frozen&rack="+o.rack(),
		"jobs?"+page, "jobs?prefix=odd-&"+page, "jobs?state=failed&brief=true", "jobs?prefix="+text,
		"jobs/"+own, "jobs/"+own+"/versions", "jobs/"+own+"/versions/1", "jobs/"+own+"/runs", "jobs/"+own+"/runs/1",
		"tasks?"+page, "tasks?state=lost", "tasks?live=true&rack="+o.rack()+"&"+page, "tasks?job="+own+"&"+page, "tasks?prefix="+text, "tasks?after="+text,
		"event-log?"+page, "event-log?type="+text, "event-log?tail=10000&job="+own,
		"endpoints?jobs="+url.QueryEscape(strings.Join(jobs, ",")), "prometheus/targets?job="+o.standingJob(),
	)}
}
