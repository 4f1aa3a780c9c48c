package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// sharedExecutor is an executor that this pass starts. Later passes never add to it: it may have exited by then.
type sharedExecutor struct {
	Executor
	offer *offer
	first *queue
	slots int // that are free
}

// admits reports whether a queue's next task can join the executor.
func (e *sharedExecutor) admits(q *queue) bool {
	return e.slots > 0 && e.first.stageVersion == q.stageVersion && e.offer.fits(&q.class.task) && !q.spread.taken(e.offer.agent)
}

func (o *offer) executorFor(q *queue) *sharedExecutor {
	for _, e := range slices.Backward(o.executors) {
		if e.admits(q) {
			return e
		}
	}
	return nil
}

// bestExecutor returns the best place in one of the stage's latest executors, which are paid for.
func (ps *pass) bestExecutor(q *queue) (best choice) {
	if q.stage.Executor == nil {
		return best
	}
	latest := ps.executors[q.stageVersion]
	for i, oldest := len(latest)-1, max(len(latest)-2*window, 0); i >= oldest && (best.offer == nil || best.score > 0); i-- {
		if e := latest[i]; e.admits(q) {
			if c := ps.scored(q, e.offer, e); c.beats(best) {
				best = c
			}
		} else if e.slots == 0 || e.first == q {
			latest = slices.Delete(latest, i, i+1)
		}
	}
	ps.executors[q.stageVersion] = latest
	return best
}

// startExecutor pays for a new executor, and returns it with what its first task is to request.
func (ps *pass) startExecutor(q *queue, c choice) (*sharedExecutor, resource.Request) {
	o, task := c.offer, q.class.task
	// The ports are chosen together, so that neither takes a port that the other has fixed.
	ports := o.pool.ChoosePorts(q.class.whole)
	task.Ports, ports = ports[:len(task.Ports)], ports[len(task.Ports):]
	e := &sharedExecutor{Executor: Executor{ID: "executor." + c.task.ID.String()}, offer: o, first: q, slots: max(q.stage.Executor.Slots, 1)}
	e.Takes, e.Ports = o.take(resource.Request{Amounts: q.class.overhead, Revocable: task.Revocable, Ports: ports})
	ps.charge(charged(q.class.overhead, task.Revocable), o.role)
	o.executors, ps.executors[q.stageVersion] = append(o.executors, e), append(ps.executors[q.stageVersion], e)
	return e, task
}

// fillExecutors gives the free slots of a stage's executors to its waiting tasks, out of turn.
// By their next turn, other jobs could have taken the room.
func (ps *pass) fillExecutors(served *queue) {
	for i := range 4 {
		key := served.queueKey
		key.ownHosts, key.recovery = key.ownHosts != (i&1 != 0), key.recovery != (i&2 != 0)
		for q := ps.queues[key]; q != nil && q.tasks.Len() > 0 && ps.withinQuota(q); {
			c := ps.choose(q)
			if c.executor == nil {
				break
			}
			ps.assign(q, c)
		}
	}
}
