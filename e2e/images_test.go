package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

// site is a world on real Mesos whose agents run images. It needs mesostest.Isolate.
type site struct {
	*world
	real *mesostest.Cluster
	// plain has a WORKDIR and a CMD but no entry point. server has the workload for its entry point.
	plain, server string
}

func startSite(t *testing.T, replicas int, options mesostest.Options, serverFlags ...string) *site {
	patience = 6 * time.Minute // containers are slow to start on a busy machine, and the test has this process to itself
	options.Containers, options.Agents, options.Resources = true, agents, agentResources
	options.Principal, options.Secret, options.FirstPort = "berth", rand.Text(), 20000
	s := &site{real: mesostest.Start(t, options)}
	files := imageFiles(t)
	s.plain = s.real.PushImage("plain", files, "ENV PATH=/bin", "WORKDIR /app", `CMD ["echo", "the image's own command"]`, "STOPSIGNAL SIGQUIT")
	s.server = s.real.PushImage("server", files, "ENV PATH=/bin", `ENTRYPOINT ["/bin/workload"]`, `CMD ["serve"]`)

	access := devcluster.Mesos{URLs: s.real.URLs(), Principal: options.Principal, Secret: options.Secret}
	if s.real.ZooKeeper != nil {
		access.URLs = []string{s.real.ZooKeeperURL()}
	}
	flags := []string{"--allow-volumes=" + root, "--allow-users=*", "--allow-privileged"}
	if options.TLS {
		flags = append(flags, "--mesos-ca="+s.real.CAFile)
	}
	s.world = join(t, &mesos{access: access}, replicas, append(flags, serverFlags...)...)
	s.secret("registry", mesostest.RegistryLogin())
	return s
}

// imageFiles returns a root file system of BusyBox and the workload, neither of which needs a library.
func imageFiles(t *testing.T) string {
	dir := mesostest.BusyBox(t)
	script := exec.Command("sh", "-ec", `CGO_ENABLED=0 go build -buildvcs=false -ldflags='-s -w' -o "$1/bin" ./internal/workload`, "sh", dir)
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("making the images' files: %v\n%s", err, output)
	}
	return dir
}

func (s *site) secret(name, value string) {
	s.check(os.WriteFile(filepath.Join(s.SecretsDir(), name), []byte(value), 0o600))
}

// each runs a test for each of some variants, which are parts of a job file, beside the site's other tests.
func (s *site) each(name string, variants map[string]fields, test func(s *site, job string, variant fields)) {
	for label, variant := range variants {
		job := name + "-" + label
		s.t.(*testing.T).Run(job, func(t *testing.T) {
			t.Parallel()
			own, w := *s, *s.world
			own.world, w.t = &w, t
			test(&own, job, variant)
		})
	}
}

// containerizers holds the ways in which Mesos runs an image, with further settings under docker.
func containerizers(docker fields) map[string]fields {
	viaMesos := merged(docker, fields{"login": "registry"})
	return map[string]fields{
		"docker": {"docker": docker},
		"mesos":  {"docker": viaMesos},
		"shared": {"docker": viaMesos, "executor": fields{"slots": 2}},
	}
}

func merged(parts ...fields) fields {
	all := fields{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// contained is a job of one instance in the plain image.
func (s *site) contained(kind, name string, more ...fields) fields {
	return merged(fields{"kind": kind, "name": name, "image": s.plain, "resources": fields{"cpus": 0.1, "mem": 64}}, merged(more...))
}

// output runs a batch job to its end, and returns what its task printed.
func (s *site) output(name string, more ...fields) string {
	s.t.Helper()
	s.submit(s.contained("batch", name, more...))
	s.await(name+" has ended", func() error {
		state := s.job(name).State
		return equal(state == v1.JobFinished || state == v1.JobFailed, true)
	})
	if s.job(name).State == v1.JobFailed {
		stderr, _ := s.try("", "logs", "--stderr", name)
		s.t.Fatalf("%s has failed:\n%s\n%s", name, s.berth("job", "show", name), stderr)
	}
	return s.berth("logs", name)
}

// failure runs a batch job that must fail, and returns what Berth says of it.
func (s *site) failure(name string, more ...fields) string {
	s.t.Helper()
	s.submit(s.contained("batch", name, more...))
	s.awaitJob(name, v1.JobFailed)
	return fmt.Sprint(s.tasks(name))
}

func (s *site) awaitOutput(task, text string) {
	s.t.Helper()
	s.await("the task has printed "+strings.TrimSpace(text), func() error {
		output, _ := s.try("", "logs", task)
		return mentions(output, text)
	})
}

// endpoint waits until a service has a healthy task.
func (s *site) endpoint(job string) (endpoint v1.Endpoint) {
	s.t.Helper()
	s.await(job+" has an endpoint", func() error {
		list, err := s.api.Endpoints(s.ctx(), job)
		s.check(err)
		if len(list.Items) == 0 {
			return fmt.Errorf("there is none: %+v", s.tasks(job))
		}
		endpoint = list.Items[0]
		return nil
	})
	return endpoint
}
