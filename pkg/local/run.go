package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// run is the real process of a task.
type run struct {
	info    *pb.TaskInfo
	box     sandbox.Box
	home    sandbox.Box        // its executor's
	cancel  context.CancelFunc // kills it
	process *sandbox.Process   // nil until it has started
}

// container is one run of an executor, with its sandbox. A command task has one of its own.
type container struct {
	id  string
	box sandbox.Box
}

func (c *Cluster) newContainer(a *agent, b bidder, executorID string) container {
	id := uuid.NewString()
	dir := filepath.Join(a.dir, "frameworks", b.framework.id, "executors", executorID, "runs", id)
	checkpoint := "0"
	if b.framework.info.GetCheckpoint() {
		checkpoint = "1"
	}
	return container{id: id, box: sandbox.Box{Supervisor: c.supervisor, Dir: dir, Env: []string{
		"MESOS_SANDBOX=" + dir,
		"MESOS_DIRECTORY=" + dir,
		"MESOS_FRAMEWORK_ID=" + b.framework.id,
		"MESOS_EXECUTOR_ID=" + executorID,
		"MESOS_SLAVE_ID=" + a.id,
		"MESOS_SLAVE_PID=" + a.pid(),
		"MESOS_AGENT_ENDPOINT=" + a.endpoint(),
		"MESOS_ALLOCATION_ROLE=" + b.role,
		"MESOS_CHECKPOINT=" + checkpoint,
		"MESOS_RECOVERY_TIMEOUT=15mins",
		"MESOS_SUBSCRIPTION_BACKOFF_MAX=2secs",
		fmt.Sprintf("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD=%vsecs", executorShutdownGrace.Seconds()),
	}}}
}

// create makes the sandbox, as the executor's latest. It needs no lock.
func (k container) create() error {
	if err := os.MkdirAll(k.box.Dir, 0o700); err != nil {
		return err
	}
	// Tasks of one executor do this at the same time, so the link is made aside and moved into place.
	runs := filepath.Dir(k.box.Dir)
	draft := filepath.Join(runs, "."+uuid.NewString())
	if err := os.Symlink(k.id, draft); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(runs, "latest"))
}

func (c *Cluster) startRun(t *task, info *pb.TaskInfo) {
	var home container
	var box sandbox.Box
	if t.executor == nil {
		home = c.newContainer(t.agent, t.bidder, t.id)
		box = home.box
	} else {
		home = t.executor.container
		box = sandbox.Box{Supervisor: c.supervisor, Dir: filepath.Join(home.box.Dir, "tasks", t.id)}
		box.Env = []string{"MESOS_SANDBOX=" + box.Dir, "MESOS_ALLOCATION_ROLE=" + t.role, "MESOS_CONTAINER_IP=" + c.agentIP()}
	}
	box.Env = append(box.Env, sandbox.Environment(info.Command)...) // command checks see it too
	ctx, cancel := context.WithCancel(c.ctx)
	t.run = &run{info: info, box: box, home: home.box, cancel: cancel}
	c.goroutines.Go(func() { c.execute(ctx, t, home) })
}

// execute runs without the lock, for the life of the task.
func (c *Cluster) execute(ctx context.Context, t *task, home container) {
	info, box := t.run.info, t.run.box
	err := home.create()
	if err == nil {
		err = box.Prepare(ctx, info.Command.GetUris())
	}
	if err != nil {
		c.locked(func() { c.report(t, launchFailure(err)) })
		return
	}
	process, err := box.Start(ctx, info.Command)
	c.locked(func() {
		c.report(t, byExecutor(pb.TaskState_TASK_STARTING))
		c.report(t, byExecutor(pb.TaskState_TASK_RUNNING))
		if t.run.process = process; err != nil {
			c.exited(t, syscall.WaitStatus(1<<8)) // Mesos too lets a missing program run, and then exit with 1
		} else if !terminal(t.state) {
			c.limitTime(t, info)
		}
	})
	if err != nil {
		return
	}
	if info.HealthCheck != nil {
		c.goroutines.Go(func() { c.watchHealth(ctx, t) })
	}
	status := process.Wait()
	c.locked(func() { c.exited(t, status) })
}

// terminate sends SIGTERM, and SIGKILL when the grace is over. As in Mesos, the command executor signals all of a
// task's processes, the default executor only the first, and the rest are killed as soon as the first has ended.
func (c *Cluster) terminate(t *task, policy *pb.KillPolicy) {
	grace := defaultGrace
	if period := cmp.Or(policy.GetGracePeriod(), t.run.info.KillPolicy.GetGracePeriod()); period != nil {
		grace = time.Duration(period.GetNanoseconds())
	}
	if limit := t.agent.drain.GetConfig().GetMaxGracePeriod(); limit != nil {
		grace = min(grace, time.Duration(limit.GetNanoseconds()))
	}
	if t.executor == nil {
		t.run.process.TerminateGroup()
	} else {
		t.run.process.Terminate()
	}
	c.agenda.cancel(t.limit)
	t.limit = c.agenda.after(grace, t.run.cancel)
}
