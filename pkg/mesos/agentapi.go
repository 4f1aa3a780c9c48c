package mesos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// agentTimeout bounds all the calls to an agent that one request makes.
	agentTimeout = 20 * time.Second
	// lostAgentTimeout is for an agent that the master has lost. It is still asked, since only the master may be cut off from it.
	lostAgentTimeout = 3 * time.Second
	// maxAgentAnswer is above the list of all the tasks that an agent remembers.
	maxAgentAnswer = 64 << 20
)

// withAgentTimeout bounds a request that reads from an agent.
func withAgentTimeout(ctx context.Context, agent *state.Agent) (context.Context, context.CancelFunc) {
	timeout := agentTimeout
	if standing(agent) != "" {
		timeout = lostAgentTimeout
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v", timeout))
}

// standing says what the master knows that would explain an agent's silence, or returns "".
func standing(agent *state.Agent) string {
	switch {
	case agent.Liveness == state.Gone:
		return "the agent is gone for good"
	case agent.Liveness == state.Missing:
		return "the agent is unreachable for Mesos too, so try again when it has returned"
	case agent.Unheard():
		return "the master has not heard from the agent either, so try again when it has returned"
	}
	return ""
}

// askAgent makes one call of an agent's operator API. Its errors name the agent.
func (c *Client) askAgent(ctx context.Context, agent *state.Agent, call *pb.AgentCall) (*pb.AgentResponse, error) {
	answer := &pb.AgentResponse{}
	err := c.exchange(ctx, agent.URL, call, answer, maxAgentAnswer)
	if err == nil && answer.GetType().String() != call.GetType().String() {
		err = fmt.Errorf("the answer to %v is of type %v", call.GetType(), answer.GetType())
	}
	_, answered := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return answer, nil
	case !answered && standing(agent) != "":
		err = fmt.Errorf("%w; %s", err, standing(agent))
	case !answered && (ctx.Err() != nil || errors.As(err, new(*net.OpError))):
		err = fmt.Errorf("%w; the agent is down, or this replica cannot reach its port", err)
	}
	return nil, agentError(agent, err)
}

func agentError(agent *state.Agent, cause error) error {
	return fmt.Errorf("reading from %s at %s: %w", agent.Host, agent.URL, cause)
}

// censorRefusal hides a task's values in what an agent said when it was asked about that task. It accepts nil.
func (c *Client) censorRefusal(err error, agent *state.Agent, task *state.Task) error {
	refused, ok := errors.AsType[*refusal](err)
	if !ok || refused.text == "" {
		return err
	}
	_, stage := c.config.findTask(task.ID.String())
	censored := *refused // several readers may share one refusal
	censored.text = c.config.censor(refused.text, stage)
	return agentError(agent, &censored)
}
