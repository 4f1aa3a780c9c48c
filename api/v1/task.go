package v1

import "time"

// TaskState is where a task is in its life.
type TaskState string

// The task states.
const (
	TaskPending     TaskState = "pending"
	TaskLaunching   TaskState = "launching"
	TaskRunning     TaskState = "running"
	TaskKilling     TaskState = "killing"
	TaskUnreachable TaskState = "unreachable"
	TaskFinished    TaskState = "finished"
	TaskFailed      TaskState = "failed"
	TaskKilled      TaskState = "killed"
	TaskLost        TaskState = "lost"
)

// Ended reports whether the state is final.
func (s TaskState) Ended() bool {
	return s == TaskFinished || s == TaskFailed || s == TaskKilled || s == TaskLost
}

// HealthUnknown is the health of a running task whose agent is unheard.
const HealthUnknown = "unknown"

// TaskQuery selects tasks.
type TaskQuery struct {
	Page
	Job      string    `query:"job"`
	Run      int       `query:"run" minimum:"1" maximum:"2147483647" doc:"Needs job."`
	Step     string    `query:"step" doc:"Needs job."`
	State    TaskState `query:"state" enum:"pending,launching,running,killing,unreachable,finished,failed,killed,lost"`
	Live     bool      `query:"live" doc:"Only tasks that have not ended."`
	Troubled bool      `query:"troubled" doc:"Only tasks that are unreachable, fail or await their health check, wait to replace a failed one or to fill a service, or failed with no attempt after them."`
	Host     string    `query:"host" doc:"A host name, or an agent's ID."`
	Rack     string    `query:"rack"`
	Prefix   string    `query:"prefix" doc:"Only tasks whose IDs start with this."`
}

// Task is one launch of one instance.
type Task struct {
	ID       string    `json:"id"`
	Job      string    `json:"job"`
	Version  int       `json:"version" doc:"Zero if it is unknown, for a task that was adopted after a restore."`
	Run      int       `json:"run,omitempty"`
	Step     string    `json:"step,omitempty"`
	Instance int       `json:"instance"`
	Attempt  int       `json:"attempt"`
	State    TaskState `json:"state" enum:"pending,launching,running,killing,unreachable,finished,failed,killed,lost"`
	Healthy  bool      `json:"healthy" doc:"It runs and passes its health check, if it has one."`
	Health   string    `json:"health,omitempty" enum:"awaited,healthy,unhealthy,unknown" doc:"The check's last result; absent without a check, and once the task is being killed or has ended. With or without one, it is unknown while the agent is unheard or unreachable."`
	Recovery bool      `json:"recovery" doc:"It replaces a task that failed or was lost."`
	Local    bool      `json:"local,omitempty" doc:"It was placed on a preferred host."`

	Agent     string    `json:"agent"`
	Host      string    `json:"host"`
	Rack      string    `json:"rack"`
	Ports     []uint16  `json:"ports" doc:"Host ports, in the spec's order."`
	Resources Resources `json:"resources"`
	Executor  string    `json:"executor,omitempty" doc:"The ID of its shared executor."`
	Members   []Member  `json:"members,omitempty" doc:"Of a launched task with sidecars: its main process, and then those."`
	Volumes   []string  `json:"volumes,omitempty" doc:"The IDs of the persistent volumes that it uses or waits for."`

	Cause          string    `json:"cause,omitempty" doc:"Why Berth moves or kills it."`
	Message        string    `json:"message,omitempty" doc:"Why it ended; while pending, why its predecessor did."`
	Failed         bool      `json:"failed,omitempty" doc:"It ended when it should not have: it failed, was lost, was killed as unhealthy, or is a service's and exited."`
	SidecarAtFault string    `json:"sidecar_at_fault,omitempty" doc:"The sidecar because of which it has failed, or is not healthy."`
	LastFailure    *Failure  `json:"last_failure,omitempty" doc:"The latest earlier attempt of its instance that failed and is still stored. Left out of lists."`
	CreatedAt      time.Time `json:"created_at,omitzero"`
	StartedAt      time.Time `json:"started_at,omitzero"`
	EndedAt        time.Time `json:"ended_at,omitzero"`
	Timeline       []Moment  `json:"timeline,omitempty" doc:"Left out of lists."`
}

// Member is one process of a task with sidecars.
type Member struct {
	Name    string    `json:"name" doc:"Empty for the main process."`
	State   TaskState `json:"state" enum:"launching,running,killing,unreachable,finished,failed,killed,lost"`
	Health  string    `json:"health,omitempty" enum:"awaited,healthy,unhealthy,unknown"`
	Ports   []uint16  `json:"ports,omitempty" doc:"Its part of the task's."`
	Message string    `json:"message,omitempty"`
}

// Moment is one step of a task's life. It may lie ahead, as the end of a backoff does.
type Moment struct {
	At     time.Time `json:"at"`
	What   string    `json:"what"`
	Detail string    `json:"detail,omitempty"`
}

// LogQuery selects a task's output.
type LogQuery struct {
	Stream  string `query:"stream" enum:"stdout,stderr" doc:"Default stdout."`
	Sidecar string `query:"sidecar" doc:"The name of one. Default: the main process."`
	Offset  int64  `query:"offset" minimum:"0" doc:"The first byte."`
	Tail    int    `query:"tail" minimum:"1" doc:"Start this many lines before the end, within the last MiB. Not with offset."`
	Follow  bool   `query:"follow" doc:"Keep sending until the task has ended."`
}

// EndpointQuery selects endpoints, and may wait for them to change.
type EndpointQuery struct {
	Job        string `query:"job"`
	Jobs       string `query:"jobs" doc:"In place of job: names, separated by commas. Those outside the token's prefix are left out."`
	OmitLabels bool   `query:"omit_labels" doc:"Leave out the labels, which each endpoint repeats."`
	Limit      int    `query:"limit" minimum:"1" doc:"Default: no limit."`
	After      string `query:"after" doc:"The cursor that the previous page gave as next."`
	Tag        string `query:"tag" doc:"The tag of the list that the caller has. While it still holds, the answer waits, and then is 304."`
	Wait       string `query:"wait" example:"30s" doc:"How long to wait with tag. Default 30s, at most 5m."`
}

// Endpoints lists the ready tasks of services.
type Endpoints struct {
	Items []Endpoint `json:"items"`
	Next  string     `json:"next"`
	Tag   string     `json:"tag" doc:"Names the whole list. It is the same on every replica."`
}

// Endpoint is a service's task that can take requests.
type Endpoint struct {
	Job        string            `json:"job"`
	Task       string            `json:"task"`
	Instance   int               `json:"instance"`
	Version    int               `json:"version"`
	Host       string            `json:"host"`
	IP         string            `json:"ip" doc:"The agent's; empty if Mesos has not told it."`
	Rack       string            `json:"rack"`
	Ports      []uint16          `json:"ports" doc:"Host ports, in the spec's order, with those of sidecars last."`
	NamedPorts map[string]uint16 `json:"named_ports,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
}

// Address returns the IP address if it is known, and otherwise the host name.
func (e *Endpoint) Address() string {
	if e.IP != "" {
		return e.IP
	}
	return e.Host
}

// TargetQuery selects what Prometheus scrapes.
type TargetQuery struct {
	Job  string `query:"job"`
	Port string `query:"port" doc:"The name of the port; tasks without it are left out. Default: each task's first port."`
}

// TargetGroup is one entry of Prometheus's HTTP service discovery.
type TargetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}
