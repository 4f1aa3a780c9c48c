package etcdtest

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth-scheduler/berth/internal/base/etcdmember"
)

// Save takes a snapshot with etcd's own code, and returns its file.
func (c *Cluster) Save() string {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "snapshot")
	if err := etcdmember.SaveSnapshot(c.t.Context(), c.Endpoints()[c.Leader()], file); err != nil {
		c.t.Fatal(err)
	}
	return file
}

// Restore restores every member from such a file, at its old address.
func (c *Cluster) Restore(file string) {
	c.t.Helper()
	c.restartAll(func(config *embed.Config) error { return etcdmember.RestoreSnapshot(config, file) })
}

// RestartAll stops every member, and starts them with their data.
func (c *Cluster) RestartAll() {
	c.t.Helper()
	c.restartAll(func(*embed.Config) error { return nil })
}

func (c *Cluster) restartAll(meanwhile func(*embed.Config) error) {
	c.t.Helper()
	for i := range c.servers {
		c.Stop(i)
	}
	for i, config := range c.configs {
		if err := meanwhile(config); err != nil {
			c.t.Fatal(err)
		}
		c.launch(i)
	}
	for i := range c.servers {
		c.awaitReady(i)
	}
}

// Replace removes a member from a cluster of three or more, and adds an empty one with its client address.
func (c *Cluster) Replace(member int) {
	c.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Endpoints()[(member+1)%len(c.configs)]}, Logger: zap.NewNop()})
	if err != nil {
		c.t.Fatal(err)
	}
	defer client.Close()
	id, config := uint64(c.servers[member].Server.MemberID()), c.configs[member]
	c.Stop(member)
	c.reconfigure("the member is removed", "member not found", func(ctx context.Context) error {
		_, err := client.MemberRemove(ctx, id)
		return err
	})
	peer := []url.URL{{Scheme: "http", Host: FreeAddress(c.t)}}
	config.Dir, config.ListenPeerUrls, config.AdvertisePeerUrls = c.t.TempDir(), peer, peer
	c.reconfigure("a member is added", "already exists", func(ctx context.Context) error {
		_, err := client.MemberAdd(ctx, []string{peer[0].String()})
		return err
	})
	var peers []string
	for _, config := range c.configs {
		peers = append(peers, fmt.Sprint(config.Name, "=", config.AdvertisePeerUrls[0].String()))
	}
	config.InitialCluster, config.ClusterState = strings.Join(peers, ","), embed.ClusterStateFlagExisting
	c.Restart(member)
}

// reconfigure repeats a change of the members until it succeeds, or fails with the words that show an earlier try did.
// Each try has a limit, because etcd never answers one that it passed on to a leader that has just stopped.
func (c *Cluster) reconfigure(what, done string, change func(context.Context) error) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
		defer cancel()
		err := change(ctx)
		return err == nil || strings.Contains(err.Error(), done)
	})
}
