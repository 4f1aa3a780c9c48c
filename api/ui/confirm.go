package ui

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// maxPreviewJobs keeps the button that confirms within reach.
const maxPreviewJobs = 15

// confirmation is an action with its subject, and what the user has entered for it.
type confirmation struct {
	action
	Kind    kind
	Verb    string
	Name    string
	Subject string // the name as it is shown
	Form    form
	Key     string // makes it take effect once, however often it is sent
	Problem string

	Preview *drainPreview
	Held    some[v1.Held]
}

type form struct{ Reason, Number, Deadline, OnDeadline string }

func (c *confirmation) Target() string {
	return root + "act/" + string(c.Kind) + "/" + c.Verb + "?name=" + url.QueryEscape(c.Name)
}

// Back is the subject's page.
func (c *confirmation) Back() string {
	switch {
	case c.Verb == "resign":
		return root + "failovers"
	case c.Kind == cluster:
		return root
	}
	return link(string(c.Kind), c.Name)
}

func readConfirmation(r *request) (*confirmation, error) {
	c := &confirmation{Kind: kind(r.PathValue("kind")), Verb: r.PathValue("verb"), Name: r.param("name")}
	var known bool
	if c.action, known = actions[c.Kind][c.Verb]; !known {
		return nil, v1.Problemf(http.StatusNotFound, "%q is not something to do to %s", c.Verb, c.Kind)
	}
	if c.Kind != cluster && c.Name == "" {
		return nil, v1.Problemf(http.StatusBadRequest, "the address does not name what to %s", c.Verb)
	}
	if err := r.ParseForm(); err != nil {
		return nil, v1.Problemf(http.StatusBadRequest, "the form cannot be read: %v", err)
	}
	// Only the number may come from a link: nobody else fills in a deadline that kills.
	posted := func(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }
	c.Form = form{posted("reason"), strings.TrimSpace(r.Form.Get("number")), posted("deadline"), posted("on_deadline")}
	c.Key = cmp.Or(posted("key"), uuid.NewString())
	return c, permits(r.token, c.Kind, c.Verb)
}

func (d *dashboard) confirm(r *request) (page, error) {
	c, err := readConfirmation(r)
	if err != nil {
		return page{}, err
	}
	return d.confirmPage(r, c)
}

func (d *dashboard) confirmPage(r *request, c *confirmation) (page, error) {
	if err := c.describe(r); err != nil {
		return page{}, err
	}
	switch c.Verb {
	case "decommission":
		var err error
		if c.Preview, err = d.preview(r.Context(), c.Kind, c.Name); err != nil {
			c.Problem = cmp.Or(c.Problem, "there is no preview: "+err.Error())
		}
	case "resume":
		if brake := api.Describe(r.Context(), d.backend, r.token, d.HostSuffix).Brake; brake != nil {
			c.Held = first(maxPreviewJobs, brake.OnResume)
		}
	}
	return page{Template: "confirm", Title: c.Label + " " + c.Subject, Section: string(c.Kind), Still: true, Data: c}, nil
}

// describe finds the subject, and fills in the number that the action has by default.
func (c *confirmation) describe(r *request) error {
	switch v := r.quietView(); c.Kind {
	case jobs:
		j, err := v.Job(r.Context(), c.Name, true)
		c.Subject = j.Name
		if usual, has := map[string]int{"instances": j.Instances, "run": j.Run}[c.Field]; has {
			c.Form.Number = cmp.Or(c.Form.Number, strconv.Itoa(usual))
		}
		return err
	case tasks:
		task, err := v.Task(c.Name)
		c.Subject = taskName(task)
		return err
	case agents:
		agent, err := v.Agent(r.Context(), c.Name)
		c.Subject = agent.Host
		return err
	case racks:
		rack, err := v.Rack(r.Context(), c.Name)
		c.Subject = "rack " + rack.ID
		return err
	}
	if c.Subject = "Berth"; c.Verb == "resign" {
		c.Subject = "leadership"
	}
	return nil
}

// act does what was confirmed. A refusal shows the form again, with its cause.
func (d *dashboard) act(w http.ResponseWriter, r *request) {
	c, err := readConfirmation(r)
	if err != nil {
		d.show(func(*request) (page, error) { return page{}, err })(w, r)
		return
	}
	write, err := c.apiCall()
	if err == nil {
		err = d.call(r, write)
	}
	if err == nil {
		next := c.Back()
		if c.Verb == "delete" || c.Verb == "forget" {
			next = root + string(c.Kind)
		}
		http.Redirect(w, r.Request, next, http.StatusSeeOther)
		return
	}
	problem := asProblem(err)
	if c.Problem = problem.Detail; problem.Status < http.StatusInternalServerError {
		c.Key = uuid.NewString() // the old one would bring this refusal back, even once its cause is gone
	}
	d.show(func(r *request) (page, error) {
		p, err := d.confirmPage(r, c)
		p.Status = problem.Status
		return p, err
	})(w, r)
}

func (c *confirmation) apiCall() (call, error) {
	body := map[string]any{"reason": c.Form.Reason}
	write := call{method: http.MethodPost, path: "/v1/" + string(c.Kind) + "/" + url.PathEscape(c.Name), body: body, key: c.Key}
	switch {
	case c.Kind == agents || c.Kind == racks:
		write.path, write.body = "/v1/machines/"+c.Verb, c.machineRequest()
	case c.Verb == "resign":
		write.path, write.body = "/v1/leader/resign", nil
	case c.Kind == cluster:
		write.path = "/v1/" + c.Verb
	case c.Verb == "delete":
		write.method = http.MethodDelete
	default:
		write.path += "/" + c.Verb
	}
	if c.Field == "" {
		return write, nil
	}
	if c.Form.Number == "" {
		return write, v1.Problemf(http.StatusBadRequest, "%s: enter a number", c.Field)
	}
	var err error
	body[c.Field], err = wholeNumber(c.Field, c.Form.Number)
	return write, err
}

func (c *confirmation) machineRequest() v1.MachineRequest {
	options := v1.MachineOptions{Note: v1.Note{Reason: c.Form.Reason}, Deadline: c.Form.Deadline, OnDeadline: v1.OnDeadline(c.Form.OnDeadline)}
	body := v1.MachineRequest{Agents: []string{c.Name}, MachineOptions: options}
	if c.Kind == racks {
		body.Agents, body.Racks = nil, body.Agents
	}
	return body
}
