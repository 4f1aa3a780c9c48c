// Package devcluster runs a whole Berth on one machine: etcd and the local cluster in this process,
// and each replica in a process of its own. All of it is on loopback and closed to anyone without its secrets.
package devcluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
)

// Role is the replicas' one role on the local cluster, unless Config.Args names others. Mesos reserves nothing for *.
const Role = "berth"

// Config describes a cluster. The zero value gives three replicas on free ports, with six agents in three racks.
type Config struct {
	// Executable is run as `EXECUTABLE server ...`. The default is this process's.
	Executable string
	// Dir keeps the state across restarts. Without it, a temporary directory is used until Close.
	Dir      string
	Replicas int
	// Port is the first of the replicas' consecutive ports. Zero takes any that are free.
	Port int
	// Token is the admin token. The default is random, and is kept in Dir.
	Token string
	// NoRestart leaves a replica down when it dies.
	NoRestart bool

	// EtcdMembers is the size of the embedded etcd, by default one. More need a new Dir for each start.
	EtcdMembers int
	// EtcdURLs names an outside etcd, in place of the embedded one.
	EtcdURLs []string
	// Local describes the local cluster. Its directory and logger are filled in, and it is Varied.
	Local local.Config
	// Mesos names an outside Mesos, in place of the local cluster.
	Mesos Mesos

	// Args may change the arguments that follow `server`. It is called once for each replica, counted
	// from 0, when etcd and Mesos are up. Each argument has the form --NAME=VALUE.
	Args func(c *Cluster, replica int, args []string) ([]string, error)
	// Logger hears of replicas that die.
	Logger hclog.Logger
}

// Mesos says how to reach the masters.
type Mesos struct {
	URLs              []string
	Principal, Secret string
}

// Cluster is a running Berth.
type Cluster struct {
	Dir, Token string
	Replicas   []*Replica
	EtcdURLs   []string
	Mesos      Mesos
	// Etcd and Local are nil where an outside one is used.
	Etcd  *Etcd
	Local *local.Cluster

	config   Config
	cleanups []func() error
	close    func() error
}

// Start returns once the cluster is ready, and knows its local agents. The context bounds only the start.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config.Replicas, config.EtcdMembers = cmp.Or(config.Replicas, 3), cmp.Or(config.EtcdMembers, 1)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	c := &Cluster{config: config, EtcdURLs: config.EtcdURLs, Mesos: config.Mesos}
	c.close = sync.OnceValue(c.cleanUp)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.openDir(); err != nil {
		return err
	}
	ports, err := choosePorts(c.config.Port, c.config.Replicas)
	if err != nil {
		return err
	}
	if c.EtcdURLs == nil {
		if c.Etcd, err = startEtcd(ctx, c.Dir, c.config.EtcdMembers); err != nil {
			return err
		}
		c.EtcdURLs = c.Etcd.URLs()
		c.onClose(c.Etcd.close)
	}
	if c.Mesos.URLs == nil {
		if err := c.startLocal(); err != nil {
			return err
		}
	}
	if err := c.startReplicas(ports); err != nil {
		return err
	}
	if err := c.WaitReady(ctx); err != nil || c.Local == nil {
		return err
	}
	agents := len(c.Local.Agents())
	return c.await(ctx, "the leader does not know every agent", func(s v1.Status) bool { return s.Agents.Total-s.Agents.Dead >= agents })
}

func (c *Cluster) startLocal() (err error) {
	config := c.config.Local
	config.Dir, config.Logger, config.Varied = filepath.Join(c.Dir, "agents"), c.config.Logger, true
	if !config.Simulate && config.FirstPort == 0 && config.PortsPerAgent == 0 {
		c.onClose(claimTaskPorts(&config))
	}
	if c.Local, err = local.Start(config); err != nil {
		return err
	}
	c.onClose(c.Local.Close)
	c.Mesos.URLs = c.Local.URLs()
	c.Mesos.Principal, c.Mesos.Secret = c.Local.Credentials()
	return nil
}

func (c *Cluster) startReplicas(ports []int) (err error) {
	executable := c.config.Executable
	if executable == "" {
		if executable, err = os.Executable(); err != nil {
			return err
		}
	}
	shared, err := c.sharedArgs()
	if err != nil {
		return err
	}
	c.onClose(c.killReplicas)
	for i, port := range ports {
		id := fmt.Sprintf("replica-%d", i+1)
		args := append([]string{"--id=" + id, "--listen=" + loopback(port)}, shared...)
		if c.config.Args != nil {
			if args, err = c.config.Args(c, i, args); err != nil {
				return err
			}
		}
		if c.Local != nil && !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--roles=") }) {
			args = append(args, "--roles="+Role)
		}
		replica := &Replica{
			ID: id, URL: "http://" + loopback(port), LogPath: filepath.Join(c.Dir, id+".log"),
			executable: executable, args: append([]string{"server"}, args...), restarts: !c.config.NoRestart, log: c.config.Logger,
		}
		c.Replicas = append(c.Replicas, replica)
		if err := replica.Start(); err != nil {
			return err
		}
	}
	return nil
}

// sharedArgs puts the secrets in private files, since other users can read a process's arguments.
func (c *Cluster) sharedArgs() ([]string, error) {
	tokenFile, secretFile := filepath.Join(c.Dir, "token"), filepath.Join(c.Dir, "mesos-secret")
	kept, _ := os.ReadFile(tokenFile) // there is none at the first start
	c.Token = cmp.Or(strings.TrimSpace(c.config.Token), strings.TrimSpace(string(kept)), rand.Text())
	args := []string{
		"--etcd=" + strings.Join(c.EtcdURLs, ","), "--mesos=" + strings.Join(c.Mesos.URLs, ","),
		"--admin-token-file=" + tokenFile, "--secrets-dir=" + c.SecretsDir(),
		"--allow-fetch=*", // the agents' disk is the user's own
	}
	err := errors.Join(os.WriteFile(tokenFile, []byte(c.Token+"\n"), 0o600), os.MkdirAll(c.SecretsDir(), 0o700))
	if c.Mesos.Principal != "" {
		args = append(args, "--mesos-principal="+c.Mesos.Principal, "--mesos-secret-file="+secretFile)
		err = errors.Join(err, os.WriteFile(secretFile, []byte(c.Mesos.Secret+"\n"), 0o600))
	}
	return args, err
}

// SecretsDir holds one file for each secret that jobs may name.
func (c *Cluster) SecretsDir() string { return filepath.Join(c.Dir, "secrets") }

// URLs lists the replicas' addresses.
func (c *Cluster) URLs() []string {
	urls := make([]string, len(c.Replicas))
	for i, replica := range c.Replicas {
		urls[i] = replica.URL
	}
	return urls
}

// Client returns a new admin client that knows every replica.
func (c *Cluster) Client() (*client.Client, error) {
	return client.New(client.Config{Addrs: c.URLs(), Token: c.Token})
}

// WaitReady returns once every replica that has not been stopped is ready, and the leader is subscribed to Mesos.
func (c *Cluster) WaitReady(ctx context.Context) error {
	for _, replica := range c.Replicas {
		if replica.stopped() {
			continue
		}
		if err := replica.WaitReady(ctx); err != nil {
			return err
		}
	}
	_, err := c.Leader(ctx)
	return err
}

// Leader waits until a running replica leads and is subscribed to Mesos, and returns it.
func (c *Cluster) Leader(ctx context.Context) (*Replica, error) {
	var leader int
	err := c.await(ctx, "no leader is subscribed to Mesos", func(status v1.Status) bool {
		leader = slices.IndexFunc(c.Replicas, func(r *Replica) bool { return r.ID == status.Leader && r.PID() != 0 })
		return leader >= 0 && status.Mesos.Connected
	})
	if err != nil {
		return nil, err
	}
	return c.Replicas[leader], nil
}

// await polls the status until it satisfies holds. lack says what is wrong until then.
func (c *Cluster) await(ctx context.Context, lack string, holds func(v1.Status) bool) error {
	api, err := c.Client()
	if err != nil {
		return err
	}
	defer api.Close()
	var problems []string
	for {
		switch status, err := api.Status(ctx); {
		case err == nil && holds(status):
			return nil
		case err == nil:
			problems = status.Problems
		case !errors.Is(err, client.ErrUnavailable) && ctx.Err() == nil:
			return err
		}
		if err := pause.For(ctx, pollInterval); err != nil {
			return fmt.Errorf("%s: %w %q", lack, err, problems)
		}
	}
}

// killReplicas ends them all at once: there is nobody to hand over to, and all that they know is stored.
func (c *Cluster) killReplicas() error {
	var killed sync.WaitGroup
	for _, replica := range c.Replicas {
		killed.Go(replica.Kill)
	}
	killed.Wait()
	return nil
}

// Close ends the replicas, the local cluster with its tasks, and etcd.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) onClose(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

func (c *Cluster) cleanUp() (err error) {
	for _, cleanup := range slices.Backward(c.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
