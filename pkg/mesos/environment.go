package mesos

import (
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const jvmVariable = "JAVA_TOOL_OPTIONS"

// variables collects Berth's own variables for one task in two allocations.
type variables struct {
	stage *job.Stage
	slab  []variable
	list  []*pb.Environment_Variable
}

type variable struct {
	message     pb.Environment_Variable
	name, value string
}

func newVariables(capacity int, stage *job.Stage) variables {
	return variables{stage, make([]variable, 0, capacity), make([]*pb.Environment_Variable, 0, capacity)}
}

// set leaves alone a name that the job sets itself, such as a PORT that its image expects.
func (v *variables) set(name, value string) {
	if _, taken := v.stage.Env[name]; taken || v.stage.Secrets[name] != "" {
		return
	}
	v.slab = append(v.slab, variable{name: name, value: value})
	added := &v.slab[len(v.slab)-1]
	added.message.Name, added.message.Value = &added.name, &added.value
	v.list = append(v.list, &added.message)
}

func (v *variables) setPorts(named job.Ports, ports []uint16) {
	for i, port := range ports {
		number := strconv.Itoa(int(port))
		v.set("PORT"+strconv.Itoa(i), number)
		if named[i].Name != "" {
			v.set(named[i].Variable(), number)
		}
	}
}

// plainVariables returns the job's env with its JVM options, sorted.
func plainVariables(stage *job.Stage) []*pb.Environment_Variable {
	var list []*pb.Environment_Variable
	options := stage.JVMOptions
	for _, name := range sortedKeys(stage.Env) {
		if name == jvmVariable && options != "" {
			options = stage.Env[name] + " " + options
			continue
		}
		list = append(list, &pb.Environment_Variable{Name: &name, Value: new(stage.Env[name])})
	}
	if options != "" {
		list = append(list, &pb.Environment_Variable{Name: new(jvmVariable), Value: &options})
	}
	return list
}
