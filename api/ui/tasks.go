package ui

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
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
	if q.Live = r.param("state") == "live"; !q.Live {
		q.State = v1.TaskState(r.param("state"))
	}
	if _, known := state.ParseTaskState(string(q.State)); !known && q.State != "" {
		return page{}, failure.BadInput.Errorf("state: %q is not one of %s", q.State, strings.Join(state.TaskStateNames(), ", "))
	}
	list, err := r.view.Tasks(q)
	return page{Template: "tasks", Title: "Tasks", Section: "tasks", Data: listing[v1.TaskQuery, v1.Task]{q, list.Items, r.pager(list.Next)}}, err
}

type taskPage struct {
	Task    v1.Task
	Stream  string
	Waiting some[v1.Waiting]
	Buttons []button
}

func taskDetail(r *request) (page, error) {
	task, err := r.view.Task(r.PathValue("id"))
	if err != nil {
		return page{}, err
	}
	data := taskPage{Task: task, Stream: "stdout"}
	if r.param("stream") == "stderr" {
		data.Stream = "stderr"
	}
	if !task.State.Ended() {
		data.Buttons = r.buttons(tasks, task.ID, "kill")
	}
	if task.State == v1.TaskPending {
		owner, _ := r.view.Job(r.Context(), task.Job, true) // a deleted job has no reasons to give
		data.Waiting = first(maxReasons, owner.Waiting)
	}
	return page{Template: "task", Title: taskName(task), Section: "tasks", Data: data}, nil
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
	q.Stream = r.param("stream")
	q.Tail, err = wholeNumber("tail", r.param("tail"))
	return q, err
}
