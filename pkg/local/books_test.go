package local

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// imbalance compares the counts and the free resources with the tasks, executors and offers.
func (c *Cluster) imbalance() error {
	var live, unacknowledged int
	for _, a := range c.agents {
		sum := slices.Clone(a.free)
		for t := range a.tasks {
			if unacknowledged += len(t.updates); !terminal(t.state) {
				live++
			}
			if !t.freed {
				sum.Add(t.held)
			}
		}
		for _, e := range a.executors {
			sum.Add(e.held)
		}
		for _, o := range a.offers {
			sum.Add(o.resources)
		}
		if !sum.Contains(a.total) || !a.total.Contains(sum) {
			return fmt.Errorf("%s accounts for %v, and has %v", a.spec.Host, sum, a.total)
		}
	}
	if live != c.counts.Live || unacknowledged != c.counts.Unacknowledged {
		return fmt.Errorf("%d live and %d unacknowledged, but the counts are %+v", live, unacknowledged, c.counts)
	}
	return nil
}

func TestTheBooksBalanceWhateverHappens(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := must(Start(Config{Agents: 2, Simulate: true}))
		defer c.Close()
		s := subscribe(t, c, nil)
		host, id := rapid.SampledFrom([]string{"agent-1", "agent-2"}), rapid.StringMatching(`[a-e]`)
		task := func() *pb.TaskInfo {
			return shellTask(id.Draw(r, "task"), rapid.SampledFrom([]string{"true", "false", "./server"}).Draw(r, "command"))
		}
		accept := func(op *pb.Operation) {
			var offer *pb.Offer
			c.locked(func() {
				c.allocateChanged()
				if a := c.agentsByHost[host.Draw(r, "host")]; len(a.offers) > 0 {
					offer = c.offerMessage(a.offers[0])
				}
			})
			if offer != nil {
				s.accept(offer, op)
			}
		}
		faults := []func(string) error{c.Disconnect, c.Partition, c.KillAgent, c.Reconnect, c.MarkGone, c.Drain, c.Reactivate}
		r.Repeat(map[string]func(*rapid.T){
			"launch":  func(*rapid.T) { accept(launchOf(task(), task())) },
			"group":   func(*rapid.T) { accept(s.groupOf("e", task(), task())) },
			"kill":    func(*rapid.T) { s.kill(id.Draw(r, "task")) },
			"revoke":  func(*rapid.T) { _ = c.RevokeTask(id.Draw(r, "task")) },
			"fault":   func(*rapid.T) { _ = rapid.SampledFrom(faults).Draw(r, "fault")(host.Draw(r, "host")) },
			"replace": func(*rapid.T) { must(c.ReplaceAgent(host.Draw(r, "host"))) },
			"restart": func(*rapid.T) { c.RestartMaster(0); s = subscribe(t, c, s.id) },
			"acknowledge": func(*rapid.T) {
				for len(s.events) > 0 {
					if event := <-s.events; event.Update != nil {
						s.acknowledge(event.Update.Status)
					}
				}
			},
			"": func(*rapid.T) {
				var err error
				if c.locked(func() { err = c.imbalance() }); err != nil {
					r.Fatal(err)
				}
			},
		})
	})
}
