package etcdmember

import (
	"context"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// SaveSnapshot does what `etcdctl snapshot save` does.
func SaveSnapshot(ctx context.Context, endpoint, file string) error {
	_, err := snapshot.NewV3(zap.NewNop()).Save(ctx, clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()}, file)
	return err
}

// RestoreSnapshot replaces a stopped member's data as `etcdutl snapshot restore` does. The member keeps its name
// and addresses, and so its ID and the cluster's.
func RestoreSnapshot(config *embed.Config, file string) error {
	if err := os.RemoveAll(config.Dir); err != nil {
		return err
	}
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: file, Name: config.Name, OutputDataDir: config.Dir, PeerURLs: types.URLs(config.AdvertisePeerUrls).StringSlice(),
		InitialCluster: config.InitialCluster, InitialClusterToken: config.InitialClusterToken,
	})
}
