package job

import (
	"reflect"
	"testing"

	"github.com/berth-scheduler/berth/pkg/resource"
)

func TestStepsInheritFieldByField(t *testing.T) {
	stages := parse(t, workflow+`
env: {A: 1, B: 1}
retries: 2
placement: {racks: [r1], patience: 1s}
steps:
- {name: merge, needs: [count], args: [cat], env: {B: 2}, retries: 0, resources: {mem: 2GiB}, placement: {patience: 2s}}
- {name: count, inputs: [a, b, c], executor: {slots: 8, resources: {mem: 200}}}
`).Stages()
	merge, count := stages[0], stages[1]
	same(t, [][]int{merge.Needs, merge.NeededBy, count.Needs, count.NeededBy}, [][]int{{1}, nil, nil, {0}})
	same(t, []string{merge.Command, count.Command}, []string{"", "run"})
	same(t, []map[string]string{merge.Env, count.Env}, []map[string]string{{"A": "1", "B": "2"}, {"A": "1", "B": "1"}})
	same(t, []int{merge.Retries, count.Retries, merge.Instances, count.Instances}, []int{0, 2, 1, 3})
	same(t, merge.Need, resource.Amounts{CPUs: 1000, Mem: 2_048_000})
	same(t, merge.MaxMem, merge.Need.Mem)
	same(t, merge.Placement.Racks, []string{"r1"})
	same(t, merge.Patience, seconds(2))
	same(t, count.Executor.Resources, Resources{CPUs: 10, Mem: 200 * mib, Disk: mib})
}

func TestEveryFieldThatAWorkflowMaySetIsInherited(t *testing.T) {
	from := Template{}
	fillAll(reflect.ValueOf(&from).Elem())
	from.Health, from.Inputs, from.Sidecars = nil, nil, nil
	same(t, new(Step).inherit(&from), from)
}

func fillAll(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fillAll(v.Field(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"k": "v"}))
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Uint16:
		v.SetUint(1)
	default:
		v.SetInt(1)
	}
}

func TestMemoryFollowsTheHeap(t *testing.T) {
	for options, want := range map[string]Size{
		"-server -Xmx2G -Dx=1":    2560 * mib,
		"-Xmx1g -Xmx256m":         384 * mib,
		"-XX:MaxHeapSize=1048576": 129 * mib,
	} {
		stage := parse(t, unsized+"resources: {cpus: 1}\njvm_options: "+options).Stages()[0]
		same(t, stage.Need.Mem, resource.Milli(want))
		same(t, stage.JVMOptions, options)
	}
	steps := parse(t, "{name: a, kind: workflow, command: x, resources: {cpus: 1}, jvm_options: -Xmx1g, steps: [{name: a}, {name: b, jvm_options: -Xmx4g}]}").Stages()
	same(t, []Size{steps[0].Resources.Mem, steps[1].Resources.Mem}, []Size{1280 * mib, 5 * gib})
}

func TestAnImageOrAnExecutorNeedsNoCommand(t *testing.T) {
	const head = "name: a\nresources: {cpus: 1, mem: 1}\n"
	same(t, parse(t, head+"executor: {command: ./mine}").Stages()[0].Executor.Slots, 1)
	same(t, parse(t, head+"image: x").Containerizer(), DockerContainerizer)
	same(t, parse(t, head+"image: x\nports: [{container: 80}]").Stages()[0].Network, BridgeNetwork)
}

func TestABudgetAlwaysAllowsAMove(t *testing.T) {
	for budget, want := range map[string][2]int{
		"{}":                                     {0, 1},
		"{max_unavailable: 25%, max_surge: 25%}": {2, 3},
		"{max_unavailable: 5%, max_surge: 0}":    {1, 0},
		"{max_unavailable: 100%, max_surge: 0}":  {10, 0},
	} {
		unavailable, surge := parse(t, service+"budget: "+budget).Budget.Resolve(10)
		same(t, [2]int{unavailable, surge}, want)
	}
}

func TestAHealthCheckFindsItsPort(t *testing.T) {
	ports := Ports{{Name: "http"}, {Name: "admin"}}
	for port, want := range map[PortRef]int{"": 0, "1": 1, "admin": 1, "2": -1, "-1": -1, "other": -1} {
		same(t, (&Health{Port: port}).PortIndex(ports), want)
	}
}
