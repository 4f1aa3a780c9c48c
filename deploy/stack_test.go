package deploy

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

var (
	replicaServices = []string{"berth-1", "berth-2", "berth-3"}
	etcdServices    = []string{"etcd-1", "etcd-2", "etcd-3"}
)

// stack is docker-compose.yml on an engine, under a project name and published ports of its own.
type stack struct {
	t                 *testing.T
	project, override string
	env               []string
	clients           map[string]*client.Client // each knows one replica, by its published port
	submitted         []string
}

func newStack(t *testing.T) *stack {
	token := rand.Text()
	s := &stack{t: t, project: uniqueName(), env: []string{"BERTH_TOKEN=" + token}, clients: map[string]*client.Client{}}
	// The engine would pass the name of a container that is down to this machine's DNS servers.
	const noDNS = "dns: 127.0.0.1"
	override := "services:\n"
	for _, name := range append(etcdServices, "cluster") {
		override += fmt.Sprintf("  %s: {%s}\n", name, noDNS)
	}
	for _, name := range append(replicaServices, "mesos-1") {
		address := etcdtest.FreeAddress(t)
		override += fmt.Sprintf("  %s: {%s, ports: !override ['%s:7070']}\n", name, noDNS, address)
		s.clients[name] = must(client.New(client.Config{Addrs: []string{"http://" + address}, Token: token}))(t)
		t.Cleanup(s.clients[name].Close)
	}
	s.override = write(t, filepath.Join(t.TempDir(), "override.yml"), override)
	composeProgram(t)
	built := slices.Concat(replicaServices, etcdServices, []string{"etcd-keys", "cluster", "mesos-1"})
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.compose("--profile=mesos", "logs", "--tail=15").CombinedOutput()
			t.Logf("the containers' output ends:\n%s", logs)
		}
		s.do("--profile=mesos", "down", "--volumes", "--timeout=0")
		for _, name := range built {
			removeImage(t, s.project+"-"+name)
		}
	})
	// One at a time, so that all but the first of each stage come from the builder's cache.
	s.do(slices.Concat([]string{"--parallel=1", "build"}, standIns, built)...)
	return s
}

func (s *stack) compose(args ...string) *exec.Cmd {
	return compose(s.t, s.env, append([]string{"--project-name=" + s.project, "--file=" + s.override}, args...)...)
}

func (s *stack) do(args ...string) string {
	s.t.Helper()
	return succeeds(s.t, s.compose(args...))
}

// up waits for etcd, the local cluster and the replicas, each of which may take its time.
func (s *stack) up(services ...string) {
	s.t.Helper()
	s.do(append([]string{"up", "--no-build", "--wait", fmt.Sprint("--wait-timeout=", 3*patience.Seconds())}, services...)...)
}

// cutOff takes a running container off all its networks, and returns a function that puts it back.
func (s *stack) cutOff(service string) (reconnect func()) {
	container := s.project + "-" + service + "-1"
	networks := strings.Fields(succeeds(s.t, docker(s.t, "inspect", "--format={{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}", container)))
	for _, network := range networks {
		succeeds(s.t, docker(s.t, "network", "disconnect", network, container))
	}
	return func() {
		for _, network := range networks {
			succeeds(s.t, docker(s.t, "network", "connect", "--alias="+service, network, container))
		}
	}
}

// settle waits until each replica sees all three caught up, etcd whole and Mesos connected. It returns the leader and a standby.
func (s *stack) settle() (leader, standby string) {
	s.t.Helper()
	for _, name := range replicaServices {
		eventually(s.t, name+" sees a whole cluster", func() bool {
			status, err := s.clients[name].Status(s.t.Context())
			leader = status.Leader
			caughtUp := slices.DeleteFunc(status.Replicas, func(r v1.Replica) bool { return !r.CaughtUp })
			return err == nil && leader != "" && len(caughtUp) == 3 && status.Etcd.Healthy == 3 && status.Mesos.Connected
		})
	}
	return leader, replicaServices[(slices.Index(replicaServices, leader)+1)%3]
}

func (s *stack) etcdLeader() (leader string) {
	eventually(s.t, "etcd has a leader", func() bool {
		return slices.ContainsFunc(etcdServices, func(member string) bool {
			leader = member
			status, _ := s.compose("exec", "-T", member, "etcdctl", "endpoint", "status").Output()
			return strings.Contains(string(status), ", true, ") // only "is leader" can be true
		})
	})
	return leader
}

// runExample types what the manual shows.
func (s *stack) runExample(replica string) {
	run := s.compose("exec", "-T", replica, "berth", "run", "--wait", "-")
	run.Stdin = strings.NewReader(read(s.t, "../examples/web.yaml"))
	succeeds(s.t, run)
	if logs := s.do("exec", "-T", replica, "berth", "logs", "squares"); !strings.Contains(logs, " squared is ") {
		s.t.Errorf("the batch job printed:\n%s", logs)
	}
}

// submit adds a batch job that notes each of its starts in a file, and then runs until the gate opens.
func (s *stack) submit(replica, name string) {
	s.t.Helper()
	spec := must(job.Parse(fmt.Appendf(nil, `{name: %s, kind: batch, resources: {cpus: 0.1, mem: 32},
  command: "echo %[1]s >>/data/started; until test -f /data/gate; do sleep 1; done"}`, name)))(s.t)[0]
	eventually(s.t, replica+" takes the job "+name, func() bool {
		_, err := s.clients[replica].PutJob(s.t.Context(), spec, client.PutOptions{})
		if err != nil {
			s.t.Logf("submitting %s: %v", name, err)
		}
		return err == nil
	})
	s.submitted = append(s.submitted, name)
}

func (s *stack) awaitStarts() {
	s.t.Helper()
	var started []string
	eventually(s.t, "each job has started", func() bool {
		noted, _ := s.compose("exec", "-T", "cluster", "cat", "/data/started").Output()
		started = strings.Fields(string(noted))
		return len(started) >= len(s.submitted)
	})
	if !slices.Equal(slices.Sorted(slices.Values(started)), slices.Sorted(slices.Values(s.submitted))) {
		s.t.Fatalf("%q were submitted, and %q started", s.submitted, started)
	}
}

func composeLosesNothing(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.up()
	s.checkClosed()
	s.runExample("berth-1")
	leader, standby := s.settle()
	web := taskIDs(t, s.clients[standby], "web")

	member := s.etcdLeader()
	s.submit(leader, "before-the-kill")
	s.do("kill", leader, member)
	s.submit(standby, "after-the-kill")
	s.awaitStarts()
	s.do("start", member, leader)

	leader, standby = s.settle()
	member = s.etcdLeader()
	s.submit(leader, "before-the-cut")
	reconnectReplica, reconnectMember := s.cutOff(leader), s.cutOff(member)
	s.submit(standby, "after-the-cut")
	s.awaitStarts()
	// In the other order they may swap addresses, as containers do.
	reconnectMember()
	reconnectReplica()
	s.settle()
	s.submit(leader, "after-the-return")

	s.do("exec", "-T", "cluster", "touch", "/data/gate")
	s.awaitSuccess()
	if now := taskIDs(t, s.clients[leader], "web"); len(web) != 6 || !slices.Equal(now, web) {
		t.Errorf("the service's tasks were %q, and are %q", web, now)
	}

	// The volumes hold everything, so new containers carry on.
	s.do("down")
	s.up()
	s.awaitSuccess()
	awaitEndpoints(t, s.clients[leader], "web", 6)
	s.checkTheMesosProfile()
}

// awaitSuccess demands that every replica knows each job as succeeded, and that none started twice.
func (s *stack) awaitSuccess() {
	s.t.Helper()
	for _, replica := range replicaServices {
		for _, name := range s.submitted {
			eventually(s.t, replica+" says that "+name+" succeeded", func() bool {
				known, err := s.clients[replica].Job(s.t.Context(), name)
				return err == nil && known.State == v1.JobFinished
			})
		}
	}
	s.awaitStarts()
}

func (s *stack) checkClosed() {
	inEtcd := func(args ...string) *exec.Cmd { return s.compose(append([]string{"exec", "-T", "etcd-1"}, args...)...) }
	for _, port := range []string{"2379", "2380"} {
		// With TLS 1.2 the refusal is part of the handshake.
		connect := []string{"openssl", "s_client", "-tls1_2", "-connect", "etcd-2:" + port}
		fails(s.t, inEtcd(connect...), "alert")
		succeeds(s.t, inEtcd(append(connect, "-cert", "/run/etcd/etcd-1.pem", "-key", "/run/etcd/etcd-1-key.pem")...))
	}
	fails(s.t, s.compose("exec", "-T", "--env=BERTH_ADDR=http://berth-1:7070", "--env=BERTH_TOKEN=guess", "cluster", "berth", "job", "list"), "token")
}

// The local cluster stands in for the operator's Mesos.
func (s *stack) checkTheMesosProfile() {
	secret := write(s.t, filepath.Join(s.t.TempDir(), "secret"), s.do("exec", "-T", "cluster", "cat", "/run/mesos/secret"))
	check(s.t, os.Chmod(secret, 0o644))
	s.env = append(s.env, "BERTH_MESOS=http://cluster:5050", "BERTH_MESOS_PRINCIPAL=berth", "BERTH_MESOS_SECRET_FILE="+secret, "BERTH_FRAMEWORK_NAME=second")
	s.up("mesos-1")
	if jobs := s.do("exec", "-T", "mesos-1", "berth", "job", "list"); strings.Contains(jobs, "squares") {
		s.t.Errorf("the profile shares the local cluster's jobs:\n%s", jobs)
	}
	s.runExample("mesos-1")
}
