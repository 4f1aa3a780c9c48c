package local

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// launch is what succeeds or fails as one: a single task or a task group, with its executor if it has one.
type launch struct {
	tasks    []*pb.TaskInfo
	executor *pb.ExecutorInfo
	grouped  bool
}

func (c *Cluster) accept(f *framework, call *pb.SchedulerCall_Accept) {
	pool, err := c.pool(f, call.OfferIds)
	for _, op := range call.Operations {
		switch op.GetType() {
		case pb.Operation_LAUNCH:
			tasks := op.Launch.GetTaskInfos()
			for i, info := range tasks {
				c.launch(f, pool, err, launch{tasks: tasks[i : i+1], executor: info.Executor})
			}
		case pb.Operation_LAUNCH_GROUP:
			if tasks := op.LaunchGroup.GetTaskGroup().GetTasks(); len(tasks) > 0 {
				c.launch(f, pool, err, launch{tasks: tasks, executor: op.LaunchGroup.Executor, grouped: true})
			}
		default:
			if err == nil {
				c.convert(pool, op)
			}
		}
	}
	if err == nil {
		c.refuse(pool, call.Filters)
	}
}

// launch takes either a pool, or the reason why the offers are invalid.
func (c *Cluster) launch(f *framework, pool *offer, invalidOffers error, l launch) {
	if invalidOffers != nil {
		c.reject(f, l, update{
			state:   pb.TaskState_TASK_DROPPED,
			reason:  pb.TaskStatus_REASON_INVALID_OFFERS,
			message: "Task launched with invalid offers: " + invalidOffers.Error(),
		})
	} else if !c.mayRun(f, l) {
		c.reject(f, l, byAgent(pb.TaskState_TASK_ERROR, pb.TaskStatus_REASON_TASK_UNAUTHORIZED, "Framework "+f.id+" is not authorized to launch task "+quote(l.tasks[0])))
	} else if invalid := c.admit(pool, l); invalid != nil {
		reason := pb.TaskStatus_REASON_TASK_INVALID
		if l.grouped {
			reason = pb.TaskStatus_REASON_TASK_GROUP_INVALID
		}
		c.reject(f, l, update{state: pb.TaskState_TASK_ERROR, reason: reason, message: invalid.Error()})
	}
}

func (c *Cluster) reject(f *framework, l launch, why update) {
	for _, info := range l.tasks {
		c.counts.Rejections++
		c.config.Logger.Debug("launch rejected", "task", info.TaskId.GetValue(), "why", why.message)
		c.tell(f, info.TaskId.GetValue(), info.AgentId, why)
	}
}

// pool consumes the offers and joins them into one. If it fails, the valid ones are used up all the same.
func (c *Cluster) pool(f *framework, ids []*pb.OfferID) (*offer, error) {
	var offers []*offer
	var err error
	for _, id := range ids {
		o := c.offers[id.GetValue()]
		switch {
		case slices.ContainsFunc(offers, func(o *offer) bool { return o.id == id.GetValue() }):
			err = wire.Invalid("Duplicate offer %s in offer list", id.GetValue())
		case o == nil || o.framework != f:
			err = wire.Invalid("Offer %s is no longer valid", id.GetValue())
		default:
			c.consume(o)
			offers = append(offers, o)
		}
	}
	if err = cmp.Or(err, combinable(offers)); err != nil {
		for _, o := range offers {
			c.release(o.agent, o.resources)
		}
		return nil, err
	}
	for _, o := range offers[1:] {
		offers[0].resources.Add(o.resources)
	}
	return offers[0], nil
}

func combinable(offers []*offer) error {
	if len(offers) == 0 {
		return wire.Invalid("No offers specified")
	}
	for _, o := range offers[1:] {
		if o.agent != offers[0].agent {
			return wire.Invalid("Aggregated offers must belong to one single agent. Offer %s uses agent %s and agent %s",
				o.id, o.agent.id, offers[0].agent.id)
		}
		if o.role != offers[0].role {
			return wire.Invalid("Aggregated offers must be allocated to the same role. Offer %s uses role %s but another is using role %s",
				o.id, o.role, offers[0].role)
		}
	}
	return nil
}

// admit validates a launch, pays for it out of the pool and starts it. If it fails, nothing has changed.
func (c *Cluster) admit(pool *offer, l launch) error {
	tasks := make([]*task, len(l.tasks))
	total := make(ledger.Bag, 0, len(pool.resources))
	for i, info := range l.tasks {
		held, err := validateTask(pool, l, i)
		if err != nil && l.grouped {
			return wire.Invalid("Task '%s' is invalid: %v", info.TaskId.GetValue(), err)
		} else if err != nil {
			return err
		}
		tasks[i] = newTask(pool, info, held)
		total.Add(held)
	}
	e, err := executorFor(pool, l)
	if err != nil {
		return err
	}
	if err := validateCgroups(l, e, tasks); err != nil {
		return err
	}
	if e != nil && !e.started {
		total.Add(e.held)
	}
	if err := affordable(pool, l, total); err != nil {
		return err
	}
	pool.resources.Remove(total)
	c.startTasks(tasks, l, e)
	return nil
}

// executorFor returns the running executor that the launch names, or a new one that is not started, or nil.
func executorFor(pool *offer, l launch) (*executor, error) {
	if l.executor == nil {
		return nil, nil
	}
	held, err := validateExecutor(pool, l)
	if err != nil {
		return nil, err
	}
	info := proto.CloneOf(l.executor)
	info.FrameworkId = pool.framework.info.Id
	running := pool.agent.executors[executorKey{pool.framework, info.ExecutorId.GetValue()}]
	if running == nil {
		return newExecutor(pool, info, held), nil
	}
	info.Resources = running.info.Resources // compared as sums
	if !proto.Equal(info, running.info) || !held.Contains(running.held) || !running.held.Contains(held) || running.role != pool.role {
		return nil, wire.Invalid("ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID.\n%[1]s\nExisting ExecutorInfo:\n%[2]s\n%[1]s\nExecutorInfo:\n%[3]s\n%[1]s\n",
			strings.Repeat("-", 60), quote(running.info), quote(info))
	}
	return running, nil
}

func affordable(pool *offer, l launch, total ledger.Bag) error {
	if name := total.Mixed(); name != "" {
		return wire.Invalid("Task mixes revocable and non-revocable resources: "+
			"Cannot use both revocable and non-revocable '%s' at the same time", name)
	}
	if !pool.resources.Contains(total) {
		who := "task and its executor is"
		if l.grouped {
			who = "task group and its executor are"
		}
		return wire.Invalid("Total resources %v required by %s more than available %v", total, who, pool.resources)
	}
	return nil
}
