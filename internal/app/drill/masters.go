package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

const (
	agentsReturnAfter = 300 * time.Millisecond
	// unheardLimit stands in for the default of 90 s.
	unheardLimit = "3s"
	// reportPatience is how long Berth may take to report a fault. It is less than two missed heartbeats take.
	reportPatience = 30 * time.Second
)

func masterFreeze(ctx context.Context, t *trial) error {
	frozen := t.Local.Leader()
	t.strike("the leading master, number %d, is frozen", frozen+1)
	t.Local.FreezeMaster(frozen)
	t.awaitReport(ctx, "Berth says that it is not connected to Mesos", func(ctx context.Context) error {
		status, err := t.api.Status(ctx)
		if err == nil {
			t.leaderless = &status.Mesos
		}
		return err
	})
	t.note("%s", whoIsElected(frozen))
	t.electAfter(frozen)
	if err := t.probe(ctx); err != nil {
		return err
	}
	t.note("master %d is started again, as a standby", frozen+1)
	t.Local.StartMaster(frozen)
	return nil
}

func rackPowerCut(ctx context.Context, t *trial) error {
	master, victims := t.Local.Leader(), t.agentsOf(lostRack)
	t.strike("rack %s loses power, and with it the leading master, number %d", lostRack, master+1)
	t.Local.FreezeMaster(master) // a machine without power closes no connection
	if err := t.loseAgents(victims, t.Local.PowerOff); err != nil {
		return err
	}
	if err := t.throughOutage(ctx, whoIsElected(master), func() error { t.electAfter(master); return nil }); err != nil {
		return err
	}
	t.awaitReport(ctx, "Berth shows the rack's agents as dead, and their tasks are out of the endpoints", func(ctx context.Context) error {
		shown := make([]v1.Agent, len(victims))
		for i, victim := range victims {
			var err error
			if shown[i], err = t.api.Agent(ctx, victim.ID); err != nil {
				return err
			}
		}
		endpoints, err := t.api.Endpoints(ctx, serviceJob)
		if err == nil {
			t.powerless, t.endpoints = shown, endpoints.Items
		}
		return err
	})
	// Berth replaces nothing on agents that it believes in. The verdict says so, and the drill goes on.
	if !slices.ContainsFunc(t.powerless, notDead) {
		if err := t.awaitReplacements(ctx); err != nil {
			return err
		}
	}
	t.note("the power returns: master %d starts as a standby, and the agents boot without their tasks", master+1)
	t.Local.StartMaster(master)
	return t.loseAgents(victims, t.Local.Reconnect)
}

func successor(master int) int { return (master + 1) % masters }

func whoIsElected(failed int) string { return fmt.Sprintf("master %d is elected", successor(failed)+1) }

func (t *trial) electAfter(failed int) { t.Local.Elect(successor(failed), agentsReturnAfter) }

// awaitReport has look gather what Berth reports until that is true. If it never is, the last look is the evidence.
func (t *trial) awaitReport(ctx context.Context, goal string, look func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	err := await(ctx, goal, func(ctx context.Context) error {
		err := look(ctx)
		var v Verdict
		if checkReports(&t.evidence, &v); v.Outcome != Held {
			return errors.Join(err, errors.New(v.Detail))
		}
		return err
	})
	if err == nil {
		t.note("%s", goal)
	}
}

func notDead(agent v1.Agent) bool { return agent.State != v1.Dead }

func checkReports(e *evidence, v *Verdict) {
	if e.leaderless != nil && e.leaderless.Connected {
		v.violate("no master led, and the status went on saying that Berth is connected to %s", e.leaderless.Master)
	}
	for _, agent := range e.powerless {
		if notDead(agent) {
			v.violate("%s has no power, and is shown as %s", agent.Host, agent.State)
		}
		if i := slices.IndexFunc(e.endpoints, func(at v1.Endpoint) bool { return at.Host == agent.Host }); i >= 0 {
			v.violate("%s died with %s, and is still among the endpoints", e.endpoints[i].Task, agent.Host)
		}
	}
	switch {
	case e.rollback != nil:
		checkRollback(e, v)
	case len(e.powerless) > 0:
		v.tested(true, "agents without power that are shown as dead, with no task among the endpoints: %d", len(e.powerless))
	case e.leaderless != nil:
		v.tested(true, "while no master led, the status said that Berth is not connected")
	default:
		v.tested(false, "no master fell silent")
	}
}
