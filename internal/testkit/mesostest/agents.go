package mesostest

import (
	"os"
	"path/filepath"
	"slices"
)

// AddAgent starts a further agent, and returns once it has registered.
func (c *Cluster) AddAgent(rack string) {
	c.t.Helper()
	a := c.newAgent(len(c.Agents), c.freePorts(1)[0])
	a.argv[slices.Index(a.argv, "--attributes=rack:"+a.Rack)], a.Rack = "--attributes=rack:"+rack, rack
	c.Agents = append(c.Agents, a)
	a.launch()
	c.WaitForAgents(len(c.Agents))
}

// Boot starts an agent that is powered off as its machine would: with another boot ID, and an empty runtime directory.
func (a *Agent) Boot() {
	c, dir := a.cluster, a.dir
	c.t.Helper()
	c.check(os.WriteFile(filepath.Join(dir, "work", "meta", "boot_id"), []byte("an earlier boot"), 0o600))
	c.check(os.RemoveAll(filepath.Join(dir, "run")))
	a.Start()
}
