package mesostest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/internal/base/port"
)

const (
	patience     = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
	logTailLines = 40
	maxRevivals  = 3
)

// Without idle connections, the client leaves no goroutine for a leak check to find.
var client = &http.Client{
	Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Daemon is a master, an agent or a server that they need. It keeps its port and its files across restarts.
type Daemon struct {
	cluster *Cluster
	name    string
	port    int
	argv    []string
	// ready returns nil once a daemon that has been started is of use.
	ready  func() error
	frozen bool
	// revivals counts the times that it was started again after giving up on its registry.
	revivals int
	// current is nil while the daemon is meant to be down.
	current *family
	// families includes earlier runs, because an agent's executors outlive it.
	families []*family
}

func (c *Cluster) newDaemon(name, program string, port int, flags []string) *Daemon {
	d := c.addDaemon(name, port, append([]string{
		filepath.Join(c.prefix, "sbin", program),
		"--ip=" + c.ip,
		fmt.Sprintf("--port=%d", port),
		"--work_dir=" + filepath.Join(c.dir, name, "work"),
	}, flags...))
	d.ready = func() error { return d.query("GET_HEALTH", new(object)) }
	return d
}

func (c *Cluster) addDaemon(name string, port int, argv []string) *Daemon {
	d := &Daemon{cluster: c, name: name, port: port, argv: argv}
	c.daemons = append(c.daemons, d)
	return d
}

// URL returns the daemon's address, such as http://127.0.0.1:5051.
func (d *Daemon) URL() string {
	if d.cluster.options.TLS {
		return "https://" + d.Address()
	}
	return "http://" + d.Address()
}

// LogPath returns the file that holds the daemon's log until the cluster is closed.
func (d *Daemon) LogPath() string { return filepath.Join(d.cluster.dir, d.name+".log") }

// Start starts a daemon that is down, and returns once it has recovered its state and answers calls.
// Agents register a little later, and so does an election end; see Cluster.WaitForAgents and Cluster.Leader.
func (d *Daemon) Start() {
	d.cluster.t.Helper()
	d.launch()
	d.cluster.await(d.ready)
}

// Kill ends the daemon with SIGKILL and waits until it is gone. An agent's executors and tasks are not signalled.
func (d *Daemon) Kill() {
	d.cluster.t.Helper()
	if d.current == nil {
		return
	}
	d.cluster.check(d.current.killDaemon())
	d.current = nil
}

// Restart is Kill followed by Start.
func (d *Daemon) Restart() {
	d.cluster.t.Helper()
	d.Kill()
	d.Start()
}

// PowerOff ends the daemon together with all its executors and tasks, and waits until they are gone.
// Docker's containers belong to the engine, and run on.
func (d *Daemon) PowerOff() {
	for _, f := range d.families {
		if err := f.end(); err != nil {
			d.cluster.t.Errorf("mesostest: ending the processes of %s: %v", d.name, err)
		}
	}
	d.current, d.families = nil, nil
}

// Freeze suspends the daemon, which to its peers looks like a partition: connections stay open and fall silent.
// An agent's tasks run on.
func (d *Daemon) Freeze() {
	d.cluster.t.Helper()
	d.signal(syscall.SIGSTOP)
	d.frozen = true
}

// Thaw resumes a frozen daemon.
func (d *Daemon) Thaw() {
	d.cluster.t.Helper()
	d.signal(syscall.SIGCONT)
	d.frozen = false
}

// Address returns the daemon's IP address and port.
func (d *Daemon) Address() string { return fmt.Sprint(d.cluster.ip, ":", d.port) }

func (d *Daemon) launch() {
	d.cluster.t.Helper()
	if d.current != nil {
		d.cluster.t.Fatalf("mesostest: %s is already started", d.name)
	}
	log, err := os.OpenFile(d.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	d.cluster.check(err)
	defer log.Close()
	d.current, err = startFamily(d.argv, d.cluster.env, log)
	d.cluster.check(err)
	d.families, d.frozen = append(d.families, d.current), false
}

func (d *Daemon) signal(signal syscall.Signal) {
	d.cluster.t.Helper()
	if d.current == nil {
		d.cluster.t.Fatalf("mesostest: %s is down", d.name)
	}
	d.cluster.check(d.current.daemon.Signal(signal))
}

// query makes a call of the operator API that takes no arguments.
func (d *Daemon) query(callType string, reply any) error {
	body := d.cluster.marshal(object{"type": callType})
	request, err := http.NewRequest(http.MethodPost, d.URL()+"/api/v1", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := d.cluster.send(d.cluster.client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s with %s", d.name, callType, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// get asks for a page. With a nil reply, it demands only that it is there.
func (d *Daemon) get(path string, reply any) error {
	request, err := http.NewRequest(http.MethodGet, d.URL()+path, nil)
	if err != nil {
		return err
	}
	response, err := d.cluster.send(d.cluster.client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s with %s", d.name, path, response.Status)
	}
	if reply == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

func (d *Daemon) logTail() {
	log, err := os.ReadFile(d.LogPath())
	if err != nil {
		d.cluster.t.Logf("no log of %s: %v", d.name, err)
		return
	}
	lines := strings.Split(string(log), "\n")
	d.cluster.t.Logf("end of the log of %s:\n%s", d.name, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
}

// send makes a JSON request with the cluster's credentials.
func (c *Cluster) send(via *http.Client, request *http.Request) (*http.Response, error) {
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if c.options.Principal != "" {
		request.SetBasicAuth(c.options.Principal, c.options.Secret)
	}
	return via.Do(request)
}

// await polls until condition returns nil. It gives up at once if a daemon has exited by itself, unless that
// is a master that a supervisor would be expected to start again.
func (c *Cluster) await(condition func() error) {
	c.t.Helper()
	deadline := time.Now().Add(patience)
	for err := condition(); err != nil; err = condition() {
		for _, d := range c.daemons {
			if d.current == nil || !d.current.daemonExited() {
				continue
			}
			if d.revivals == maxRevivals || !d.gaveUpOnRegistry() {
				c.t.Fatalf("mesostest: %s has exited: %v", d.name, err)
			}
			c.t.Logf("mesostest: %s was elected but gave up on its registry, and is started again", d.name)
			d.revivals, d.current, deadline = d.revivals+1, nil, time.Now().Add(patience)
			d.launch()
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("mesostest: after %v: %v", patience, err)
		}
		time.Sleep(pollInterval)
	}
}

// Daemons' ports lie above those that Linux gives to outgoing connections, one of which could otherwise take the port
// of a daemon that is starting. A test binary goes through them in turn, from a place of its own.
const firstDaemonPort, daemonPorts = 61000, 4500

var (
	portOffset = rand.IntN(daemonPorts)
	portsTried atomic.Int32
)

// freePorts returns ports that nothing listens on.
func (c *Cluster) freePorts(n int) (ports []int) {
	for tries := 1; len(ports) < n; tries++ {
		number := firstDaemonPort + (portOffset+int(portsTried.Add(1)))%daemonPorts
		if err := port.Probe(netip.MustParseAddr(c.ip), number); err == nil {
			ports = append(ports, number)
		} else if tries >= daemonPorts {
			c.check(err)
		}
	}
	return ports
}
