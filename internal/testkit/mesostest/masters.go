package mesostest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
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

// Client returns a client that trusts the daemons' certificate, and follows no redirect.
func (c *Cluster) Client() *http.Client { return c.client }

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
			master.ready = func() error { return master.get("/health", nil) }
		}
		c.Masters = append(c.Masters, master)
	}
	c.Master = c.Masters[0]
	// The replicated log starts empty only once every master has joined it.
	for _, master := range c.Masters {
		master.launch()
	}
	if c.Leader(); len(c.Masters) == 1 {
		return
	}
	// Two of three can elect a leader while the third is still joining the log. Were one of them lost now, the third
	// could never join, and no master would lead again.
	for _, master := range c.Masters {
		c.await(master.hasJoinedLog)
	}
}

func (d *Daemon) hasJoinedLog() error {
	var metrics map[string]float64
	if err := d.get("/metrics/snapshot", &metrics); err != nil {
		return err
	}
	if metrics["registrar/log/recovered"] != 1 {
		return fmt.Errorf("%s has not joined the replicated log", d.name)
	}
	return nil
}

// gaveUpOnRegistry reports whether a master's last run ended because its replicated log did not answer.
//
// When a master's ZooKeeper session ends, the others renew their connections to each other, just as the new leader sends
// its first messages. Mesos does not repeat one that is lost then, as under TLS one often is. It aborts, and counts on
// its supervisor to start it again.
func (d *Daemon) gaveUpOnRegistry() bool {
	log, err := os.ReadFile(d.LogPath())
	d.cluster.check(err)
	return len(registryTimeout.FindAll(log, -1)) > d.revivals
}

var registryTimeout = regexp.MustCompile(`Recovery failed: .*Failed to perform (fetch|store) within`)
