package local

import (
	"net/http"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// reachPoll is how often a request to an agent that is cut off looks whether it is back.
const reachPoll = 20 * time.Millisecond

func (c *Cluster) serveAgentOperator(a *agent, w http.ResponseWriter, r *http.Request) error {
	var call pb.AgentCall
	if err := wire.ReadCall(w, r, &call); err != nil {
		return err
	}
	c.awaitReach(a, r)
	answer, err := c.answerAgentCall(a, r, &call)
	if err != nil {
		return err
	}
	return wire.Reply(w, r, answer)
}

func (c *Cluster) answerAgentCall(a *agent, r *http.Request, call *pb.AgentCall) (*pb.AgentResponse, error) {
	switch principal, _, _ := r.BasicAuth(); {
	case call.GetType() == pb.AgentCall_READ_FILE && call.ReadFile != nil:
		return c.answerReadFile(a, r, call.ReadFile)
	case call.GetType() == pb.AgentCall_GET_CONTAINERS:
		return c.listContainers(a, principal, call.GetContainers.GetShowNested())
	case call.GetType() == pb.AgentCall_GET_TASKS:
		return c.listAgentTasks(a, principal), nil
	}
	return nil, wire.Invalid("Agents of the local cluster answer only GET_CONTAINERS, GET_TASKS, and READ_FILE with 'read_file' present")
}

// awaitReach takes the lock. An agent that is cut off is silent until it returns, and one whose machine is dead drops the connection.
func (c *Cluster) awaitReach(a *agent, r *http.Request) {
	for {
		var muted, dead bool
		c.locked(func() { muted, dead = a.muted, a.dead })
		if !muted {
			return
		}
		if dead || pause.For(r.Context(), reachPoll) != nil {
			panic(http.ErrAbortHandler)
		}
	}
}
