package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const exitedWith1 = syscall.WaitStatus(1 << 8)

// run is the real process of a task.
type run struct {
	info    *pb.TaskInfo
	box     sandbox.Box
	home    sandbox.Box // its executor's
	status  *pb.ContainerStatus
	cancel  context.CancelFunc // kills it
	process *sandbox.Process   // nil until it has started
	// lockedOut says that on Mesos its user could not pass through the default executor's sandbox, which is the framework user's.
	lockedOut bool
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

// fetchFailure holds a container's ID.
type fetchFailure string

func (f fetchFailure) Error() string {
	return fmt.Sprintf("Failed to fetch all URIs for container '%s': exited with status 1", string(f))
}

// fetch makes the sandbox and fills it. Like Mesos's fetcher, it tells only the sandbox's stderr what failed. It needs no lock.
func (k container) fetch(ctx context.Context, uris []*pb.CommandInfo_URI) error {
	if err := k.box.Prepare(ctx, uris); err != nil {
		k.box.Warn(err.Error())
		return fetchFailure(k.id)
	}
	return nil
}

func (c *Cluster) startRun(t *task, info *pb.TaskInfo) {
	var home, own container
	status := &pb.ContainerStatus{NetworkInfos: t.agent.network.NetworkInfos}
	if t.executor == nil {
		home = c.newContainer(t.agent, t.bidder, t.id)
		own, status.ContainerId = home, &pb.ContainerID{Value: new(home.id)}
	} else {
		home = t.executor.container
		id := uuid.NewString()
		dir := filepath.Join(home.box.Dir, "containers", id)
		own = container{id: home.id + "." + id, box: sandbox.Box{Supervisor: c.supervisor, Dir: dir, Env: []string{
			"MESOS_SANDBOX=" + dir, "MESOS_ALLOCATION_ROLE=" + t.role, "MESOS_CONTAINER_IP=" + c.agentIP(),
		}}}
		status.ContainerId = &pb.ContainerID{Value: &id, Parent: &pb.ContainerID{Value: new(home.id)}}
	}
	own.box.Env = append(own.box.Env, sandbox.Environment(info.Command)...) // command checks see it too
	ctx, cancel := context.WithCancel(c.ctx)
	t.run = &run{info: info, box: own.box, home: home.box, status: status, cancel: cancel}
	t.run.lockedOut = t.executor != nil && !slices.Contains([]string{"", "root", t.framework.info.GetUser()}, info.Command.GetUser())
	c.goroutines.Go(func() { c.execute(ctx, t, home, own) })
}

// prepare makes a task's sandbox ready. It runs without the lock.
func (c *Cluster) prepare(ctx context.Context, t *task, home, own container) error {
	uris := t.run.info.Command.GetUris()
	if err := home.create(); err != nil {
		return err
	}
	if err := c.linkVolumes(t.agent, home, t.run.info.Resources); err != nil {
		return err
	}
	if t.executor != nil {
		if err := cmp.Or(c.linkVolumes(t.agent, home, t.executor.info.Resources), linkFromParent(home, own, t.run.info)); err != nil {
			return err
		}
	}
	if t.run.lockedOut && len(uris) > 0 {
		if os.MkdirAll(own.box.Dir, 0o700) == nil {
			own.box.Warn("Failed to fetch: Permission denied")
		}
		return fetchFailure(own.id)
	}
	if err := own.fetch(ctx, uris); err != nil || t.executor == nil {
		return err
	}
	return linkTask(home, own, t.id)
}

// failLaunch takes the lock. The default executor only logs the cause, and reports the end of the container's first process.
func (c *Cluster) failLaunch(t *task, home, own container, cause error) {
	if t.executor == nil {
		c.locked(func() { c.report(t, launchFailure(cause)) })
		return
	}
	home.box.Warn(fmt.Sprintf("default_executor.cpp] Received '400 Bad Request' (%v) while launching child container %s of task '%s'", cause, own.id, t.id))
	c.locked(func() {
		c.report(t, byExecutor(pb.TaskState_TASK_STARTING))
		c.exited(t, exitedWith1)
	})
}

// linkTask names a nested sandbox after its task, in place of any earlier task of that ID.
func linkTask(home, own container, task string) error {
	link := filepath.Join(home.box.Dir, "tasks", task)
	return cmp.Or(os.MkdirAll(filepath.Dir(link), 0o700), os.RemoveAll(link), os.Symlink(filepath.Join("..", "containers", filepath.Base(own.box.Dir)), link))
}

// execute runs without the lock, for the life of the task.
func (c *Cluster) execute(ctx context.Context, t *task, home, own container) {
	if err := c.prepare(ctx, t, home, own); err != nil {
		c.failLaunch(t, home, own, err)
		return
	}
	info := t.run.info
	process, err := own.box.Start(ctx, info.Command)
	c.locked(func() {
		c.report(t, byExecutor(pb.TaskState_TASK_STARTING))
		c.report(t, byExecutor(pb.TaskState_TASK_RUNNING))
		if t.run.process = process; err != nil {
			c.exited(t, exitedWith1) // Mesos too lets a missing program run, and then exit with 1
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
