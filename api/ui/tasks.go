package ui

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/state"
)

// previewTasks is how many tasks the page of a job or agent lists.
const previewTasks = 20

// wholeNumber reads a number from an address or a form. An empty text is zero.
func wholeNumber(name, text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, failure.BadInput.Errorf("%s: %q is not a whole number", name, text)
	}
	return int(n), nil
}

func taskList(r *request) (page, error) {
	run, err := wholeNumber("run", r.param("run"))
	if err != nil {
		return page{}, err
	}
	q := v1.TaskQuery{Page: r.paging(), Job: r.param("job"), Run: run, Step: r.param("step"), Host: r.param("host"), Rack: r.param("rack")}
	if q.Job == "" {
		q.Run, q.Step = 0, "" // they came with a job, which has been cleared from the form
	}
	if q.Live, q.Troubled = r.param("state") == "live", r.param("state") == "troubled"; !q.Live && !q.Troubled {
		q.State = v1.TaskState(r.param("state"))
	}
	if _, known := state.ParseTaskState(string(q.State)); !known && q.State != "" {
		return page{}, failure.BadInput.Errorf("state: %q is not one of %s", q.State, strings.Join(state.TaskStateNames(), ", "))
	}
	list, err := r.view.Tasks(q)
	return page{Template: "tasks", Title: "Tasks", Section: "tasks", Data: listing[v1.TaskQuery, v1.Task]{q, list.Items, r.pager(list.Next)}}, err
}

type someTasks struct {
	Items []v1.Task
	More  bool
}

func (r *request) someTasks(q v1.TaskQuery) (shown someTasks, err error) {
	q.Limit = previewTasks
	shown.Items, shown.More, err = wording.TroubleFirst(r.view.Tasks, q)
	return shown, err
}

type taskPage struct {
	Task    v1.Task
	Streams []string
	Sidecar string // whose log is shown; empty for the main process
	Volumes []v1.Volume
	Waiting some[v1.Waiting]
	Buttons []button
}

func taskDetail(r *request) (page, error) {
	task, err := r.view.Task(r.PathValue("id"))
	if id, malformed := r.view.TaskID(r.PathValue("id")); err != nil && malformed == nil {
		return page{Template: "task_pruned", Title: "Task no longer kept", Section: "tasks", Status: http.StatusNotFound, Data: id.Job.Name}, nil
	} else if err != nil {
		return page{}, err
	}
	data := taskPage{Task: task, Streams: []string{"stdout"}}
	if _, inID := state.CutMember(r.PathValue("id")); r.URL.Query().Has("sidecar") {
		data.Sidecar = r.param("sidecar")
	} else if data.Sidecar = inID; inID == "" && (task.Failed || r.param("stream") == "both") {
		data.Sidecar = task.SidecarAtFault
	}
	if len(task.Volumes) > 0 {
		if data.Volumes, err = r.withSiblings(task.Volumes[0]); err != nil {
			return page{}, err
		}
	}
	switch stream := r.param("stream"); {
	case stream == "stderr":
		data.Streams = []string{stream}
	case stream == "both" || stream == "" && task.Failed:
		data.Streams = []string{"stderr", "stdout"} // the cause may be in either
	}
	if !task.State.Ended() && task.State != v1.TaskKilling {
		data.Buttons = r.buttons(tasks, task.ID, "kill")
	}
	if task.State == v1.TaskPending {
		owner, _ := r.view.Job(r.Context(), task.Job, true) // a deleted job has no reasons to give
		data.Waiting = first(maxReasons, owner.Waiting)
	}
	return page{Template: "task", Title: taskName(task), Section: "tasks", Data: data}, nil
}

// usage sends the part of a task's page that the script asks for by itself, because the agent takes a second to measure.
func (d *dashboard) usage(w http.ResponseWriter, r *request) {
	usage, err := r.TaskUsage(r.Context(), r.PathValue("id"))
	if err != nil {
		problem := api.Problem(err, d.Logger)
		http.Error(w, problem.Detail, problem.Status)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if err := d.templates["task"].ExecuteTemplate(w, "usage", usage); err != nil {
		d.Logger.Debug("a task's use was not sent", "error", err)
	}
}

// log sends a part of a task's output. The script polls, so that no connection is held and any replica can go on.
func (d *dashboard) log(w http.ResponseWriter, r *request) {
	begun := false
	query, err := r.logQuery()
	if err == nil {
		err = r.CopyLog(r.Context(), w, r.PathValue("id"), query, func(start service.LogStart) {
			begun = true
			api.SetLogHeaders(w.Header(), start)
		})
	}
	if err == nil {
		return
	} else if begun {
		panic(http.ErrAbortHandler) // so that the script does not take a part for the whole
	}
	problem := api.Problem(err, d.Logger)
	http.Error(w, problem.Detail, problem.Status)
}

func (r *request) logQuery() (q v1.LogQuery, err error) {
	if offset := r.param("offset"); offset != "" {
		if q.Offset, err = strconv.ParseInt(offset, 10, 64); err != nil {
			return q, failure.BadInput.Errorf("offset: %q is not a whole number", offset)
		}
	}
	q.Stream, q.Sidecar = r.param("stream"), r.param("sidecar")
	q.Tail, err = wholeNumber("tail", r.param("tail"))
	return q, err
}
