package local

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// agentACLs are the rules of an agent's authorizer. They can only permit.
type agentACLs struct {
	Permissive      bool
	RunTasks        []acl `json:"run_tasks"`
	AccessSandboxes []acl `json:"access_sandboxes"`
	ViewContainers  []acl `json:"view_containers"`
	ViewTasks       []acl `json:"view_tasks"`
}

type acl struct{ Principals, Users entity }

type entity struct {
	Type   string
	Values []string
}

// covers takes the empty name for "any", which no list of names covers.
func (e entity) covers(name string) bool { return e.Type == "ANY" || slices.Contains(e.Values, name) }

func parseACLs(text string) (agentACLs, error) {
	acls := agentACLs{Permissive: true}
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &acls); err != nil {
		return acls, fmt.Errorf("the agents' ACLs: %w", err)
	}
	return acls, nil
}

func (a *agentACLs) permit(rules []acl, principal, user string) bool {
	return a.Permissive || slices.ContainsFunc(rules, func(r acl) bool { return r.Principals.covers(principal) && r.Users.covers(user) })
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
