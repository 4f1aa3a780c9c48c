package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

func TestContainersDoWhatTheirJobsSay(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		s := startSite(t, 1, mesostest.Options{UnreachableAfter: time.Hour})
		all, unshared := containerizers(nil), containerizers(nil)
		delete(unshared, "shared")
		noImage := map[string]fields{"host": {"image": nil}, "host-shared": {"image": nil, "executor": fields{"slots": 2}}}

		s.each("files", all, (*site).getsFilesAndSecrets)
		s.each("grace", all, (*site).getsItsGrace)
		s.each("grace", noImage, (*site).getsItsGrace)
		s.each("pipeline", all, (*site).keepsItsGraceInAPipeline)
		s.each("pipeline", noImage, (*site).keepsItsGraceInAPipeline)
		s.each("memory", all, (*site).growsAfterRunningOutOfMemory)
		s.each("program", containerizers(fields{"entrypoint": "none"}), func(s *site, job string, variant fields) {
			s.expect("args name the program", mentions(s.output(job, variant, fields{"args": []string{"expr", "6", "*", "7"}}), "42\n"))
		})
		s.each("default", all, func(s *site, job string, variant fields) {
			s.expect("the image runs its CMD", mentions(s.output(job, variant), "the image's own command\n"))
		})
		s.each("user", all, func(s *site, job string, variant fields) {
			user := "daemon"
			if strings.HasSuffix(job, "docker") {
				user = "1:1" // the image lists no users
			}
			output := s.output(job, variant, fields{"user": user, "command": `ls "$MESOS_SANDBOX/stdout" && echo "I am $(id -u)"`})
			s.expect("it runs as its user, and reads its sandbox", mentions(output, "I am 1\n"))
		})
		named := map[string]string{"backend-docker": mesostest.DockerNetwork, "backend-mesos": mesostest.CNINetwork}
		s.each("bridge", unshared, func(s *site, job string, variant fields) { s.isReachedOn("bridge", job, variant) })
		s.each("backend", unshared, func(s *site, job string, variant fields) { s.isReachedOn(named[job], job, variant) })
		for name, check := range map[string]fields{"http": {"http": "/"}, "tcp": {"tcp": true}, "command": {"command": "wget -qO- http://127.0.0.1:$PORT/"}} {
			s.each(name, containerizers(fields{"entrypoint": "image"}), func(s *site, job string, variant fields) { s.passes(check, job, variant) })
		}
		s.each("unhealthy", all, (*site).saysWhatItsCheckAsked)

		causes := map[string]string{
			"lacks-user": `the agent has no user "absent"`, "lacks-login": "401 Unauthorized",
			"lacks-docker-network": "Docker could not start it", "lacks-cni-network": "no network of that name",
		}
		s.each("lacks", map[string]fields{
			"user":           {"user": "absent"},
			"login":          {"image": s.server + ":other", "docker": fields{"containerizer": "mesos"}},
			"docker-network": {"network": "absent"},
			"cni-network":    {"network": "absent", "image": nil, "command": "true"},
		}, func(s *site, job string, variant fields) {
			s.expect("the failure names its cause", mentions(s.failure(job, variant), causes[job]))
		})
	})
}

func (s *site) getsFilesAndSecrets(job string, variant fields) {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "#!/bin/sh\necho fetched\n") }))
	defer files.Close()
	password := rand.Text()
	s.secret(job, password)
	output := s.output(job, variant, fields{
		"fetch": []fields{{"uri": files.URL + "/run", "executable": true}}, "secrets": fields{"PASSWORD": job},
		"volumes": []fields{{"host": s.work, "container": "/work"}, {"host": s.work, "container": "/fixed", "read_only": true}},
		"command": `set -e; echo "in $PWD as $(id -u)"; "$MESOS_SANDBOX/run"; touch "$MESOS_SANDBOX/new"; echo "$PASSWORD" >/work/$BERTH_JOB
touch /fixed/$BERTH_JOB || echo read-only; echo a complaint >&2`,
	})
	s.expect("it ran in the image's WORKDIR, with its file and volumes", mentions(output, "in /app as 65534\nfetched\nread-only\n"))
	s.expect("the secret reached the volume", equal(s.lines(job), []string{password}))
	s.expect("its errors can be read", mentions(s.berth("logs", "--stderr", job), "a complaint\n"))
}

// getsItsGrace stops a server that is not the command's first process, and needs 3 s after SIGTERM.
func (s *site) getsItsGrace(job string, variant fields) {
	const server = `sh -c 'trap "echo TERM; n=30" TERM; n=-1; echo ready; while [ $n != 0 ]; do sleep 0.1; n=$((n-1)); done; echo stopped'; echo never`
	s.stopsInItsOwnTime(job, variant, server)
}

// keepsItsGraceInAPipeline stops a server that goes on writing to a reader which SIGTERM has ended.
func (s *site) keepsItsGraceInAPipeline(job string, variant fields) {
	const server = `exec 3>&1; sh -c 'trap "echo TERM >&3; n=30" TERM; n=-1; echo ready
while [ $n != 0 ]; do echo . || exit; sleep 0.1; n=$((n-1)); done; echo stopped >&3' | cat`
	s.stopsInItsOwnTime(job, variant, server)
}

func (s *site) stopsInItsOwnTime(job string, variant fields, server string) {
	s.submit(s.contained("service", job, variant, fields{"command": server, "kill_grace": "10m"}))
	s.awaitOutput(job, "ready\n")
	s.berth("job", "stop", job)
	s.await("the task has ended", func() error { return equal(s.masterStates(job), map[string]int{"TASK_KILLED": 1}) })
	_, output, _ := strings.Cut(s.berth("logs", job), "ready\n")
	s.expect("it had one SIGTERM, and time to stop", equal(regexp.MustCompile(`(?m)^(TERM|stopped|never)$`).FindAllString(output, -1), []string{"TERM", "stopped"}))
}

func (s *site) growsAfterRunningOutOfMemory(job string, variant fields) {
	output := s.output(job, variant, fields{
		"command":   `dd if=/dev/zero of=/dev/null bs=200M count=1 && echo "attempt $BERTH_ATTEMPT"`,
		"resources": fields{"cpus": 0.1, "mem": 80, "max_mem": 640},
	})
	s.expect("it was killed with 80 and 160 MiB", mentions(output, "attempt 3\n"))
}

// serving is a service of the workload's server.
func (s *site) serving(name string, env fields, more ...fields) fields {
	return s.contained("service", name, fields{
		"image": s.server, "ports": 1, "env": merged(fields{"WORK": "/work", "VERSION": name}, env),
		"volumes": []fields{{"host": s.work, "container": "/work"}},
	}, merged(more...))
}

func (s *site) isReachedOn(network, job string, variant fields) {
	s.submit(s.serving(job, fields{"LISTEN": ":8053", "UDP": "1"}, variant, fields{
		"network": network, "ports": []fields{{"container": 8053, "protocol": "udp,tcp"}}, "health": fields{"http": "/", "interval": "500ms"},
	}))
	endpoint := s.endpoint(job)
	address := net.JoinHostPort(endpoint.Address(), fmt.Sprint(endpoint.Ports[0]))
	response, err := http.Get("http://" + address)
	s.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.check(err)
	s.expect("it answers over TCP", equal(string(answer), job))

	conn, err := net.Dial("udp", address)
	s.check(err)
	defer conn.Close()
	s.check(conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write([]byte("ping"))
	s.check(err)
	n, err := conn.Read(answer)
	s.check(err)
	s.expect("it answers over UDP", equal(string(answer[:n]), "ping"))

	subnet := map[string]string{"bridge-docker": "10.201.", "backend-docker": "10.202.", "bridge-mesos": "10.203.", "backend-mesos": "10.204."}[job]
	s.expect("its address is of that network", mentions(fmt.Sprint(s.masterTasks(job)[0].GetStatuses()), `"`+subnet))
	s.berth("job", "delete", job)
}

func (s *site) passes(check fields, job string, variant fields) {
	s.submit(s.serving(job, nil, variant, fields{"args": []string{"serve"}, "health": merged(check, fields{"interval": "500ms", "timeout": "1m"})}))
	s.endpoint(job)
	s.berth("job", "delete", job)
}

func (s *site) saysWhatItsCheckAsked(job string, variant fields) {
	s.submit(s.contained("service", job, variant, fields{
		"command": "httpd -f -p $HOST:$PORT", "env": fields{"HOST": "127.0.0.2"}, "ports": 1,
		"health": fields{"http": "/ready", "interval": "500ms", "grace": "0s"},
	}))
	reason := regexp.MustCompile(`http://127\.0\.0\.1:\d+/ready .*could not connect to 127\.0\.0\.1 port \d+`)
	s.await("the reason names the address and the answer", func() error {
		tasks := fmt.Sprint(s.tasks(job))
		if !reason.MatchString(tasks) {
			return fmt.Errorf("the tasks are %s", tasks)
		}
		return nil
	})
	s.berth("job", "delete", job)
}

func TestAContainerReadsItsSandboxWhereNobodyHasAnotherNumber(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		mesostest.ReplaceFile(t, "/etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:99:99::/:/bin/false\n")
		s := startSite(t, 1, mesostest.Options{UnreachableAfter: time.Hour})
		file := filepath.Join(s.work, "greeting")
		s.check(os.WriteFile(file, []byte("hello\n"), 0o644))
		output := s.output("reader", fields{"fetch": []string{file}, "command": `cd "$MESOS_SANDBOX" && stat -c %u . && cat greeting`})
		s.expect("it read a file of user 99", mentions(output, "99\nhello\n"))
	})
}

func TestTLSAndTheDefaultExecutorWorkWhereEveryAPIDemandsCredentials(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		s := startSite(t, 1, mesostest.Options{Masters: 3, TLS: true, UnreachableAfter: time.Hour, ZooKeeperSession: 20 * time.Second})
		s.expect("the master is reached by TLS", mentions(s.status().Mesos.Master, "https://"))
		for name, variant := range containerizers(nil) {
			s.expect("a task runs, and its output can be read", mentions(s.output(name, variant), "the image's own command\n"))
		}
		// The executor asks its agent to start this check, as it does to start and to kill the task.
		s.submit(s.serving("checked", nil, containerizers(nil)["shared"], fields{"health": fields{"command": "true", "interval": "500ms", "timeout": "1m"}}))
		s.endpoint("checked")
		s.berth("job", "stop", "checked")
		s.await("it has ended", func() error { return equal(s.job("checked").Counts, v1.Counts{Killed: 1}) })
	})
}
