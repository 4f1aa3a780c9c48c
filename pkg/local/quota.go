package local

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
)

// SetQuota limits what a role may hold, in tasks and offers together: {"cpus": 2, "mem": 1024}.
// Unlike Mesos, it does not charge the role for reservations that are idle. Like Mesos, it refuses a nested role.
func (c *Cluster) SetQuota(role string, limits map[string]float64) error {
	if strings.Contains(role, "/") {
		return fmt.Errorf("updating quota on nested role '%s' is not supported yet", role)
	}
	c.locked(func() {
		c.limits[role] = maps.Clone(limits)
		for _, o := range c.offers {
			c.rescind(o)
		}
		c.allocateAll()
	})
	return nil
}

func within(role, ancestor string) bool { return strings.HasPrefix(role+"/", ancestor+"/") }

// allocatedTo walks the whole cluster, which is why only roles with a limit are asked about.
func (c *Cluster) allocatedTo(role string) (allocated ledger.Bag) {
	for _, a := range c.agents {
		for t := range a.tasks {
			if !t.freed && within(t.role, role) {
				allocated.Add(t.held)
			}
		}
		for _, e := range a.executors {
			if within(e.role, role) {
				allocated.Add(e.held)
			}
		}
	}
	return allocated
}

// withinLimits cuts an offer down to what the quotas leave. As in Mesos, the kinds without a limit are still offered.
func (c *Cluster) withinLimits(role string, open ledger.Bag) ledger.Bag {
	for limited, limits := range c.limits {
		if role != limited {
			continue
		}
		held := c.allocatedTo(limited)
		for _, o := range c.offers {
			if within(o.role, limited) {
				held.Add(o.resources)
			}
		}
		for name, limit := range limits {
			open = open.Capped(name, int64(math.Round(limit*1000))-held.Milli(name))
		}
	}
	return open
}

// serveRoles runs without the lock. It lists the roles that have had a quota, or have a framework.
func (c *Cluster) serveRoles(w http.ResponseWriter, r *http.Request) error {
	type object = map[string]any
	roles := []object{}
	principal, _, _ := r.BasicAuth()
	c.locked(func() {
		known := slices.Collect(maps.Keys(c.limits))
		for _, f := range c.frameworks {
			known = append(known, rolesOf(f.info)...)
		}
		slices.Sort(known)
		for _, role := range slices.Compact(known) {
			if !c.mayViewRole(principal, role) {
				continue
			}
			held, allocated := ledger.Bag{}, object{}
			if len(c.limits[role]) > 0 {
				held = c.allocatedTo(role)
			}
			for name := range c.limits[role] {
				allocated[name] = float64(held.Milli(name)) / 1000
			}
			roles = append(roles, object{"name": role, "allocated": allocated, "quota": object{"limit": c.limits[role]}})
		}
	})
	w.Header().Set("Content-Type", string(wire.JSON))
	return json.NewEncoder(w).Encode(object{"roles": roles})
}
