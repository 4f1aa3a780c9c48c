package mesos

import (
	"cmp"
	"context"
	"path"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// maxHeld bounds the updates that wait for an agent's answer. Further ones go on without it.
	maxHeld = 32
	// maxHold bounds how much later the core hears of a failure for it.
	maxHold = time.Second
	// shortestReboot tells an agent without Docker, which says so at once, from one that rebooted during a pull.
	shortestReboot = 15 * time.Second
	// stderrTail is how far back the line about a failure is looked for.
	stderrTail = 16 << 10
)

// diagnoser adds to the updates of one stream what Mesos leaves out of them: that an agent lacks Docker, what a failed
// health check got, and why the default executor could not start a task. Only the executor's stderr tells the last two.
// It emits each task's updates in their order.
type diagnoser struct {
	ctx       context.Context
	client    *Client
	framework string
	emit      func(protocol.Event)
	reading   sync.WaitGroup

	mu       sync.Mutex
	urls     map[string]string    // of agents, by ID
	unheard  map[string]time.Time // when each Docker task of this stream that has had no update was launched
	starting map[string]bool      // the default executor's tasks whose latest update is TASK_STARTING
	held     map[string]func()    // by task; each returns once the update that is held has been emitted
}

func newDiagnoser(ctx context.Context, client *Client, framework string, emit func(protocol.Event)) *diagnoser {
	return &diagnoser{
		ctx: ctx, client: client, framework: framework, emit: emit,
		urls: map[string]string{}, unheard: map[string]time.Time{}, starting: map[string]bool{}, held: map[string]func(){},
	}
}

func (d *diagnoser) launched(launch *protocol.Launch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.urls[launch.Agent.ID] = launch.Agent.URL
	for _, a := range launch.Tasks {
		if a.Stage.Containerizer() == job.DockerContainerizer {
			d.unheard[a.Task.ID.String()] = time.Now()
		}
	}
}

func (d *diagnoser) surveyed(survey *protocol.Surveyed) {
	urls := make(map[string]string, len(survey.Agents))
	for i := range survey.Agents {
		urls[survey.Agents[i].ID] = survey.Agents[i].URL
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.urls = urls
}

// update emits u, now or within maxHold. The status that it was read from is nil for an update of Berth's own.
func (d *diagnoser) update(u *protocol.Update, status *pb.TaskStatus) {
	d.mu.Lock()
	launched, first := d.unheard[u.Task]
	delete(d.unheard, u.Task)
	wasStarting := d.starting[u.Task]
	delete(d.starting, u.Task)
	if u.Phase == protocol.Starting && isNested(status) {
		d.starting[u.Task] = true
	}
	release := d.held[u.Task]
	d.mu.Unlock()
	if release != nil {
		release()
	}
	if first && time.Since(launched) < shortestReboot {
		explainNoDocker(u, status.GetMessage())
	}
	var explain func(stderr string, stage *job.Stage)
	switch config := &d.client.config; {
	case u.Phase == protocol.Running && u.Health == state.Unhealthy && u.UUID != nil && u.Message == "":
		explain = func(stderr string, stage *job.Stage) { u.Message = config.censor(checkAnswer(stderr, u.Task), stage) }
	case wasStarting && reportsOnlyAnExit(status):
		u.Message, u.Because = notStarted, protocol.Other
		explain = func(stderr string, stage *job.Stage) {
			if refusal, found := findLaunchRefusal(stderr, u.Task); found {
				u.Message = "Failed to launch container: " + cutQuotes(refusal.cause)
				explainFailure(u)
				u.Message = config.censor(u.Message, stage)
			}
		}
	}
	if explain == nil || !d.hold(u, cmp.Or(status.GetExecutorId().GetValue(), u.Task), explain) {
		d.emit(u)
	}
}

// hold reports whether it has taken the update over. It then calls explain with the end of the executor's stderr.
func (d *diagnoser) hold(u *protocol.Update, executor string, explain func(stderr string, stage *job.Stage)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	agent, task := &state.Agent{URL: d.urls[u.Agent]}, u.Task
	if agent.URL == "" || len(d.held) >= maxHeld {
		return false
	}
	ctx, cancel := context.WithTimeout(d.ctx, maxHold)
	emitted := make(chan struct{})
	d.held[task] = func() { cancel(); <-emitted }
	d.reading.Go(func() {
		defer close(emitted)
		defer cancel()
		// An agent that refuses or is slow costs only the detail.
		stderr, _ := d.client.readChunk(ctx, agent, path.Join(sandboxPath(d.framework, executor), "stderr"), -stderrTail, stderrTail)
		_, stage := d.client.config.findTask(task)
		explain(string(stderr.Data), stage)
		d.emit(u)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.held, task)
	})
	return true
}

// wait returns once nothing is held. No update may follow.
func (d *diagnoser) wait() { d.reading.Wait() }
