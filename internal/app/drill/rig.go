package drill

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/base/link"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// patience bounds every wait. It is far above what a loaded machine needs.
	patience     = 90 * time.Second
	pollInterval = 20 * time.Millisecond

	replicas, etcdMembers, masters, agents, racks = 3, 3, 3, 6, 3
	// The reservation is so small that most launches need both reserved and unreserved parts.
	role           = "drill"
	agentResources = "cpus:32;cpus(drill):0.15;mem:16384;mem(drill):48;disk:10000"
)

// rig is a throwaway cluster with the instruments around it.
type rig struct {
	*devcluster.Cluster
	config  Config
	api     *client.Client
	master  *mesos.Client
	marks   *marks
	history *history
	// tap and the links are absent from a rig that only measures.
	tap        *tap
	etcdLinks  map[string][]*link.Link // by replica
	mesosLinks map[string][]*link.Link

	serial   atomic.Int64 // numbers the jobs
	nextTick time.Time    // the first that no drill has judged
	cleanups []func()
}

// newRig starts a cluster. With a tap, each replica reaches etcd and Mesos by links of its own.
func newRig(ctx context.Context, config Config, agents local.Config, tap *tap) (*rig, error) {
	r := &rig{config: config, tap: tap, etcdLinks: map[string][]*link.Link{}, mesosLinks: map[string][]*link.Link{}}
	if err := r.start(ctx, agents); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the cluster: %w", err), r.close())
	}
	return r, nil
}

func (r *rig) start(ctx context.Context, agents local.Config) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if r.marks, err = openMarks(); err != nil {
		return err
	}
	r.Cluster, err = devcluster.Start(ctx, devcluster.Config{
		Executable: r.config.Executable, Replicas: replicas, NoRestart: true, Args: r.wire,
		EtcdMembers: etcdMembers, EtcdURLs: r.config.etcdURLs, Local: agents, Mesos: r.config.mesos,
	})
	if err != nil {
		return err
	}
	watched := etcd.DefaultPrefix
	if r.tap == nil {
		watched = leaderKey
	}
	if r.history, err = followHistory(r.EtcdURLs, watched); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() { r.history.etcd.Close() })
	if err := r.history.awaitSuccessor(ctx, ""); err != nil { // the first term
		return err
	}
	if r.api, err = client.New(client.Config{Addrs: r.URLs(), Token: r.Token, Patience: patience}); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.api.Close)
	r.master, err = mesos.NewClient(mesos.Config{Masters: r.Mesos.URLs, Principal: r.Mesos.Principal, Secret: r.Mesos.Secret})
	if err == nil {
		r.cleanups = append(r.cleanups, r.master.Close)
	}
	return err
}

// standardAgents have few ports, because the tap counts each one.
func standardAgents() local.Config {
	config := local.Config{Masters: masters, PortsPerAgent: 50}
	for i := range agents {
		config.Hosts = append(config.Hosts, local.Agent{Host: fmt.Sprintf("agent-%d", i+1), Rack: fmt.Sprintf("r%d", i%racks+1), Resources: agentResources})
	}
	return config
}

// wire gives one replica its settings.
func (r *rig) wire(c *devcluster.Cluster, replica int, args []string) ([]string, error) {
	args = append(args, "--roles="+role, "--unheard-limit="+unheardLimit, "--drill-poison=true")
	for _, setting := range r.config.Settings {
		args = append(args, "--"+strings.TrimLeft(setting, "-"))
	}
	if r.tap == nil {
		return args, nil
	}
	id := fmt.Sprintf("replica-%d", replica+1)
	etcdURLs, etcdErr := r.linkEtcd(id, c.EtcdURLs)
	mesosURLs, mesosErr := r.linkMesos(id, c.Mesos.URLs)
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--etcd=") || strings.HasPrefix(arg, "--mesos=") })
	return append(args, "--etcd="+strings.Join(etcdURLs, ","), "--mesos="+strings.Join(mesosURLs, ",")), errors.Join(etcdErr, mesosErr)
}

func (r *rig) openLink(target string) (*link.Link, error) {
	l, err := link.Open(target)
	if err == nil {
		r.cleanups = append(r.cleanups, func() { l.Close() })
	}
	return l, err
}

func (r *rig) linkEtcd(replica string, members []string) (urls []string, err error) {
	for _, member := range members {
		l, err := r.openLink(member)
		if err != nil {
			return nil, err
		}
		r.etcdLinks[replica], urls = append(r.etcdLinks[replica], l), append(urls, l.URL())
	}
	return urls, nil
}

func (r *rig) linkMesos(replica string, masters []string) (urls []string, err error) {
	for _, master := range masters {
		target, err := url.Parse(master)
		if err != nil {
			return nil, err
		}
		address, stop, err := r.tap.serve(replica, target)
		if err != nil {
			return nil, err
		}
		r.cleanups = append(r.cleanups, stop)
		l, err := r.openLink("http://" + address)
		if err != nil {
			return nil, err
		}
		r.mesosLinks[replica], urls = append(r.mesosLinks[replica], l), append(urls, l.URL())
	}
	return urls, nil
}

func (r *rig) close() (err error) {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if r.Cluster != nil {
		err = r.Close()
	}
	if r.marks != nil {
		err = errors.Join(err, r.marks.close())
	}
	return err
}

// calm waits until the cluster is whole, and returns its leader, which may still be reconciling.
func (r *rig) calm(ctx context.Context) (leader *devcluster.Replica, err error) {
	err = await(ctx, "the cluster is whole", func(ctx context.Context) error {
		status, err := r.api.Status(ctx)
		if err != nil {
			return err
		}
		for _, replica := range r.Replicas {
			ready := func(s v1.Replica) bool {
				return s.PID == replica.PID() && s.CaughtUp && s.Leader == (s.ID == status.Leader)
			}
			if !slices.ContainsFunc(status.Replicas, ready) {
				return fmt.Errorf("%s has not caught up", replica.ID)
			}
			if replica.ID == status.Leader {
				leader = replica
			}
		}
		if status.Leader == "" || !status.Mesos.Connected || status.Etcd.Healthy < etcdMembers {
			return fmt.Errorf("leader %q, Mesos %+v, etcd %+v, problems %q", status.Leader, status.Mesos, status.Etcd, status.Problems)
		}
		return nil
	})
	return leader, err
}

// logs returns the end of each replica's log.
func (r *rig) logs() map[string]string {
	const lastLines = 40
	logs := map[string]string{}
	for _, replica := range r.Replicas {
		text, _ := os.ReadFile(replica.LogPath) // a log that cannot be read is shown as empty
		lines := slices.Collect(strings.Lines(string(text)))
		logs[replica.ID] = strings.Join(lines[max(0, len(lines)-lastLines):], "")
	}
	return logs
}
