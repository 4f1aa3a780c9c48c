package ui

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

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
		return 0, v1.Problemf(http.StatusBadRequest, "%s: %q is not a whole number", name, text)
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
		return page{}, v1.Problemf(http.StatusBadRequest, "state: %q is not one of %s", q.State, strings.Join(state.TaskStateNames(), ", "))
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

// log hands on the API's answer. The script polls, so that no connection is held and any replica can go on.
func (d *dashboard) log(w http.ResponseWriter, r *request) {
	query := r.URL.Query()
	query.Del("follow")
	d.routes.ServeHTTP(w, r.toAPI(http.MethodGet, "/v1/tasks/"+url.PathEscape(r.PathValue("id"))+"/logs?"+query.Encode(), nil))
}
