package ui

import (
	"net/http"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// act does what was confirmed. A refusal shows the form again, with its cause.
func (d *dashboard) act(w http.ResponseWriter, r *request) {
	c, err := readConfirmation(r)
	if err != nil {
		d.show(func(*request) (page, error) { return page{}, err })(w, r)
		return
	}
	if r.PostForm.Has("preview") {
		d.show(func(r *request) (page, error) { return confirmPage(r, c) })(w, r)
		return
	}
	result, err := c.perform(r)
	switch {
	case err != nil:
		d.showRefusal(w, r, c, err)
	case result.Note != "" || !result.Changed:
		// A message that fades could be missed, and the usual one would not be true.
		outcome := page{Template: "outcome", Title: c.Label, Section: string(c.Kind), Still: true, Data: outcome{c, result}}
		d.show(func(*request) (page, error) { return outcome, nil })(w, r)
	default:
		http.Redirect(w, r.Request, c.Next(), http.StatusSeeOther)
	}
}

// outcome is an action that has been performed.
type outcome struct {
	*confirmation
	v1.Result
}

func (d *dashboard) showRefusal(w http.ResponseWriter, r *request, c *confirmation, err error) {
	problem := api.Problem(err, d.Logger)
	if c.Problem = problem.Detail; problem.Status < http.StatusInternalServerError {
		c.Key = uuid.NewString() // the old one would bring this refusal back, even once its cause is gone
	}
	if problem.Status == http.StatusPreconditionFailed {
		c.Problem, c.Tag = "Nothing was done, because this form is out of date. Check it, and confirm again: "+c.Problem, ""
	}
	d.show(func(r *request) (page, error) {
		p, err := confirmPage(r, c)
		p.Status = problem.Status
		return p, err
	})(w, r)
}

// Next is the page to go on to, once the action is performed.
func (c *confirmation) Next() string {
	if c.Verb == "delete" || c.Verb == "forget" {
		return root + string(c.Kind)
	}
	return c.Back()
}

func (c *confirmation) perform(r *request) (v1.Result, error) {
	ctx, write := r.Context(), service.Write{Key: c.Key, Reason: c.Form.Reason}
	switch {
	case c.Verb == "deadline" && c.Form.Deadline == "":
		return v1.Result{}, failure.BadInput.Errorf("deadline: enter a length of time, such as 30m")
	case c.Kind == agents || c.Kind == racks:
		verb := v1.MachineVerb(c.Verb)
		if c.amendsDrain() {
			verb = v1.Decommission
		}
		options := v1.MachineOptions{Note: v1.Note{Reason: write.Reason}, IfMatch: c.Tag, Deadline: c.Form.Deadline, OnDeadline: v1.OnDeadline(c.Form.OnDeadline)}
		options.Volumes = v1.VolumePolicy(c.Form.Volumes)
		result, err := r.ActOnMachines(ctx, verb, c.machineRequest(options), write.Key)
		return v1.Result{Changed: result.Changed, Note: result.Note}, err
	case c.Verb == "resign":
		handover, err := r.Resign(ctx, write)
		if handover.Leader == "" {
			return v1.Result{Changed: true, Note: "No other replica is known to lead now."}, err
		}
		return v1.Result{Changed: true}, err
	case c.Kind == cluster:
		return r.SetBrake(ctx, c.Verb == "pause", c.Tag, write)
	case c.Kind == tasks:
		return r.KillTask(ctx, c.Name, write)
	case c.Kind == volumes: // it destroys what the form listed
		result, err := r.DestroyVolumes(ctx, r.PostForm["volume"], write)
		return result.Result, err
	case c.Verb == "delete":
		return r.DeleteJob(ctx, c.Name, service.JobWrite{Write: write, IfMatch: c.Tag})
	}
	result, err := c.actOnJob(r, service.JobWrite{Write: write, IfMatch: c.Tag})
	return v1.Result{Changed: result.Changed, Note: result.Note}, err
}

func (c *confirmation) actOnJob(r *request, write service.JobWrite) (result v1.JobResult, err error) {
	action := service.JobAction{Verb: v1.JobVerb(c.Verb), Latest: c.Form.Latest}
	switch field := map[string]*int{"version": &action.Version, "run": &action.Run}[c.Field]; {
	case c.Field == "":
	case c.Form.Number == "":
		err = failure.BadInput.Errorf("%s: enter a number", c.Field)
	case field != nil:
		*field, err = wholeNumber(c.Field, c.Form.Number)
	default:
		var scale v1.ScaleRequest
		if scale, err = v1.ParseScale(c.Form.Number); err != nil {
			err = failure.BadInput.Errorf("%s: %v", c.Field, err)
		}
		action.Instances, action.Relative = scale.Instances, scale.Relative
	}
	if err != nil {
		return result, err
	}
	return r.ActOnJob(r.Context(), c.Name, action, write)
}

func (c *confirmation) machineRequest(options v1.MachineOptions) v1.MachineRequest {
	if c.Kind == racks {
		return v1.MachineRequest{Racks: []string{c.Name}, MachineOptions: options}
	}
	return v1.MachineRequest{Agents: []string{c.Name}, MachineOptions: options}
}
