package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
)

const (
	agentsReturnAfter = 300 * time.Millisecond
	// unheardLimit stands in for the default of 90 s.
	unheardLimit = "3s"
)

func masterFailover(ctx context.Context, t *trial) error {
	stop, start := t.config.stopMaster, t.config.startMaster
	if t.Local != nil {
		stop, start = t.Local.StopMaster, func() { t.Local.RestartMaster(agentsReturnAfter) }
	}
	t.strike("the Mesos master stops")
	stop()
	return t.throughOutage(ctx, 0, t.untilListed(ctx, v1.MesosDisconnected), "the master starts again, and its agents return later",
		func() error { start(); return nil })
}

func masterFreeze(ctx context.Context, t *trial) error {
	frozen := t.Local.Leader()
	t.strike("the leading master, number %d, is frozen", frozen+1)
	t.Local.FreezeMaster(frozen)
	t.observer().expectListed(ctx, symptomOf("", v1.MesosDisconnected))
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
	// The election may come before Berth has missed the master, so only the loss of the rack must be reported.
	unobserved := func() error { return nil }
	if err := t.throughOutage(ctx, outage, unobserved, whoIsElected(master), func() error { t.electAfter(master); return nil }); err != nil {
		return err
	}
	shown := &powerLoss{}
	t.observer().await(ctx, shown, func(ctx context.Context) { shown.err = shown.ask(ctx, t.api, victims) })
	t.observer().expectListed(ctx, symptomOf(lostRack, v1.RackLost))
	// Berth replaces nothing on agents that it believes in. The verdict says so, and the drill goes on.
	if !slices.ContainsFunc(shown.agents, notDead) {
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

func (p *powerLoss) ask(ctx context.Context, api *client.Client, victims []local.AgentStatus) (err error) {
	shown := make([]v1.Agent, len(victims))
	for i, victim := range victims {
		if shown[i], err = api.Agent(ctx, victim.ID); err != nil {
			return err
		}
	}
	endpoints, err := api.Endpoints(ctx, serviceJob)
	if err == nil {
		p.agents, p.endpoints = shown, endpoints.Items
	}
	return err
}
