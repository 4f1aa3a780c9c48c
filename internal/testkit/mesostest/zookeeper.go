package mesostest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// zooKeeperJar is where Debian's package zookeeper puts the server. Its manifest names the other jars.
const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// StartZooKeeper starts one ZooKeeper server without Mesos, until the test ends. It skips the test if Debian's
// package zookeeper is not installed.
func StartZooKeeper(t testing.TB) *Daemon {
	t.Helper()
	c := newCluster(t, Options{})
	c.startZooKeeper()
	return c.ZooKeeper
}

// ZooKeeperURL returns what the masters have for --zk, such as zk://127.0.0.1:2181/mesos.
func (c *Cluster) ZooKeeperURL() string {
	credentials := ""
	if c.options.ZooKeeperDigest != "" {
		credentials = c.options.ZooKeeperDigest + "@"
	}
	return "zk://" + credentials + c.ZooKeeper.Address() + "/mesos"
}

func (c *Cluster) startZooKeeper() {
	c.t.Helper()
	java, err := exec.LookPath("java")
	if err == nil {
		_, err = os.Stat(zooKeeperJar)
	}
	if err != nil {
		c.t.Skipf("needs Debian's package zookeeper: %v", err)
	}
	port, config := c.freePorts(1)[0], filepath.Join(c.dir, "zoo.cfg")
	c.check(os.WriteFile(config, []byte(strings.Join([]string{
		"dataDir=" + filepath.Join(c.dir, "zookeeper"),
		"clientPortAddress=" + c.ip,
		fmt.Sprint("clientPort=", port),
		"tickTime=500",
		"maxSessionTimeout=120000",
		"maxClientCnxns=0",
		"admin.enableServer=false",
		"forceSync=no",
		"preAllocSize=1024",
	}, "\n")), 0o600))
	c.ZooKeeper = c.addDaemon("zookeeper", port, []string{
		java, "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dzookeeper.jmx.log4j.disable=true",
		"-cp", zooKeeperJar, "org.apache.zookeeper.server.ZooKeeperServerMain", config,
	})
	c.ZooKeeper.ready = func() error { return zooKeeperServes(c.ZooKeeper.Address()) }
	c.ZooKeeper.Start()
}

func zooKeeperServes(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(2 * time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err == nil && !strings.Contains(string(answer), "Mode: ") {
		err = fmt.Errorf("ZooKeeper does not serve yet: %q", answer)
	}
	return err
}
