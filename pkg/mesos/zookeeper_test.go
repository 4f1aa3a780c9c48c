package mesos_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// zkPassword has what a URL parser or a list of flags would trip over.
const zkPassword = `hunter2, "%41:@#?`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listMasters writes nodes as masters do, but lets only the digest's user read them.
func listMasters(t *testing.T, server, path string, urls ...string) {
	session, _, err := zk.Connect([]string{server}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(t, err)
	defer session.Close()
	must(t, session.AddAuth("digest", []byte("mesos:"+zkPassword)))
	create := func(path, data string, flags int32) {
		if _, err := session.Create(path, []byte(data), flags, zk.AuthACL(zk.PermAll)); !errors.Is(err, zk.ErrNodeExists) {
			must(t, err)
		}
	}
	create(path, "", 0)
	create(path+"/log_replicas", "", 0)
	for _, url := range urls {
		address := netip.MustParseAddrPort(strings.TrimPrefix(url, "http://"))
		info := `{"address":{"hostname":"master.invalid","ip":"%s","port":%d},"hostname":"master.invalid","id":"m","ip":16777343,"port":%[2]d}`
		create(path+"/json.info_", fmt.Sprintf(info, address.Addr(), address.Port()), zk.FlagSequence)
	}
}

func TestMastersAreFoundInZooKeeper(t *testing.T) {
	t.Parallel()
	zooKeeper := mesostest.StartZooKeeper(t)
	cluster, config := threeMasters(t)
	masters := config.Masters
	listMasters(t, zooKeeper.Address(), "/mesos", masters[0], masters[1])
	listMasters(t, zooKeeper.Address(), "/empty")
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // it takes connections, and says nothing
	must(t, err)
	defer frozen.Close()
	at := func(url string, args ...any) mesos.Config {
		return mesos.Config{Masters: []string{fmt.Sprintf(url, args...)}, Principal: config.Principal, Secret: config.Secret}
	}

	for url, want := range map[string]string{
		"zk://%[2]s/mesos":               "the user and password are missing or wrong",
		"zk://mesos:hunter2@%[2]s/mesos": "the user and password are missing or wrong",
		"zk://mesos:%s@%s/other":         "there is no such path",
		"zk://mesos:%s@%s/empty":         "no master is listed",
	} {
		_, err := newClient(t, at(url, zkPassword, zooKeeper.Address())).Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", url, err, want)
		}
	}

	file := filepath.Join(t.TempDir(), "zk")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "zk://mesos:%s@%s,%s/mesos/\r\n", zkPassword, frozen.Addr(), zooKeeper.Address()), 0o600))
	f := drivertest.Start(t, at("file://%s", file))
	same(t, masters[0], f.Status().Master)

	// The next leader has joined since ZooKeeper was read.
	cluster.FreezeMaster(0)
	listMasters(t, zooKeeper.Address(), "/mesos", masters[2])
	cluster.Elect(2, 0)
	awaitMaster(t, f, masters[2])

	zooKeeper.Kill()
	cluster.KillMaster(2)
	cluster.Elect(1, 0)
	awaitMaster(t, f, masters[1])

	err = newClient(t, at("zk://mesos:%s@%s/mesos", zkPassword, zooKeeper.Address())).Probe(t.Context())
	same(t, "no leading Mesos master answered (zk://"+zooKeeper.Address()+"/mesos: cannot connect)", fmt.Sprint(err))
}
