package mesos_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// busy has instance 0 hold a buffer of this size and keep a processor at work. Other instances sleep.
const (
	busyBytes = 100 << 20
	busy      = `{name: busy, resources: {cpus: 0.1, mem: 256}, command: '[ $BERTH_INSTANCE = 0 ] || exec sleep 600; exec dd if=/dev/zero of=/dev/null bs=100M'%s}`
)

func readUsage(t *testing.T, f *drivertest.Framework, launch protocol.Launch, i int) (mesos.Usage, error) {
	log := f.Stdout(launch, i)
	return f.Client.ReadUsage(t.Context(), mesos.UsageRequest{FrameworkID: f.ID, Task: log.Task, Agent: log.Agent, CustomExecutor: log.CustomExecutor})
}

func awaitBusy(t *testing.T, f *drivertest.Framework, launch protocol.Launch, i int) (usage mesos.Usage) {
	t.Helper()
	drivertest.Eventually(t, "the busy task's use shows", func() bool {
		var err error
		usage, err = readUsage(t, f, launch, i)
		t.Logf("%+v, %v", usage, err)
		return usage.Mem.Value >= busyBytes && usage.CPUs.Value > 0.01
	})
	if usage.Mem.Value > 3*busyBytes || usage.CPUs.Value > 1.5 || usage.Interval <= 0 {
		t.Errorf("one process with %d bytes shows as %+v", busyBytes, usage)
	}
	return usage
}

func run(f *drivertest.Framework, launch protocol.Launch) (stop func()) {
	f.Call(launch)
	for _, a := range launch.Tasks {
		f.Await(a.Task, protocol.Running)
	}
	return func() {
		for _, a := range launch.Tasks {
			f.Call(protocol.Kill{TaskRef: ref(a.Task)})
			f.Await(a.Task, protocol.Killed)
		}
	}
}

func needsProc(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	t.Parallel()
}

func TestATasksUseIsReadFromItsAgent(t *testing.T) {
	needsProc(t)
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		launch := drivertest.Place(t, f.Offer(), fmt.Sprintf(busy, ""), 2)
		stop := run(f, launch)
		usage := awaitBusy(t, f, launch, 0)
		same(t, false, usage.WholeExecutor)
		contains(t, usage.Disk.Unknown, "disk/du")
		if idle, err := readUsage(t, f, launch, 1); err != nil || idle.Mem.Value <= 0 || idle.Mem.Value >= usage.Mem.Value-busyBytes/2 {
			t.Errorf("the idle task shows as %+v, %v", idle, err)
		}
		stop()
		drivertest.Eventually(t, "the use is unknown", func() bool {
			_, err := readUsage(t, f, launch, 0)
			return strings.Contains(fmt.Sprint(err), "agent-1 lists no container of the task")
		})
	})
}

// measuresEachTaskOrTheWholeExecutor needs an agent with cgroups.
func measuresEachTaskOrTheWholeExecutor(t *testing.T, f *drivertest.Framework) {
	for executor, whole := range map[string]bool{"own": false, "executor.earlier": true} {
		launch := inExecutor(drivertest.Place(t, f.Offer(large), fmt.Sprintf(busy, ", executor: {slots: 2}"), 2), executor)
		stop := run(f, launch)
		same(t, whole, awaitBusy(t, f, launch, 0).WholeExecutor)
		if idle, err := readUsage(t, f, launch, 1); err != nil || idle.WholeExecutor != whole || (idle.Mem.Value >= busyBytes) != whole {
			t.Errorf("in %s, the idle task shows as %+v, %v", executor, idle, err)
		}
		stop()
	}
}

func TestUseInTheDefaultExecutorIsTheTasksOwnOrSaysThatItIsNot(t *testing.T) {
	needsProc(t)
	_, config := drivertest.Local(t, local.Config{Agents: 1})
	measuresEachTaskOrTheWholeExecutor(t, drivertest.Start(t, config))
}

func TestAnAgentThatCannotMeasureATaskIsNamedAsTheCause(t *testing.T) {
	needsProc(t)
	test := func(t *testing.T, config mesos.Config, cause string) {
		f := drivertest.Start(t, config)
		launch := drivertest.Place(t, f.Offer(), containerJob("command: sleep 600, executor: {slots: 2}"), 1)
		run(f, launch)
		_, err := readUsage(t, f, launch, 0)
		contains(t, fmt.Sprint(err), cause)
	}
	for cause, settings := range map[string]local.Config{
		"Simulated agents run no processes": {Agents: 1, Simulate: true},
		"view_containers":                   {Agents: 1, AgentACLs: `{"permissive": false, "run_tasks": [{"principals": {"type": "ANY"}, "users": {"type": "ANY"}}]}`},
	} {
		_, config := drivertest.Local(t, settings)
		test(t, config, cause)
	}
	if mesostest.Available() {
		test(t, drivertest.Real(t, roomyAgent), "only if its --isolation has cgroups")
	}
}

func TestOnMesosADockerContainerAndADiskAreMeasured(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		cluster := mesostest.Start(t, mesostest.Options{Containers: true, AgentFlags: []string{"--container_disk_watch_interval=200ms"}})
		image := cluster.PushImage("busy", mesostest.BusyBox(t), "ENV PATH=/bin")
		f := drivertest.Start(t, mesos.Config{Masters: cluster.URLs()})
		launch := drivertest.Place(t, f.Offer(), fmt.Sprintf(busy, ", image: "+image), 1)
		stop := run(f, launch)
		same(t, false, awaitBusy(t, f, launch, 0).WholeExecutor)
		stop()

		launch = drivertest.Place(t, f.Offer(large), `{name: writer, resources: {cpus: 0.1, mem: 64, disk: 100}, command: head -c 5M /dev/urandom >file; sleep 600}`, 1)
		run(f, launch)
		drivertest.Eventually(t, "the file is counted", func() bool {
			usage, _ := readUsage(t, f, launch, 0)
			return usage.Disk.Value >= 5<<20 && usage.Disk.Value < 6<<20
		})
	})
}
