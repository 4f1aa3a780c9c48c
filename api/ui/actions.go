package ui

import (
	"net/url"
	"strconv"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// kind is what an action is done to, as it is spelled in addresses.
type kind string

const (
	jobs    kind = "jobs"
	tasks   kind = "tasks"
	volumes kind = "volumes"
	agents  kind = "agents"
	racks   kind = "racks"
	cluster kind = "cluster"
)

// action is something that the dashboard offers to do, after a confirmation.
// Done claims only what is stored, since the brake, a budget or a lack of room may hold up the rest.
type action struct {
	Label   string
	Explain string
	Done    string
	Danger  bool
	// Field names the number that the action takes, if any.
	Field string
}

var machineActions = map[string]action{
	"decommission": {Label: "Decommission", Done: "The decommission has begun.", Danger: true,
		Explain: "It takes no new tasks. Services move off within their budgets, batch tasks are left to end, and system jobs stop last. Activating it cancels this at any step."},
	"deadline": {Label: "Set a deadline", Done: "The deadline is set.", Danger: true,
		Explain: "The decommission goes on. The deadline counts from now, and replaces any earlier one."},
	"volumes": {Label: "Decide on volumes", Done: "The decommission follows that choice.", Danger: true,
		Explain: "The decommission goes on. An instance cannot take its persistent volumes to another host, so choose what becomes of it. No choice deletes any data."},
	"freeze":   {Label: "Freeze", Done: "Frozen.", Explain: "It keeps its tasks, and takes no new ones until it is activated. A decommission of its own is cancelled."},
	"activate": {Label: "Activate", Done: "Activated.", Explain: "It takes tasks again, and a decommission is cancelled. Tasks that have moved stay where they are."},
	"gone": {Label: "Mark as gone", Done: "Marked as gone.", Danger: true,
		Explain: "This confirms that it will not return, so its tasks are replaced now. If it is in fact still running, they will run twice."},
	"forget": {Label: "Forget", Done: "Forgotten.", Danger: true, Explain: "Its record is removed, with any freeze or decommission. If it registers again, it is active."},
}

var actions = map[kind]map[string]action{
	agents: machineActions,
	racks:  machineActions,
	jobs: {
		"scale":     {Label: "Scale", Done: "The count is set.", Field: "instances", Explain: "Only the count changes, and no task is restarted. Enter the new count, or a change such as +2 or -2."},
		"restart":   {Label: "Restart", Done: "Its tasks will be replaced.", Explain: "Every task is replaced, within the job's budget."},
		"rebalance": {Label: "Rebalance", Done: "Tasks will be moved.", Explain: "Tasks move until racks and hosts are as even as the job asks, within its budget."},
		"rollback":  {Label: "Roll back", Done: "That spec is the current version again.", Field: "version", Explain: "The spec of this version is stored again as a new version, and deployed like any other."},
		"promote":   {Label: "Promote", Done: "The other instances will follow.", Explain: "The other instances get the canaries' version, within the job's budget."},
		"abort":     {Label: "Abort", Done: "The earlier version will return.", Danger: true, Explain: "The deploy is given up, and its version is marked as failed. The instances that have it return to the version before it, within the job's budget."},
		"start":     {Label: "Start", Done: "It is no longer stopped.", Explain: "A service or a schedule starts again, and a run that was stopped goes on. A run that had ended is not repeated."},
		"trigger":   {Label: "Run", Done: "A run is under way or queued.", Explain: "A new run starts now, apart from any schedule."},
		"retry":     {Label: "Retry", Done: "The run goes on.", Field: "run", Explain: "The run goes on from the tasks that did not finish."},
		"stop":      {Label: "Stop", Done: "It is stopped, and any tasks will be killed.", Danger: true, Explain: "All of its tasks are killed, whatever its budget. The job is kept, and can be started again."},
		"delete":    {Label: "Delete", Done: "It is deleted, and any tasks will be killed.", Danger: true, Explain: "All of its tasks are killed, and the job is removed with its history. This cannot be undone."},
	},
	tasks: {
		"kill": {Label: "Kill", Done: "The task will be killed.", Danger: true, Explain: "A service replaces the task. A batch task is not retried."},
	},
	volumes: {
		"destroy": {Label: "Destroy", Done: "The data will be deleted.", Danger: true,
			Explain: "The data is deleted, and what is reserved with it is given back. This cannot be undone. If the instance runs again, it starts empty."},
	},
	cluster: {
		"pause":  {Label: "Pause", Done: "Paused.", Danger: true, Explain: "Nothing is launched or killed until Berth is resumed. Running tasks carry on."},
		"resume": {Label: "Resume", Done: "Resumed.", Explain: "The launches and kills that were held go ahead."},
		"resign": {Label: "Hand over", Done: "The leader has resigned.", Explain: "The leader resigns, and a standby takes over. No task is touched."},
	},
}

const explainKeptData = " Its persistent volumes are kept, with their data, until somebody destroys them."

func explainBatchRollback(j v1.Job) string {
	const stored = "The spec of this version is stored again as a new version. "
	if !j.NextRun.IsZero() {
		return stored + "Later runs use it, and a run that is under way keeps its own."
	}
	return stored + "If that version has no schedule and its tasks differ, a run that is under way is killed, and a new run starts from the beginning."
}

// permission decides what is offered. What is done, the service decides.
func permission(of kind, verb string) service.Permission {
	switch {
	case of == jobs || of == tasks || of == volumes:
		return service.Deploy
	case verb == "resign":
		return service.Administer
	}
	return service.Operate
}

// button leads to an action's confirmation.
type button struct {
	action
	Link string
}

// buttons leaves out what the token may not do.
func (r *request) buttons(of kind, name string, verbs ...string) (offered []button) {
	for _, verb := range verbs {
		if r.Require(permission(of, verb)) == nil {
			offered = append(offered, button{actions[of][verb], root + "act/" + string(of) + "/" + verb + "?name=" + url.QueryEscape(name)})
		}
	}
	return offered
}

// numbered fills in the buttons' field.
func numbered(number int, buttons []button) []button {
	for i := range buttons {
		buttons[i].Link += "&number=" + strconv.Itoa(number)
	}
	return buttons
}
