package store_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func startInstalledEtcd(t *testing.T) *etcd.Client {
	binary, err := exec.LookPath("etcd")
	if err != nil {
		t.Skip("no etcd is installed; on Debian, install etcd-server")
	}
	url, peer := "http://"+etcdtest.FreeAddress(t), "http://"+etcdtest.FreeAddress(t)
	server := exec.CommandContext(t.Context(), binary, "--data-dir", t.TempDir(), "--quota-backend-bytes", fmt.Sprint(smallQuota),
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer,
		"--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer, "--heartbeat-interval", "10", "--election-timeout", "100")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	client := etcdtest.Open(t, etcd.Config{Endpoints: []string{url}})
	awaitEtcd(t, client)
	return client
}

func TestTheStoreWorksOnTheInstalledEtcd(t *testing.T) {
	t.Parallel()
	client := startInstalledEtcd(t)
	var r replica
	stop := r.follow(t, client)
	r.reach(t, store.Position{})
	old := takeOver(t, client)
	want := r.reach(t, must(old.Commit(t.Context(), manyKeys(5000, 1)))(t))
	if stop(); len(want) != 5000 {
		t.Fatalf("%d keys were mirrored", len(want))
	}
	// Before 3.6, etcd does not report its quota.
	if space := must(store.NewJanitor(store.New(client), store.SpaceConfig{Quota: store.NoQuota}).Measure(t.Context()))(t); space.Quota < 0 || space.NearQuota() {
		t.Fatalf("with no quota configured: %+v", space)
	}
	takeOver(t, client)
	if _, err := old.Commit(t.Context(), nil); !errors.Is(err, store.ErrFenced) {
		t.Fatalf("a deposed writer got %v", err)
	}
	if err := restore(t, client, backup(t, client), true); err != nil {
		t.Fatal(err)
	}
	wantRestored(t, client, want)
	recoversFromOldRevisions(t, client)
}

func TestAUserWithRightsToThePrefixAloneCanUseTheStore(t *testing.T) {
	t.Parallel()
	client := etcdtest.Open(t, etcdtest.Start(t, 1).EnableAuth())
	var r replica
	r.follow(t, client)
	r.reach(t, store.Position{})
	r.reach(t, commit(t, takeOver(t, client), set("a", "1")))
	if _, err := client.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{etcd.Put("/other", nil)}}); !errors.Is(err, rpctypes.ErrPermissionDenied) {
		t.Fatalf("a write outside the prefix gave %v", err)
	}
}

func TestAnEtcdThatDemandsAClientCertificateServesOnlyThoseWithOne(t *testing.T) {
	t.Parallel()
	cert := must(transport.SelfCert(zap.NewNop(), t.TempDir(), []string{"127.0.0.1:0"}, 1, x509.ExtKeyUsageClientAuth))(t)
	cert.TrustedCAFile, cert.ClientCertAuth = cert.CertFile, true
	endpoints := etcdtest.Start(t, 1, func(config *embed.Config) {
		config.ListenClientUrls[0].Scheme, config.ClientTLSInfo = "https", cert
	}).Endpoints()
	trusted := must(cert.ClientConfig())(t)
	commit(t, takeOver(t, etcdtest.Open(t, etcd.Config{Endpoints: endpoints, TLS: trusted})), set("a", "1"))
	anonymous := etcdtest.Open(t, etcd.Config{Endpoints: endpoints, TLS: &tls.Config{RootCAs: trusted.RootCAs}})
	if _, err := store.New(anonymous).Latest(t.Context()); err == nil {
		t.Fatal("a client without a certificate was served")
	}
	if _, err := etcd.Open(etcd.Config{Endpoints: []string{strings.Replace(endpoints[0], "https", "http", 1)}, TLS: trusted}); err == nil {
		t.Fatal("TLS settings were accepted for a plain endpoint")
	}
}
