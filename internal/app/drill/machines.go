package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

func (t *trial) agentsOf(rack string) (found []local.AgentStatus) {
	return slices.DeleteFunc(t.Local.Agents(), func(a local.AgentStatus) bool { return a.Rack != rack || !a.Reachable })
}

// servingAgent returns an agent of the rack that runs one of the service's tasks.
func (t *trial) servingAgent(rack string) (local.AgentStatus, error) {
	for _, agent := range t.agentsOf(rack) {
		for _, task := range serving(t.before) {
			if task.Agent == agent.ID {
				return agent, nil
			}
		}
	}
	return local.AgentStatus{}, fmt.Errorf("%s has no task in rack %s", serviceJob, rack)
}

// spreadService moves the service back into the rack that an earlier drill took away.
func (t *trial) spreadService(ctx context.Context) (err error) {
	if t.before, _, err = t.listTasks(ctx); err != nil {
		return err
	}
	if _, absent := t.servingAgent(lostRack); absent == nil {
		return nil
	}
	if _, err := t.api.JobAction(ctx, serviceJob, v1.Rebalance, v1.Note{}); err != nil {
		return err
	}
	return await(ctx, "the service is spread over the racks", func(ctx context.Context) error {
		t.early = slices.DeleteFunc(t.marks.peek(time.Time{}), func(s start) bool { return parse(s.task).Job.Name != serviceJob })
		tasks, err := client.All(ctx, t.api.Tasks, v1.TaskQuery{Job: serviceJob, Live: true})
		if tasks = slices.DeleteFunc(tasks, func(task v1.Task) bool { return task.Rack != lostRack }); len(tasks) != serviceInstances/racks {
			return errors.Join(err, fmt.Errorf("rack %s has %d of its tasks", lostRack, len(tasks)))
		}
		return t.serviceSettled(ctx, t.early, t.before)
	})
}

// loseAgents applies a fault to each agent, whose tasks the verdicts then excuse.
func (t *trial) loseAgents(agents []local.AgentStatus, fault func(string) error) (err error) {
	for _, agent := range agents {
		t.lost[agent.ID], err = true, errors.Join(err, fault(agent.ID))
	}
	return err
}

// awaitReplacements returns once the service is at full strength without the lost agents.
func (t *trial) awaitReplacements(ctx context.Context) error {
	err := await(ctx, "the lost tasks are replaced", func(ctx context.Context) error {
		tasks, err := client.All(ctx, t.api.Tasks, v1.TaskQuery{Job: serviceJob, State: v1.TaskRunning})
		tasks = slices.DeleteFunc(tasks, func(task v1.Task) bool { return t.lost[task.Agent] })
		if err == nil && len(tasks) < serviceInstances {
			err = fmt.Errorf("%d of %d run", len(tasks), serviceInstances)
		}
		return err
	})
	if err == nil {
		t.note("%s has %d running tasks again", serviceJob, serviceInstances)
	}
	return err
}

// closeHosts runs during while a freeze or decommission is in force. Then it brings the first host back under
// a new agent ID, tempts Berth with a task that prefers the hosts, and opens them again.
func (t *trial) closeHosts(ctx context.Context, verb v1.MachineVerb, request v1.MachineRequest, hosts []string, during func() error) (err error) {
	if _, err = t.api.MachineAction(ctx, verb, request); err != nil {
		return err
	}
	t.note("the %s of %s is acknowledged", verb, strings.Join(hosts, " and "))
	c := closure{hosts: hosts}
	if c.from, err = t.history.lastCommit(ctx); err != nil {
		return err
	}
	if err := during(); err != nil {
		return err
	}
	if err := t.tempt(ctx, hosts); err != nil {
		return err
	}
	if c.until, err = t.history.lastCommit(ctx); err != nil {
		return err
	}
	t.closures = append(t.closures, c)
	_, err = t.api.MachineAction(ctx, v1.Activate, v1.MachineRequest{Agents: request.Agents, Racks: request.Racks})
	return err
}

func (t *trial) tempt(ctx context.Context, hosts []string) error {
	id, err := t.Local.ReplaceAgent(hosts[0])
	if err != nil {
		return err
	}
	t.note("%s returns with a new agent ID", hosts[0])
	err = await(ctx, "Berth knows the new agent", func(ctx context.Context) error {
		_, err := t.api.Agent(ctx, id)
		return err
	})
	if err != nil {
		return err
	}
	t.note("a task that prefers %s is submitted", strings.Join(hosts, " or "))
	_, err = t.runTask(ctx, fmt.Sprintf("placement: {prefer_hosts: [%s], patience: 300ms}\n", strings.Join(hosts, ", ")))
	return err
}

func agentLoss(ctx context.Context, t *trial) error {
	victim, err := t.servingAgent(lostRack)
	if err != nil {
		return err
	}
	hosts := []string{victim.Host}
	return t.closeHosts(ctx, v1.Freeze, v1.MachineRequest{Agents: hosts}, hosts, func() error {
		t.lost[victim.ID] = true
		t.strike("%s dies with its tasks", victim.Host)
		if err := t.Local.KillAgent(victim.ID); err != nil {
			return err
		}
		if err := t.probe(ctx); err != nil {
			return err
		}
		t.observer().expectListed(ctx, symptomOf(lostRack, v1.AgentsLost))
		return t.awaitReplacements(ctx)
	})
}

func rackLoss(ctx context.Context, t *trial) error {
	victims := t.agentsOf(lostRack)
	t.strike("rack %s is cut off, and its tasks live on", lostRack)
	if err := t.loseAgents(victims, t.Local.Partition); err != nil {
		return err
	}
	if err := t.probe(ctx); err != nil {
		return err
	}
	t.observer().expectListed(ctx, symptomOf(lostRack, v1.RackLost))
	if err := t.awaitReplacements(ctx); err != nil {
		return err
	}
	t.note("rack %s returns with the tasks that were replaced", lostRack)
	return t.loseAgents(victims, t.Local.Reconnect)
}

func decommissionDuringFailover(ctx context.Context, t *trial) error {
	var hosts []string
	for _, agent := range t.agentsOf(drainedRack) {
		hosts = append(hosts, agent.Host)
	}
	victim, err := t.calm(ctx)
	if err != nil {
		return err
	}
	t.moved = true
	if _, err := t.api.JobAction(ctx, serviceJob, v1.Restart, v1.Note{}); err != nil {
		return err
	}
	t.note("a restart of %s is acknowledged", serviceJob)
	return t.closeHosts(ctx, v1.Decommission, v1.MachineRequest{Racks: []string{drainedRack}, MachineOptions: v1.MachineOptions{Volumes: v1.StopInPlace}}, hosts, func() error {
		if err := t.depose(ctx, crash, victim); err != nil {
			return err
		}
		err := await(ctx, "the rack is empty and the restart is over", t.drained)
		if err == nil {
			t.note("rack %s is decommissioned, and every task of %s is new", drainedRack, serviceJob)
		}
		return err
	})
}

func (t *trial) drained(ctx context.Context) error {
	if rack, err := t.api.Rack(ctx, drainedRack); err != nil || rack.State != v1.Decommissioned {
		return errors.Join(err, fmt.Errorf("the rack is %s", rack.State))
	}
	listed, err := t.master.Tasks(ctx)
	old := serving(t.before)
	if i := slices.IndexFunc(listed, func(task mesos.Task) bool { return !task.Ended && old[task.ID].ID != "" }); i >= 0 {
		return fmt.Errorf("%s still runs", listed[i].ID)
	}
	return err
}
