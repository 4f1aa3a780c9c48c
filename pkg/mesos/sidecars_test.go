package mesos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestSidecarsRunAsOneGroupWithTheirOwnVariablesChecksAndOutput(t *testing.T) {
	const show = `echo "[$BERTH_SIDECAR $PORT $PORT0 $PORT_METRICS $COLOUR $KEY $BERTH_TASK_ID]"`
	const file = `{name: web, command: '` + show + `; exec sleep 600', ports: 1, env: {COLOUR: red}, resources: {cpus: 0.5, mem: 64}, sidecars: [
  {name: once, command: '` + show + `', secrets: {KEY: key}, resources: {cpus: 0.1, mem: 32}},
  {name: exporter, command: '` + show + `; touch up; exec sleep 600', ports: [metrics], env: {COLOUR: blue}, resources: {cpus: 0.2, mem: 48},
   health: {command: 'test -e up', interval: 50ms, timeout: 1m}}]}`
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		config.SecretsDir = t.TempDir()
		if err := os.WriteFile(filepath.Join(config.SecretsDir, "key"), []byte("hush"), 0o600); err != nil {
			t.Fatal(err)
		}
		f := drivertest.Start(t, config)
		launch := drivertest.Place(t, f.Offer(large), file, 1)
		f.Call(launch)
		task, ports := launch.Tasks[0].Task, launch.Tasks[0].Ports
		f.Await(task, protocol.Running)
		f.AwaitMember(task, "once", protocol.Finished)
		f.AwaitMember(task, "exporter", protocol.Running, func(u *protocol.Update) bool { return u.Health == state.Healthy })
		for sidecar, want := range map[string]string{"": "[ %[1]d %[1]d %[2]d red  %[3]s]", "once": "[once  %d %d  hush %s]", "exporter": "[exporter %[2]d %[1]d %[2]d blue  %[3]s]"} {
			request, want := f.Stdout(launch, 0), fmt.Sprintf(want, ports[0], ports[1], task.ID)
			request.Sidecar = sidecar
			drivertest.Eventually(t, want, func() bool { return strings.Contains(f.Read(request), want) })
		}

		surveyed := f.Survey()
		same(t, 0, len(surveyed.Finished)+surveyed.Agents[0].Foreign.Count)
		own := surveyed.Agents[0].Own
		same(t, []protocol.OwnTask{{TaskRef: ref(task), ID: task.ID, Fingerprint: own[0].Fingerprint, Need: task.Need, Ports: ports, Checked: true}}, own)

		f.Call(protocol.Kill{TaskRef: ref(task)})
		f.Await(task, protocol.Killed)
		f.AwaitMember(task, "exporter", protocol.Killed)
	})
}

func TestASidecarThatFailsEndsItsGroup(t *testing.T) {
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		task := runOne(t, f, "command: exec sleep 600, sidecars: [{name: broken, command: exit 3, resources: {cpus: 0.1, mem: 32}}]")
		same(t, "Command exited with status 3", f.AwaitMember(task, "broken", protocol.Failed).Message)
		f.Await(task, protocol.Killed)
	})
}
