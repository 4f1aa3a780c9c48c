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
	// maxHold bounds how much later the core hears of a failed check for it.
	maxHold = time.Second
	// shortestReboot tells an agent without Docker, which says so at once, from one that rebooted during a pull.
	shortestReboot = 15 * time.Second
	// stderrTail is how far back the line about a check is looked for.
	stderrTail = 16 << 10
)

// diagnoser adds to the updates of one stream what Mesos leaves out of them: that an agent lacks Docker, and what a
// failed health check got, which only the executor's stderr tells. It emits each task's updates in their order.
type diagnoser struct {
	ctx       context.Context
	client    *Client
	framework string
	emit      func(protocol.Event)
	reading   sync.WaitGroup

	mu      sync.Mutex
	urls    map[string]string    // of agents, by ID
	unheard map[string]time.Time // when each Docker task of this stream that has had no update was launched
	held    map[string]func()    // by task; each returns once the update that is held has been emitted
}

func newDiagnoser(ctx context.Context, client *Client, framework string, emit func(protocol.Event)) *diagnoser {
	return &diagnoser{
		ctx: ctx, client: client, framework: framework, emit: emit,
		urls: map[string]string{}, unheard: map[string]time.Time{}, held: map[string]func(){},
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
	release := d.held[u.Task]
	d.mu.Unlock()
	if release != nil {
		release()
	}
	if first && time.Since(launched) < shortestReboot {
		explainNoDocker(u, status.GetMessage())
	}
	failedCheck := u.Phase == protocol.Running && u.Health == state.Unhealthy && u.UUID != nil && u.Message == ""
	if !failedCheck || !d.hold(u, cmp.Or(status.GetExecutorId().GetValue(), u.Task)) {
		d.emit(u)
	}
}

// hold reports whether it has taken the update over.
func (d *diagnoser) hold(u *protocol.Update, executor string) bool {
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
		u.Message = d.client.config.censor(checkAnswer(string(stderr.Data), task), stage)
		d.emit(u)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.held, task)
	})
	return true
}

// wait returns once nothing is held. No update may follow.
func (d *diagnoser) wait() { d.reading.Wait() }
