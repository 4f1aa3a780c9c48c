package etcdmember_test

import (
	"context"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

func TestAMemberThatIsKilledUnderCallsDoesNotPanicAndKeepsItsData(t *testing.T) {
	cluster := etcdtest.Start(t, 1)
	client, err := clientv3.New(clientv3.Config{Endpoints: cluster.Endpoints(), Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Put(t.Context(), "key", "kept"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancel()
	maintenance := etcdserverpb.NewMaintenanceClient(client.ActiveConnection())
	for range 8 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _ = maintenance.Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
			}
		})
	}

	for range 3 {
		cluster.Stop(0)
		cluster.Restart(0)
		etcdtest.Eventually(t, "the key is read", func() bool {
			response, err := client.Get(ctx, "key")
			return err == nil && len(response.Kvs) == 1
		})
	}
}
