package local

import (
	"io"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

// master is one address of the cluster. All masters share one set of books, which only the leader serves.
type master struct {
	address      netip.AddrPort
	dead, frozen atomic.Bool
}

func (m *master) url() string { return "http://" + m.address.String() }

func (c *Cluster) startMasters() (err error) {
	listen := c.config.Listen
	for i := range max(1, c.config.Masters) {
		m := &master{}
		c.leader.CompareAndSwap(nil, m)
		if i > 0 {
			listen = netip.AddrPortFrom(c.masters[0].address.Addr(), 0).String()
		}
		if m.address, err = c.serve(listen, c.masterRoutes(m)); err != nil {
			return err
		}
		c.masters = append(c.masters, m)
	}
	return nil
}

// whileUp breaks the connections of a dead master, and leaves the requests of a frozen one unanswered.
func (c *Cluster) whileUp(m *master, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if m.frozen.Load() {
			_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has left
			select {
			case <-r.Context().Done():
			case <-c.ctx.Done():
			}
			panic(http.ErrAbortHandler)
		}
		if m.dead.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}
}

// onLeader has a standby redirect, also to a leader that has failed, until the next election.
func (c *Cluster) onLeader(m *master, next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		leader := c.leader.Load()
		if leader == m {
			return next(w, r)
		}
		w.Header().Set("Location", "//"+leader.address.String()+r.URL.EscapedPath())
		w.WriteHeader(http.StatusTemporaryRedirect)
		return nil
	}
}

// URL returns the first master's address, such as http://127.0.0.1:5050.
func (c *Cluster) URL() string { return c.masters[0].url() }

// URLs returns the address of each master. The methods that take a master's number count in this order, from 0.
func (c *Cluster) URLs() (urls []string) {
	for _, m := range c.masters {
		urls = append(urls, m.url())
	}
	return urls
}

// Leader returns the number of the master that was elected last.
func (c *Cluster) Leader() int { return slices.Index(c.masters, c.leader.Load()) }

// KillMaster breaks a master's connections until StartMaster. If it led, none does until Elect.
func (c *Cluster) KillMaster(n int) {
	c.locked(func() {
		if c.masters[n].dead.Store(true); n == c.Leader() {
			c.stopMaster()
		}
	})
}

// FreezeMaster is SIGSTOP, or a cut in the power or the network: the master's connections stay open, and nothing on them
// is ever answered. If it led, none does until Elect.
func (c *Cluster) FreezeMaster(n int) {
	c.locked(func() {
		if c.masters[n].frozen.Store(true); n == c.Leader() {
			c.silenceStreams()
			c.stopMaster()
		}
	})
}

// StartMaster brings a master back as a standby.
func (c *Cluster) StartMaster(n int) {
	c.masters[n].dead.Store(false)
	c.masters[n].frozen.Store(false)
}

// Elect fails the lead over to a master. Streams break, and offers and filters are lost; tasks live on. Agents are listed
// as recovered until they re-register, which those that are up do after the given time, or earlier with Reconnect.
func (c *Cluster) Elect(n int, agentsReturnAfter time.Duration) {
	c.locked(func() {
		c.stopMaster()
		c.leader.Store(c.masters[n])
		c.masterID, c.elected, c.down = uuid.NewString(), time.Now(), c.ctx.Err() != nil
		c.homecoming = c.agenda.after(agentsReturnAfter, func() {
			for _, a := range c.agents {
				if a.standing == recovered && !a.muted {
					c.reregister(a)
				}
			}
		})
	})
}

// StopMaster breaks all subscriptions, and has the leader answer every call with 503 until RestartMaster. Tasks live on.
func (c *Cluster) StopMaster() { c.locked(c.stopMaster) }

// RestartMaster is Elect of the master that leads.
func (c *Cluster) RestartMaster(agentsReturnAfter time.Duration) {
	c.Elect(c.Leader(), agentsReturnAfter)
}
