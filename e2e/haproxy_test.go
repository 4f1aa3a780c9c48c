package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

// balancerAddress is free, since the test has a network of its own.
const balancerAddress = "127.0.0.1:8080"

func TestAnImageBehindHAProxyServesThroughADeployADecommissionAndTheLossOfBothLeaders(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		mesostest.SkipWithout(t, "haproxy", "bash", "curl", "jq", "sha256sum")
		s := startSite(t, 3, mesostest.Options{
			Masters: 3, ZooKeeperDigest: "mesos:not-a-real-password", ZooKeeperSession: 20 * time.Second, UnreachableAfter: 75 * time.Second,
			AgentFlags: []string{"--docker_config=" + mesostest.RegistryLogin()},
		})
		s.real.Docker("image", "rm", s.server) // so the agents have to log in and pull it
		web := func(version string) fields {
			return s.serving("web", fields{"VERSION": version, "LISTEN": ":80"}, fields{
				"instances": 3, "ports": []fields{{"container": 80}}, "placement": fields{"rack_sensitive": true}, "budget": fields{"max_surge": 3},
				"health": fields{"http": "/", "interval": "1s", "timeout": "1m"}, "deploy": fields{"min_healthy": "1s"},
			})
		}
		s.submit(web("v1"), "--wait")
		s.startHAProxy()
		s.await("HAProxy has the service", func() error { return equal(askBalancer(http.DefaultClient), "v1") })
		stop := s.loadBalancer()

		s.submit(web("v2"), "--wait")
		s.expect("the rack is reported empty", mentions(s.berth("rack", "decommission", "r1", "--wait"), "r1 is decommissioned and empty"))
		s.submit(web("v3"))
		s.await("the deploy has begun", func() error { return atLeast(len(s.containers("VERSION=v3")), 1) })
		s.killLeader()
		s.real.Leader().Kill()
		s.await("the deploy is over", func() error {
			job := s.job("web")
			return equal([]any{job.Deploy.State, job.Counts}, []any{v1.Deployed, v1.Counts{Running: 3, Healthy: 3, Killed: 3 + 1 + 3}})
		})

		answers := stop()
		t.Logf("answers: %v", answers)
		s.expect("no request failed", equal(slices.Sorted(maps.Keys(answers)), []string{"v1", "v2", "v3"}))
		s.expect("Berth follows the new master", equal(s.status().Mesos.Master, s.real.Leader().URL()))
		s.expect("three containers are left", equal(len(s.containers("VERSION=")), 3))
		s.expect("they have the last version", equal(len(s.containers("VERSION=v3")), 3))
		s.expect("none is in the rack", equal(len(s.containers("BERTH_RACK=r1")), 0))
		s.expect("no server was restarted", equal(strings.Count(strings.Join(s.lines("capacity"), ""), "+1"), 3+3+1+3))
	})
}

// containers lists, by Docker's own word, the running ones that have a variable which starts like this.
func (s *site) containers(variable string) []string {
	ids := strings.Fields(s.real.Docker("ps", "--quiet"))
	if len(ids) == 0 {
		return nil
	}
	all := strings.Split(s.real.Docker(append([]string{"inspect", "--format={{json .Config.Env}}"}, ids...)...), "\n")
	return slices.DeleteFunc(all, func(env string) bool { return !strings.Contains(env, `"`+variable) })
}

// startHAProxy runs the files of deploy/haproxy, as docs/load-balancing.md installs them.
func (s *site) startHAProxy() {
	const files = "../deploy/haproxy/"
	dir, err := os.MkdirTemp(root, "haproxy-")
	s.check(err)
	adapt := strings.NewReplacer("bind :80", "bind "+balancerAddress, "/etc/haproxy/conf.d", dir, "user haproxy", "", "group haproxy", "")
	for _, name := range []string{"00-front.cfg", "hosts.map"} {
		text, err := os.ReadFile(files + name)
		s.check(err)
		s.check(os.WriteFile(filepath.Join(dir, name), []byte(adapt.Replace(string(text))), 0o644))
	}
	haproxy := s.daemon(exec.Command("haproxy", "-W", "-db", "-f", dir))
	s.await("HAProxy listens", func() error { return mentions(askBalancer(http.DefaultClient), "503") })
	feeder := exec.Command(files+"berth-haproxy", "sh", "-c", fmt.Sprint("kill -USR2 ", haproxy))
	feeder.Env = append(os.Environ(), "BERTH_ADDR="+strings.Join(s.URLs(), ","), "BERTH_TOKEN="+s.Token,
		"HAPROXY_DIR="+dir, "HAPROXY_SOCKET="+filepath.Join(dir, "berth.sock"), "TMPDIR="+dir)
	s.daemon(feeder)
}

// daemon runs a program, and whatever that starts, until the test ends. It returns its process ID.
func (s *site) daemon(cmd *exec.Cmd) int {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.check(cmd.Start())
	s.t.Cleanup(func() {
		s.check(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // it reports the signal
	})
	return cmd.Process.Pid
}

// askBalancer returns the answer, or what went wrong. It posts, since Go would send a GET again after a dropped connection.
func askBalancer(client *http.Client) string {
	request, err := http.NewRequest(http.MethodPost, "http://"+balancerAddress, strings.NewReader("order"))
	if err != nil {
		return err.Error()
	}
	request.Host = "www.example.com"
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.Status, ", ", err)
	}
	return string(body)
}

// loadBalancer sends requests, on kept and on new connections, until stop is called for the count of each answer.
func (s *site) loadBalancer() (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	var mu sync.Mutex
	answers := map[string]int{}
	for i := range 6 {
		client := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		clients.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
				answer := askBalancer(client)
				mu.Lock()
				answers[answer]++
				mu.Unlock()
			}
		})
	}
	return func() map[string]int {
		cancel()
		clients.Wait()
		return answers
	}
}
