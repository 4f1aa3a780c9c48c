package mesos_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/marathon"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// judge has an installed Mesos validate launches. Its agent runs no images, so the master's verdict is all there is to see.
type judge struct {
	*drivertest.Framework
	files string // the URL of a server that has none
}

func newJudge(t *testing.T) judge {
	config := drivertest.Real(t, drivertest.Agent{Resources: "cpus:64;mem:65536;disk:100000"})
	config.SecretsDir = secretsDir(t, map[string]string{"registry": "{}"})
	files := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(files.Close)
	return judge{drivertest.Start(t, config), files.URL}
}

// firstUpdate keeps a spec's shape, and points whatever it would fetch, mount or run at the test's own things.
func (j judge) firstUpdate(t *testing.T, spec *job.Spec) *protocol.Update {
	if spec.Image != "" {
		spec.Image = strings.TrimPrefix(j.files, "http://") + "/image"
	}
	if spec.Command != "" {
		spec.Command = "true"
	}
	for i := range spec.Fetch {
		spec.Fetch[i].URI = j.files + "/file"
	}
	for i := range spec.Volumes {
		spec.Volumes[i].Host = t.TempDir()
	}
	for i := range spec.Ports {
		spec.Ports[i].Host = 0
	}
	// What an earlier task has freed may come as a small offer of its own.
	offer := j.Offer(func(o protocol.Offer) bool { return o.Pool.Amounts(false).CPUs > 32*resource.Unit })
	launch := drivertest.PlaceSpec(t, offer, spec, 1)
	j.Call(launch)
	return j.Update(launch.Tasks[0].Task)
}

// mustPass relies on the master's own updates having no UUID: one that has comes from the agent.
func (j judge) mustPass(t *testing.T, spec *job.Spec) {
	t.Helper()
	update := j.firstUpdate(t, spec)
	t.Logf("%s: %s", spec.Name, update.Message)
	if update.UUID == nil || update.Phase == protocol.Invalid {
		t.Errorf("%s did not reach the agent: %+v", spec.Name, update)
	}
}

func parse(t *testing.T, file string) *job.Spec {
	specs, err := job.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return specs[0]
}

func TestMesosAcceptsContainerLaunches(t *testing.T) {
	j := newJudge(t)
	for _, c := range containers {
		j.mustPass(t, parse(t, containerJob(c.job)))
	}
	j.mustPass(t, parse(t, containerJob(`image: i, executor: {slots: 2}`)))
	j.mustPass(t, parse(t, containerJob(`image: i, executor: {slots: 2, command: "true"}`)))

	invalid := parse(t, containerJob(`image: i`))
	invalid.Docker = &job.Docker{Parameters: []job.Parameter{{Key: "name", Value: "taken by Mesos"}}}
	if update := j.firstUpdate(t, invalid); update.Phase != protocol.Invalid {
		t.Errorf("the master did not look at the container: %+v", update)
	}
}

func TestMesosAcceptsTheLaunchesOfImportedMarathonApps(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/marathon/*.json")
	if len(files) == 0 {
		t.Skip("the public Marathon files are not beside the checkout, in ../shared/marathon")
	}
	j := newJudge(t)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		result, err := marathon.Import([]marathon.File{{Data: data}}, marathon.Options{AllowLossy: true})
		if finding, named := errors.AsType[marathon.Finding](err); named {
			t.Logf("not importable: %v", finding)
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		for _, spec := range result.Jobs {
			spec.User = "" // the test's ACLs allow only the default
			j.mustPass(t, spec)
		}
	}
}
