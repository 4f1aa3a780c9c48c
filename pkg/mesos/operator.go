package mesos

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const operatorTimeout = time.Minute

// Ask makes one call of the leading master's operator API.
type Ask func(pb.MasterCall_Type) (*pb.MasterResponse, error)

func (c *Client) asker(ctx context.Context, master url.URL) Ask {
	return func(question pb.MasterCall_Type) (*pb.MasterResponse, error) {
		return c.askMaster(ctx, master, question)
	}
}

// askMaster makes one call of a master's operator API.
func (c *Client) askMaster(ctx context.Context, master url.URL, question pb.MasterCall_Type) (*pb.MasterResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, operatorTimeout)
	defer cancel()
	answer := &pb.MasterResponse{}
	if err := c.exchange(ctx, master.String(), &pb.MasterCall{Type: &question}, answer, maxAnswer); err != nil {
		return nil, fmt.Errorf("%v: %w", question, err)
	}
	// An empty answer must not pass for an empty cluster.
	if answer.GetType().String() != question.String() {
		return nil, fmt.Errorf("%v: the answer is of type %v", question, answer.GetType())
	}
	return answer, nil
}

// Probe returns nil if this process can reach the leading master.
func (c *Client) Probe(ctx context.Context) error {
	_, _, err := c.findLeader(ctx)
	return err
}

// frameworks returns each framework by its ID.
func frameworks(ask Ask) (map[string]*pb.FrameworkInfo, error) {
	answer, err := ask(pb.MasterCall_GET_FRAMEWORKS)
	byID := map[string]*pb.FrameworkInfo{}
	for _, framework := range answer.GetGetFrameworks().GetFrameworks() {
		byID[framework.GetFrameworkInfo().GetId().GetValue()] = framework.GetFrameworkInfo()
	}
	return byID, err
}

// namesakes returns the IDs of the frameworks that bear this one's name.
func (c *Config) namesakes(byID map[string]*pb.FrameworkInfo) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(byID)), func(id string) bool { return byID[id].GetName() != c.Name })
}

// Task is the master's own record of a task.
type Task struct {
	ID, Name, Framework, Agent string
	// State is Mesos's name for it, such as TASK_RUNNING.
	State string
	Ended bool
	// Ports are those of its discovery info, where Berth lists the host ports in the spec's order.
	Ports []uint16
}

// Tasks lists every framework's tasks, with the ended ones that the master still remembers.
func (c *Client) Tasks(ctx context.Context) ([]Task, error) {
	leader, _, err := c.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	tasks, _, err := tasksOf(c.asker(ctx, leader))
	return tasks, err
}

// tasksOf also returns the message that each task was read from.
func tasksOf(ask Ask) ([]Task, []*pb.Task, error) {
	answer, err := ask(pb.MasterCall_GET_TASKS)
	if err != nil {
		return nil, nil, err
	}
	list := answer.GetGetTasks()
	live := slices.Concat(list.GetPendingTasks(), list.GetTasks(), list.GetUnreachableTasks())
	all := slices.Concat(live, list.GetCompletedTasks())
	tasks := make([]Task, 0, len(all))
	for i, t := range all {
		var ports []uint16
		for _, port := range t.GetDiscovery().GetPorts().GetPorts() {
			ports = append(ports, uint16(port.GetNumber()))
		}
		ports = slices.Compact(ports) // one that serves both protocols is listed twice
		tasks = append(tasks, Task{
			ID: t.GetTaskId().GetValue(), Name: t.GetName(), Framework: t.GetFrameworkId().GetValue(), Agent: t.GetAgentId().GetValue(),
			State: t.GetState().String(), Ended: i >= len(live) || ended(t.GetState()), Ports: ports,
		})
	}
	return tasks, all, nil
}

// Reservation is the master's own record of what an agent has reserved dynamically under one ReservationLabel, which may be empty.
type Reservation struct {
	ID, Host string
	Volumes  []string // persistence IDs
}

// Reservations lists those of every framework, on the registered agents.
func (c *Client) Reservations(ctx context.Context) (list []Reservation, err error) {
	leader, _, err := c.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := c.askMaster(ctx, leader, pb.MasterCall_GET_AGENTS)
	for _, agent := range answer.GetGetAgents().GetAgents() {
		index := map[string]int{}
		for _, r := range agent.GetTotalResources() {
			last := len(r.Reservations) - 1
			if last < 0 || r.Reservations[last].GetType() != pb.Resource_ReservationInfo_DYNAMIC {
				continue
			}
			id := labelValue(r.Reservations[last].GetLabels(), ReservationLabel)
			if _, known := index[id]; !known {
				index[id], list = len(list), append(list, Reservation{ID: id, Host: agent.GetAgentInfo().GetHostname()})
			}
			if volume := r.GetDisk().GetPersistence(); volume != nil {
				list[index[id]].Volumes = append(list[index[id]].Volumes, volume.GetId())
			}
		}
	}
	return list, err
}
