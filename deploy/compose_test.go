package deploy

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// service is a part of what `docker compose config` prints.
type service struct {
	Build       struct{ Target string }
	Environment map[string]string
	User        string
	Restart     string
	NetworkMode string `json:"network_mode"`
	Networks    map[string]any
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Source string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

// composeProgram returns the words that start Compose 2 or later, or skips the test.
func composeProgram(t *testing.T) []string {
	t.Helper()
	for _, words := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		version, err := exec.Command(words[0], append(words[1:], "version", "--short")...).Output()
		if err == nil && !strings.HasPrefix(string(version), "1.") {
			return words
		}
	}
	t.Skip("this test runs Docker Compose 2 or later, which is not installed")
	return nil
}

func compose(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	words := append(composeProgram(t), "--file=../docker-compose.yml", "--env-file=/dev/null")
	return command(t, dockerEnv(env...), words[0], append(words[1:], args...)...)
}

func TestTheComposeFileIsValidAndClosed(t *testing.T) {
	t.Parallel()
	fails(t, compose(t, nil, "config"), "BERTH_TOKEN")
	var file struct{ Services map[string]service }
	config := compose(t, []string{"BERTH_TOKEN=" + rand.Text()}, "--profile=mesos", "config", "--format=json")
	check(t, json.Unmarshal([]byte(succeeds(t, config)), &file))
	for name, s := range file.Services {
		if s.User != "10001:10001" || !strings.Contains(read(t, "../Dockerfile"), " AS "+s.Build.Target+"\n") {
			t.Errorf("%s runs as %q, from the stage %q", name, s.User, s.Build.Target)
		}
		if s.Restart != "no" && (len(s.Healthcheck.Test) == 0 || s.NetworkMode != "") {
			t.Errorf("%s needs a health check, and an address of its own", name)
		}
		if s.Environment["ETCD_NAME"] != "" && s.Environment["ETCD_AUTO_COMPACTION_RETENTION"] == "" {
			t.Errorf("%s does not compact", name)
		}
		if isReplica := s.Environment["BERTH_SERVER_ID"] != ""; isReplica != (len(s.Ports) > 0) {
			t.Errorf("the replicas, and only they, should be published: %s has %v", name, s.Ports)
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published on %q", name, port.HostIP)
			}
		}
	}
	tasks := fmt.Sprint(file.Services["cluster"])
	if strings.Contains(tasks, "etcd") || strings.Contains(tasks, "store") || strings.Contains(tasks, "BERTH_TOKEN") {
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
