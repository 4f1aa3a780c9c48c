package deploy

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-scheduler/berth/pkg/client"
)

// service is a part of what `docker-compose config` prints.
type service struct {
	Build       struct{ Target string }
	Entrypoint  []string
	Command     []string
	Environment map[string]string
	User        string
	WorkingDir  string         `json:"working_dir"`
	NetworkMode string         `json:"network_mode"`
	DependsOn   map[string]any `json:"depends_on"`
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
}

func composeConfig(t *testing.T, env ...string) *exec.Cmd {
	return command(t, env, "docker-compose", "--file=../docker-compose.yml", "--env-file=/dev/null", "config", "--format=json")
}

func composeServices(t *testing.T, env ...string) map[string]service {
	var file struct{ Services map[string]service }
	check(t, json.Unmarshal([]byte(succeeds(t, composeConfig(t, env...))), &file))
	return file.Services
}

func TestTheComposeFileIsValidAndClosed(t *testing.T) {
	t.Parallel()
	fails(t, composeConfig(t), "BERTH_TOKEN")
	services := composeServices(t, "BERTH_TOKEN="+rand.Text(), "COMPOSE_PROFILES=mesos")
	published := map[string]bool{}
	for name, s := range services {
		if s.User != "10001:10001" || !strings.Contains(read(t, "../Dockerfile"), " AS "+s.Build.Target+"\n") {
			t.Errorf("%s runs as %q, from the stage %q", name, s.User, s.Build.Target)
		}
		if name != "network" && len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s has no health check", name)
		}
		if s.Build.Target == "etcd" && (s.NetworkMode != "none" || s.Environment["ETCD_AUTO_COMPACTION_RETENTION"] == "") {
			t.Errorf("%s must compact, and have no network since it asks for no credentials", name)
		}
		for _, port := range s.Ports {
			published["http://"+port.HostIP+":"+port.Published] = true
		}
	}
	for name, s := range services {
		if url := s.Environment["BERTH_SERVER_ADVERTISE"]; url != "" && (!published[url] || !strings.HasPrefix(url, "http://127.0.0.1:")) {
			t.Errorf("%s is not published on loopback at %s", name, url)
		}
	}
	if len(published) != 6 {
		t.Errorf("only the six replicas should be published, not %v", published)
	}
	if tasks := fmt.Sprint(services["cluster"]); strings.Contains(tasks, "etcd") || strings.Contains(tasks, "BERTH_TOKEN") {
		t.Errorf("tasks could reach the store or the token: %s", tasks)
	}
}

func TestTheImageIsBuiltFromAllThatTheProgramImports(t *testing.T) {
	t.Parallel()
	admitted := strings.Fields(read(t, "../.dockerignore"))
	for _, path := range strings.Fields(succeeds(t, exec.Command("go", "list", "-deps", "../cmd/berth"))) {
		if inside, ours := strings.CutPrefix(path, "github.com/berth-scheduler/berth/"); ours {
			if top, _, _ := strings.Cut(inside, "/"); !slices.Contains(admitted, "!"+top) {
				t.Errorf(".dockerignore leaves out %s", inside)
			}
		}
	}
}

// stack runs services as processes. Directories stand in for volumes, and free loopback ports for the file's.
type stack struct {
	t         *testing.T
	dir       string
	services  map[string]service
	addresses []string // pairs of the file's and ours
	running   map[string]*daemon
}

func newStack(t *testing.T) *stack {
	s := &stack{t: t, dir: shortDir(t), running: map[string]*daemon{}}
	for _, port := range []string{"5050", "7070", "7071", "7072", "7080", "7081", "7082"} {
		free := freeAddress()
		s.addresses = append(s.addresses, "127.0.0.1:"+port, free, "0.0.0.0:"+port, free)
	}
	return s
}

// exec prepares a command as it would run in a service's container.
func (s *stack) exec(name string, words ...string) *exec.Cmd {
	described, pairs := s.services[name], append([]string{"$$", "$"}, s.addresses...)
	for _, volume := range described.Volumes {
		if volume.Type == "volume" {
			volume.Source = filepath.Join(s.dir, volume.Source)
			check(s.t, os.MkdirAll(volume.Source, 0o700))
		}
		pairs = append(pairs, volume.Target, volume.Source)
	}
	here := strings.NewReplacer(pairs...).Replace
	cmd := command(s.t, nil, words[0])
	for _, word := range words[1:] {
		cmd.Args = append(cmd.Args, here(word))
	}
	for variable, value := range described.Environment {
		cmd.Env = append(cmd.Env, variable+"="+here(value))
	}
	cmd.Dir = here(described.WorkingDir)
	return cmd
}

// up starts services together, after what they depend on, and waits for their own health checks.
func (s *stack) up(names ...string) {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "network" || s.running[name] != nil })
	for _, name := range names {
		described := s.services[name]
		s.up(slices.Collect(maps.Keys(described.DependsOn))...)
		if described.Entrypoint == nil {
			described.Entrypoint = []string{described.Build.Target} // each stage of the Dockerfile is named after its own
		}
		s.running[name] = start(s.t, s.exec(name, slices.Concat(described.Entrypoint, described.Command)...))
	}
	for _, name := range names {
		eventually(s.t, name+" is healthy", func() bool { return s.healthy(name) })
	}
}

func (s *stack) healthy(name string) bool {
	return s.exec(name, s.services[name].Healthcheck.Test[1:]...).Run() == nil
}

func (s *stack) runExample(replica string) {
	run := s.exec(replica, "berth", "run", "--wait", "-")
	run.Stdin = strings.NewReader(read(s.t, "../examples/web.yaml"))
	succeeds(s.t, run)
	if logs := succeeds(s.t, s.exec(replica, "berth", "logs", "squares")); !strings.Contains(logs, " squared is ") {
		s.t.Errorf("the batch job printed:\n%s", logs)
	}
}

func TestTheComposeServicesRunAJobAsProcesses(t *testing.T) {
	t.Parallel()
	program(t, "etcd")
	program(t, "etcdctl")
	token, s := rand.Text(), newStack(t)
	s.services = composeServices(t, "BERTH_TOKEN="+token)
	s.up("berth-1", "berth-2", "berth-3")
	s.runExample("berth-1")

	_ = s.running["etcd-1"].end(syscall.SIGKILL)
	_ = s.running["berth-1"].end(syscall.SIGKILL)
	if s.healthy("berth-1") {
		t.Error("a dead replica passes its health check")
	}
	delete(s.running, "etcd-1")
	delete(s.running, "berth-1")
	s.up("berth-1")
	url := strings.NewReplacer(s.addresses...).Replace("http://127.0.0.1:7070")
	api := must(client.New(client.Config{Addrs: []string{url}, Token: token}))(t)
	defer api.Close()
	awaitEndpoints(t, api, "web", 6)

	// The local cluster stands in for the operator's Mesos.
	s.services = composeServices(t, "BERTH_TOKEN="+token, "COMPOSE_PROFILES=mesos", "BERTH_FRAMEWORK_NAME=second",
		"BERTH_MESOS=http://127.0.0.1:5050", "BERTH_MESOS_PRINCIPAL=berth", "BERTH_MESOS_SECRET_FILE="+filepath.Join(s.dir, "cluster-secret", "secret"))
	s.up("mesos-1")
	if jobs := succeeds(t, s.exec("mesos-1", "berth", "job", "list")); strings.Contains(jobs, "squares") {
		t.Errorf("the profile shares the local cluster's jobs:\n%s", jobs)
	}
	s.runExample("mesos-1")
}
