package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// sharedExecutor is an executor that this pass starts. Later passes never add to it: it may have exited by then.
type sharedExecutor struct {
	Executor
	lot   *lot
	first *queue
	slots int // that are free
}

// admits reports whether a queue's next task can join the executor.
func (e *sharedExecutor) admits(q *queue) bool {
	return e.slots > 0 && e.first.sibling(q) && e.lot.fits(&q.shape.task) && !q.taken(e.lot.node)
}

// sibling reports whether two queues hold tasks of one stage in one run.
func (q *queue) sibling(o *queue) bool {
	return q.group == o.group && q.run == o.run && q.version == o.version
}

func (l *lot) executorFor(q *queue) *sharedExecutor {
	for _, e := range slices.Backward(l.executors) {
		if e.admits(q) {
			return e
		}
	}
	return nil
}

// bestExecutor returns the best spot in one of the latest executors, which are paid for. Its lot is nil if there is none.
func (q *queue) bestExecutor() spot {
	var best spot
	g := q.group
	oldest := max(len(g.executors)-2*window, 0)
	for i := len(g.executors) - 1; i >= oldest; i-- {
		e := g.executors[i]
		if !e.admits(q) {
			if e.slots == 0 || e.first == q {
				g.executors = slices.Delete(g.executors, i, i+1)
			}
			continue
		}
		if found := q.spotOn(e.lot, e); found.beats(best) {
			if best = found; q.search.level.surelyEven(best) {
				break
			}
		}
	}
	return best
}

// startExecutor pays for a new executor, and returns it with what its first task is to request.
func startExecutor(q *queue, c choice) (*sharedExecutor, resource.Request) {
	s, task := q.shape, q.shape.task
	// The ports are chosen together, so that neither takes a port that the other has fixed.
	ports := c.lot.pool.ChoosePorts(s.whole)
	task.Ports, ports = ports[:len(task.Ports)], ports[len(task.Ports):]
	e := &sharedExecutor{lot: c.lot, first: q, slots: max(q.stage.Executor.Slots, 1)}
	e.ID = "executor." + c.task.ID.String()
	e.Takes, e.Ports = c.lot.take(resource.Request{Amounts: s.overhead, Revocable: s.revocable, Ports: ports})
	c.lot.executors, q.group.executors = append(c.lot.executors, e), append(q.group.executors, e)
	return e, task
}

// fillExecutors gives the free slots of a stage's executors to its waiting tasks, out of turn, and counts those.
// By their next turn, other jobs could have taken the room.
func (ps *pass) fillExecutors(q *queue) int {
	filled := ps.fillFrom(q)
	for _, other := range q.group.queues {
		if other != q && other.sibling(q) && !other.parked() {
			filled += ps.fillFrom(other)
		}
	}
	return filled
}

func (ps *pass) fillFrom(q *queue) int {
	for filled := 0; ; filled++ {
		c := ps.choose(q)
		if c.executor == nil {
			return filled
		}
		ps.assign(q, c)
	}
}
