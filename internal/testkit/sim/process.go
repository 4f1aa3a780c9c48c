package sim

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const resendAfter = 10 * time.Second

// The first word of a task's command says how its process behaves.
const (
	serves  = "serve"
	crashes = "crash" // soon after its start
	ails    = "ail"   // it never passes a health check
	works   = "work"  // it exits 0 after a while
	hangs   = "hang"
	bloats  = "bloat" // it works, given bloatedMem
)

const bloatedMem = 256 * resource.Unit

// process is the true life of one accepted task, with its stream of updates.
type process struct {
	*world
	placement.Assignment
	id    string
	agent *agent
	goods goods

	arrived, started, dying, ended bool
	healthy, everServed, everSick  bool
	killedBy                       protocol.Because
	forgotten                      bool // by the master

	unacknowledged    []*protocol.Update
	latest, forwarded protocol.Update
	toldTerm          int64 // of the last leader that heard of it
}

func (p *process) alive() bool   { return p.started && !p.ended }
func (p *process) serving() bool { return p.alive() && p.healthy && !p.dying }

func behaviourOf(command string) string {
	word, _, _ := strings.Cut(command, " ")
	return word
}

// later does something unless the process has ended or is being killed by then.
func (p *process) later(wait time.Duration, do func()) {
	p.after(wait, func() {
		if !p.ended && !p.dying {
			do()
		}
	})
}

func (p *process) arrive() {
	p.arrived = true
	p.later(p.upTo(50*time.Millisecond), p.start)
}

func (p *process) start() {
	p.log(p.agent.id, "starts", p.Task.ID, p.Stage.Command)
	p.ledger.checkStart(p)
	p.started = true
	p.report(protocol.Update{Phase: protocol.Starting})
	p.later(p.upTo(pick(p.world, 2*time.Millisecond, time.Second)), p.live)
}

func (p *process) live() {
	p.report(protocol.Update{Phase: protocol.Running})
	behaviour := behaviourOf(p.Stage.Command)
	switch {
	case p.Stage.Health == nil:
		p.healthy, p.everServed = true, true
	case behaviour == ails:
		p.later(2*time.Second, func() { p.setHealth(false) })
	default:
		p.later(p.upTo(2*time.Second), func() { p.setHealth(true) })
	}
	switch {
	case behaviour == crashes, p.Task.Batch() && p.happens(batchTaskFails):
		p.later(p.upTo(time.Second), p.crash)
	case behaviour == bloats && p.Task.Need.Mem < bloatedMem:
		p.later(p.upTo(time.Second), func() { p.end(protocol.Failed, protocol.OutOfMemory) })
	case behaviour == works || behaviour == bloats:
		p.later(p.upTo(pick(p.world, time.Second, 8*time.Second)), func() { p.end(protocol.Finished, protocol.Other) })
	}
}

func (p *process) setHealth(healthy bool) {
	p.healthy, p.everServed, p.everSick = healthy, p.everServed || healthy, p.everSick || !healthy
	update := protocol.Update{Phase: protocol.Running, Health: state.Unhealthy}
	if healthy {
		update.Health = state.Healthy
	}
	p.report(update)
}

func (p *process) sicken(duration time.Duration) {
	if p.Stage.Health != nil && p.serving() {
		p.setHealth(false)
		p.later(duration, func() { p.setHealth(true) })
	}
}

func (p *process) crash() { p.end(protocol.Failed, protocol.Other) }

func (p *process) kill(because protocol.Because) {
	switch {
	case p.ended || p.dying:
	case !p.started:
		p.end(protocol.Killed, because)
	default:
		p.coverage["processes killed"]++
		p.dying, p.killedBy = true, because
		p.report(protocol.Update{Phase: protocol.Killing})
		p.after(p.upTo(pick(p.world, 5*time.Millisecond, 3*time.Second)), func() { p.end(protocol.Killed, because) })
	}
}

func (p *process) end(phase protocol.Phase, because protocol.Because) {
	if p.arrived && !p.ended {
		p.ended = true
		p.report(protocol.Update{Phase: phase, Because: because})
		p.master.allocateSoon()
	}
}

// report queues an update behind those that wait for their acknowledgement.
func (p *process) report(u protocol.Update) {
	u.Task, u.Agent, u.UUID = p.id, p.agent.id, strconv.AppendInt(nil, int64(p.nextSerial()), 10)
	p.log(p.agent.id, "notes", &u)
	p.latest = u
	if p.unacknowledged = append(p.unacknowledged, &u); len(p.unacknowledged) == 1 {
		p.insist(&u)
	}
}

// insist sends an update until it is acknowledged.
func (p *process) insist(u *protocol.Update) {
	if len(p.unacknowledged) > 0 && p.unacknowledged[0] == u && !p.agent.retired {
		p.forward()
		p.after(resendAfter, func() { p.insist(u) })
	}
}

func (p *process) forward() {
	if len(p.unacknowledged) == 0 || !p.agent.connected() || p.happens(updateLost) {
		return
	}
	u := p.unacknowledged[0]
	p.forwarded = *u
	if p.master.tell(u); p.happens(updateRepeated) {
		p.after(p.latency(), p.forward)
	}
}

func (p *process) acknowledge(uuid []byte) {
	if len(p.unacknowledged) == 0 || !bytes.Equal(p.unacknowledged[0].UUID, uuid) {
		return
	}
	if p.unacknowledged = p.unacknowledged[1:]; len(p.unacknowledged) > 0 {
		p.insist(p.unacknowledged[0])
	} else if p.ended {
		p.forget()
	}
}

func (p *process) forget() {
	p.forgotten = true
	p.agent.tasks = slices.DeleteFunc(p.agent.tasks, func(other *process) bool { return other == p })
}
