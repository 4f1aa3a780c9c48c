package mesos

import (
	"slices"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxForeignNames is how many of other frameworks' tasks are named for each agent.
const maxForeignNames = 10

// surveyTasks adds what was asked for of the master's task list. Self is this framework's ID.
func surveyTasks(ask Ask, self string, asked protocol.Survey, surveyed *protocol.Surveyed) error {
	var others map[string]*pb.FrameworkInfo
	if asked.WithTasks {
		all, err := frameworks(ask)
		if err != nil {
			return err
		}
		others = all
		delete(others, self)
	}
	if len(others) == 0 && !asked.WithOwn {
		return nil // the task list is the master's dearest answer
	}
	tasks, messages, err := tasksOf(ask)
	foreign, ours := map[string][]string{}, ownTasks{index: map[protocol.TaskRef]int{}}
	for i, t := range tasks {
		switch {
		case t.Framework == self && asked.WithOwn:
			ours.add(&tasks[i], messages[i])
		case t.Framework != self && asked.WithTasks && !t.Ended:
			foreign[t.Agent] = append(foreign[t.Agent], clip(others[t.Framework].GetName()+"/"+t.Name))
		}
	}
	own := map[string][]protocol.OwnTask{}
	for _, t := range ours.list {
		if t.live {
			own[t.Agent] = append(own[t.Agent], t.OwnTask)
		}
		if t.finished {
			surveyed.Finished = append(surveyed.Finished, t.OwnTask)
		}
	}
	for i := range surveyed.Agents {
		agent := &surveyed.Agents[i]
		agent.Own = own[agent.ID]
		if names := foreign[agent.ID]; len(names) > 0 {
			slices.Sort(names) // so that the same tasks give the same record
			agent.Foreign = state.Foreign{Count: len(names), Names: slices.Clone(names[:min(len(names), maxForeignNames)])}
		}
	}
	return err
}

// ownTasks joins each of the framework's tasks with its sidecars.
type ownTasks struct {
	list  []ownTask
	index map[protocol.TaskRef]int
}

type ownTask struct {
	protocol.OwnTask
	members  []string
	live     bool // any of its processes is
	finished bool // its main process has
}

func (o *ownTasks) add(t *Task, listed *pb.Task) {
	main, sidecar := state.CutMember(t.ID)
	id, err := state.ParseTaskID(main)
	if err != nil {
		id, main, sidecar = state.TaskID{}, t.ID, ""
	}
	ref := protocol.TaskRef{Task: clip(main), Agent: t.Agent}
	i, known := o.index[ref]
	if !known {
		i = len(o.list)
		o.index[ref], o.list = i, append(o.list, ownTask{OwnTask: protocol.OwnTask{TaskRef: ref, ID: id, Fingerprint: fingerprintOf(listed.GetLabels())}})
	}
	own := &o.list[i]
	own.live = own.live || !t.Ended
	own.finished = own.finished || sidecar == "" && t.State == pb.TaskState_TASK_FINISHED.String()
	if slices.Contains(own.members, sidecar) {
		return // a task that was lost and came back is listed twice
	}
	own.members, own.Checked = append(own.members, sidecar), own.Checked || listed.GetHealthCheck() != nil
	if sidecar == "" {
		own.Ports = t.Ports
	}
	var pool resource.Pool
	var held holdings
	for _, r := range listed.GetResources() {
		if part, usable, _ := readPart(r); usable { // a malformed part is not usable
			pool = append(pool, part)
		} else {
			held.add(r, t.Framework)
		}
	}
	own.Need = own.Need.Plus(pool.Amounts(false)).Plus(pool.Amounts(true))
	for _, r := range held.reserved {
		own.Need, own.Reservation = own.Need.Plus(r.Amounts), r.ID.UID
	}
}
