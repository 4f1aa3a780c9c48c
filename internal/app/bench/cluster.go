package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/base/link"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

const (
	// patience bounds every wait, so that a fault ends a benchmark with an error.
	patience = 15 * time.Minute
	poll     = 5 * time.Millisecond
)

// cluster is a fresh Berth that knows all its agents and holds no offers.
type cluster struct {
	*session
	*devcluster.Cluster
	agents      int
	api         *client.Client
	links       []*link.Link
	profilers   []string
	serverFlags []string
}

func (s *session) hosts(agents int) []local.Agent {
	hosts := make([]local.Agent, agents)
	for i := range hosts {
		hosts[i] = local.Agent{Host: fmt.Sprint("agent-", i+1), Rack: fmt.Sprint("r", i%s.Racks+1), Resources: agentResources}
	}
	return hosts
}

func (s *session) withCluster(agents int, use func(*cluster) error, serverFlags ...string) error {
	return s.withHosts(s.hosts(agents), use, serverFlags...)
}

func (s *session) withHosts(hosts []local.Agent, use func(*cluster) error, serverFlags ...string) (err error) {
	c := &cluster{session: s, agents: len(hosts), serverFlags: serverFlags}
	defer func() {
		for _, l := range c.links {
			err = errors.Join(err, l.Close())
		}
	}()
	if c.Cluster, err = devcluster.Start(s.ctx, devcluster.Config{Local: local.Config{Simulate: true, Hosts: hosts}, NoRestart: true, Args: c.args}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if c.api, err = c.Client(); err != nil {
		return err
	}
	defer c.api.Close()
	if err := c.awaitStatus(func(status v1.Status) bool { return status.Agents.Active == len(hosts) && status.Mesos.Suppressed }); err != nil {
		return err
	}
	return use(c)
}

func (c *cluster) args(dev *devcluster.Cluster, _ int, args []string) ([]string, error) {
	args = append(args, c.serverFlags...)
	if c.ProfileDir != "" {
		flag, err := c.profilerFlag()
		if err != nil {
			return nil, err
		}
		args = append(args, flag)
	}
	if c.EtcdDelay == 0 {
		return args, nil
	}
	slow, err := link.Open(dev.EtcdURLs[0])
	if err != nil {
		return nil, err
	}
	slow.Delay(c.EtcdDelay)
	c.links = append(c.links, slow)
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--etcd=") })
	return append(args, "--etcd="+slow.URL()), nil
}

// until polls, at a pace that slows with the time that asking takes, so that it uses a tenth of a core at most.
func (c *cluster) until(what string, done func() (bool, error)) error {
	for giveUp := time.Now().Add(patience); time.Now().Before(giveUp); {
		asked := time.Now()
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause.For(c.ctx, min(max(poll, 10*time.Since(asked)), 100*time.Millisecond)); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting for %s after %s", what, patience)
}

func (c *cluster) awaitStatus(ready func(v1.Status) bool) error {
	return c.until("the cluster", func() (bool, error) {
		status, err := c.api.Status(c.ctx)
		return ready(status), err
	})
}

// awaitMaster returns the moment at which the master's books are as wanted.
func (c *cluster) awaitMaster(ready func(local.Counts) bool) (at time.Time, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	err = c.Local.Wait(ctx, func(counts local.Counts) bool {
		done := ready(counts)
		if done {
			at = time.Now()
		}
		return done
	})
	return at, err
}

func (c *cluster) submit(specs []*job.Spec) error {
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(c.Submitters)
	for _, spec := range specs {
		group.Go(func() error {
			_, err := c.api.PutJob(ctx, spec, client.PutOptions{})
			return err
		})
	}
	return group.Wait()
}

// timing runs from the first submission.
type timing struct {
	placed  time.Duration // until the master accepted the last launch, which Berth sends only once it is committed
	running time.Duration // until the last update was stored and acknowledged
}

// place submits services, and returns when all their tasks run.
func (c *cluster) place(specs []*job.Spec) (timing, error) {
	before, tasks := c.Local.Counts(), 0
	for _, spec := range specs {
		if spec.Kind == job.System {
			tasks += c.agents
		} else {
			tasks += *spec.Instances
		}
	}
	start := time.Now()
	submitted := make(chan error, 1)
	ctx, cancel := context.WithCancelCause(c.ctx)
	defer cancel(nil)
	go func() {
		err := c.submit(specs)
		if submitted <- err; err != nil {
			cancel(err)
		}
	}()
	waiter := *c
	waiter.session = &session{c.Options, ctx, c.report}
	placed, err := waiter.awaitMaster(func(n local.Counts) bool { return n.Launches >= before.Launches+tasks })
	if err != nil {
		return timing{}, err
	}
	running, err := waiter.awaitMaster(func(n local.Counts) bool { return n.Running >= before.Running+tasks && n.Unacknowledged == 0 })
	return timing{placed.Sub(start), running.Sub(start)}, errors.Join(err, <-submitted)
}

// readBack checks that the API lists exactly the load's tasks as running, and returns the worst gap between a job's racks.
func (c *cluster) readBack(load Load) (skew int, err error) {
	racks, total := map[string]map[string]int{}, 0
	for query := (v1.TaskQuery{State: v1.TaskRunning, Page: v1.Page{Limit: 10_000}}); ; {
		page, err := c.api.Tasks(c.ctx, query)
		if err != nil {
			return 0, err
		}
		for _, task := range page.Items {
			if racks[task.Job] == nil {
				racks[task.Job] = map[string]int{}
			}
			racks[task.Job][task.Rack]++
			total++
		}
		if query.After = page.Next; page.Next == "" {
			break
		}
	}
	if counts := c.Local.Counts(); total != load.total() || len(racks) != load.Jobs || counts.Launches != total || counts.Rejections > 0 {
		return 0, fmt.Errorf("%s: the API lists %d running tasks of %d jobs, and the master accepted %d launches and refused %d",
			load, total, len(racks), counts.Launches, counts.Rejections)
	}
	for _, counts := range racks {
		sizes := slices.Sorted(maps.Values(counts))
		if len(sizes) < c.Racks {
			sizes = slices.Insert(sizes, 0, 0)
		}
		skew = max(skew, sizes[len(sizes)-1]-sizes[0])
	}
	if load.Spread && skew > 1 {
		return skew, fmt.Errorf("%s: a job's racks differ by %d tasks", load, skew)
	}
	return skew, nil
}

// leaderMetrics scrapes the leader.
func (c *cluster) leaderMetrics() (devcluster.Metrics, error) {
	leader, err := c.Leader(c.ctx)
	if err != nil {
		return nil, err
	}
	return c.Metrics(c.ctx, leader)
}

// residentMiB returns the memory of the largest replica.
func (c *cluster) residentMiB() (most float64, err error) {
	for _, replica := range c.Replicas {
		metrics, err := c.Metrics(c.ctx, replica)
		if err != nil {
			return 0, err
		}
		most = max(most, metrics.ResidentMiB())
	}
	return most, nil
}

func (c *cluster) etcdMiB() (float64, error) {
	status, err := c.api.Status(c.ctx)
	return float64(status.Etcd.SizeBytes) / (1 << 20), err
}
