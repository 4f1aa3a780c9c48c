package mesostest

import (
	"errors"
	"fmt"
)

// URL returns the first master's address, such as http://127.0.0.1:5050.
func (c *Cluster) URL() string { return c.Master.URL() }

// URLs returns the address of every master.
func (c *Cluster) URLs() []string {
	urls := make([]string, len(c.Masters))
	for i, master := range c.Masters {
		urls[i] = master.URL()
	}
	return urls
}

// Leader waits until a master that is neither down nor frozen leads and has read its registry, and returns it.
func (c *Cluster) Leader() (leader *Daemon) {
	c.t.Helper()
	c.await(func() (err error) {
		leader, err = c.askLeader("GET_HEALTH", new(object))
		return err
	})
	return leader
}

// askLeader makes a call of the operator API. Only the leader answers it: a standby redirects.
func (c *Cluster) askLeader(callType string, reply any) (*Daemon, error) {
	problems := []error{errors.New("no master leads")}
	for _, master := range c.Masters {
		if master.current == nil || master.frozen {
			continue
		}
		err := master.query(callType, reply)
		if err == nil {
			return master, nil
		}
		problems = append(problems, err)
	}
	return nil, errors.Join(problems...)
}

func (c *Cluster) startMasters() {
	c.t.Helper()
	if c.options.Masters > 1 || c.options.ZooKeeperDigest != "" {
		c.startZooKeeper()
	}
	for i, port := range c.freePorts(c.options.Masters) {
		name := fmt.Sprint("master-", i+1)
		master := c.newDaemon(name, "mesos-master", port, c.masterFlags(name))
		if c.ZooKeeper != nil {
			// A standby has nothing to recover, and there may be no leader until further masters start.
			master.ready = func() error { return master.get("/health") }
		}
		c.Masters = append(c.Masters, master)
	}
	c.Master = c.Masters[0]
	// The replicated log starts empty only once every master has joined it.
	for _, master := range c.Masters {
		master.launch()
	}
	c.Leader()
}
