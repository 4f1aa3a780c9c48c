package local

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// agentACLs are the rules of an agent's authorizer. They can only permit.
type agentACLs struct {
	Permissive      bool
	RunTasks        []acl `json:"run_tasks"`
	AccessSandboxes []acl `json:"access_sandboxes"`
	ViewContainers  []acl `json:"view_containers"`
	ViewTasks       []acl `json:"view_tasks"`
}

// masterACLs are those of a master's rules that concern reservations and volumes. They too can only permit.
type masterACLs struct {
	Permissive         bool
	ReserveResources   []acl `json:"reserve_resources"`
	UnreserveResources []acl `json:"unreserve_resources"`
	CreateVolumes      []acl `json:"create_volumes"`
	DestroyVolumes     []acl `json:"destroy_volumes"`
	ViewRoles          []acl `json:"view_roles"`
}

// acl has its principals and one kind of object.
type acl struct {
	Principals, Users, Roles entity
	Reservers                entity `json:"reserver_principals"`
	Creators                 entity `json:"creator_principals"`
}

func (r acl) permits(principal, object string) bool {
	return r.Principals.covers(principal) && (r.Users.covers(object) || r.Roles.covers(object) || r.Reservers.covers(object) || r.Creators.covers(object))
}

type entity struct {
	Type   string
	Values []string
}

// covers takes the empty name for "any", which no list of names covers.
func (e entity) covers(name string) bool { return e.Type == "ANY" || slices.Contains(e.Values, name) }

func (c *Cluster) parseACLs() error {
	c.acls.Permissive, c.masterACLs.Permissive = true, true
	return cmp.Or(
		prefixed("the agents' ACLs", json.Unmarshal([]byte(cmp.Or(c.config.AgentACLs, "{}")), &c.acls)),
		prefixed("the master's ACLs", json.Unmarshal([]byte(cmp.Or(c.config.MasterACLs, "{}")), &c.masterACLs)),
	)
}

func (a *masterACLs) permit(rules []acl, principal, object string) bool {
	return a.Permissive || slices.ContainsFunc(rules, func(r acl) bool { return r.permits(principal, object) })
}

func (c *Cluster) authorize(rules []acl, pool *offer, object string) error {
	if !c.masterACLs.permit(rules, pool.framework.principal, object) {
		return fmt.Errorf("the principal %q is not authorized for %q", pool.framework.principal, object)
	}
	return nil
}

func (c *Cluster) mayViewRole(principal, role string) bool {
	return c.masterACLs.permit(c.masterACLs.ViewRoles, principal, role)
}

// visible writes resources for the operator API, which leaves out the reservations of roles that the caller may not view.
func (c *Cluster) visible(principal string, bag ledger.Bag) []*pb.Resource {
	resources := c.writer.Resources(bag, operatorFormat)
	if c.masterACLs.Permissive {
		return resources
	}
	return slices.DeleteFunc(resources, func(r *pb.Resource) bool { return r.GetRole() != "*" && !c.mayViewRole(principal, r.GetRole()) })
}

func (a *agentACLs) permit(rules []acl, principal, user string) bool {
	return a.Permissive || slices.ContainsFunc(rules, func(r acl) bool { return r.permits(principal, user) })
}

func (c *Cluster) mayRun(f *framework, l launch) bool {
	user := cmp.Or(l.tasks[0].Command.GetUser(), l.executor.GetCommand().GetUser(), f.info.GetUser())
	return c.acls.permit(c.acls.RunTasks, f.principal, user)
}

// mayReadSandbox takes the lock. An agent knows a sandbox's user only while the framework has something running there.
func (c *Cluster) mayReadSandbox(a *agent, r *http.Request) bool {
	principal, _, _ := r.BasicAuth()
	user := ""
	c.locked(func() {
		for t := range a.tasks {
			if user = t.framework.info.GetUser(); t.framework.principal == principal {
				break
			}
		}
	})
	return c.acls.permit(c.acls.AccessSandboxes, principal, user)
}
