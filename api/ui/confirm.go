package ui

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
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
	// Tag names the subject as it was when the form was first shown. The action is refused if that has changed.
	Tag     string
	Intent  *v1.Intent // of a host or rack
	Problem string

	Preview    *drainPreview
	JobPreview *jobPreview
	Held       some[v1.Held]
	// Volumes are those to destroy, or some of those on the host or rack to decommission.
	Volumes []v1.Volume
}

type form struct {
	Reason, Number, Deadline, OnDeadline, Volumes string
	Latest                                        bool
}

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
	c := &confirmation{Kind: kind(r.PathValue("kind")), Verb: r.PathValue("verb"), Name: r.URL.Query().Get("name")}
	var known bool
	if c.action, known = actions[c.Kind][c.Verb]; !known {
		return nil, failure.NotFound.Errorf("%q is not something to do to %s", c.Verb, c.Kind)
	}
	if c.Kind != cluster && c.Name == "" {
		return nil, failure.BadInput.Errorf("the address does not name what to %s", c.Verb)
	}
	if err := r.ParseForm(); err != nil {
		return nil, failure.BadInput.Errorf("the form cannot be read: %v", err)
	}
	// Only the number may come from a link: nobody else fills in a deadline that kills.
	posted := func(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }
	c.Form = form{posted("reason"), strings.TrimSpace(r.Form.Get("number")), posted("deadline"), posted("on_deadline"), posted("volumes"), posted("latest") != ""}
	c.Key, c.Tag = cmp.Or(posted("key"), uuid.NewString()), posted("tag")
	return c, r.Require(permission(c.Kind, c.Verb))
}

func confirm(r *request) (page, error) {
	c, err := readConfirmation(r)
	if err != nil {
		return page{}, err
	}
	return confirmPage(r, c)
}

func confirmPage(r *request, c *confirmation) (page, error) {
	if err := c.describe(r); err != nil {
		return page{}, err
	}
	if err := c.preview(r); err != nil {
		c.Problem = cmp.Or(c.Problem, "there is no preview: "+err.Error())
	}
	return page{Template: "confirm", Title: c.Label + " " + c.Subject, Section: string(c.Kind), Still: true, Data: c}, nil
}

// describe finds the subject, and fills in the number that the action has by default.
func (c *confirmation) describe(r *request) error {
	switch v := r.view.Quiet(); c.Kind {
	case jobs:
		j, err := v.Job(r.Context(), c.Name, true)
		if c.Subject, c.Tag = j.Name, cmp.Or(c.Tag, j.Tag); c.Verb == "rollback" && j.Kind.Finishes() {
			c.Explain = explainBatchRollback(j)
		} else if (c.Verb == "stop" || c.Verb == "delete") && v.KeptVolumes(c.Name, 0) > 0 {
			c.Explain += explainKeptData
		}
		if usual, has := map[string]int{"instances": j.Instances, "run": j.Run}[c.Field]; has {
			c.Form.Number = cmp.Or(c.Form.Number, strconv.Itoa(usual))
		}
		return err
	case tasks:
		task, err := v.Task(c.Name)
		c.Subject = taskName(task)
		return err
	case volumes:
		var err error
		c.Subject = c.Name
		c.Volumes, err = r.withSiblings(c.Name)
		return err
	case agents:
		agent, err := v.Agent(r.Context(), c.Name)
		c.Subject, c.Intent, c.Tag = agent.Host, agent.Intent, cmp.Or(c.Tag, agent.Tag)
		c.findVolumes(r, v1.VolumeQuery{Host: agent.Host})
		return cmp.Or(err, c.checkDrain(agent.Drain))
	case racks:
		rack, err := v.Rack(r.Context(), c.Name)
		c.Subject, c.Intent, c.Tag = "rack "+rack.ID, rack.Intent, cmp.Or(c.Tag, rack.Tag)
		c.findVolumes(r, v1.VolumeQuery{Rack: rack.ID})
		return cmp.Or(err, c.checkDrain(rack.Drain))
	}
	c.Tag = cmp.Or(c.Tag, scheduler.BrakeTag(r.view.State.Control().Brake))
	if c.Subject = "Berth"; c.Verb == "resign" {
		c.Subject = "leadership"
	}
	return nil
}

// findVolumes prepares a drain's choice about volumes. It starts from the policy in force, so that the form changes only what the user does.
func (c *confirmation) findVolumes(r *request, q v1.VolumeQuery) {
	if c.Verb != "decommission" && c.Verb != "volumes" {
		return
	}
	if c.Volumes = r.someVolumes(q).Items; c.Form.Volumes == "" && c.Intent != nil {
		c.Form.Volumes = string(c.Intent.Volumes)
	}
}

// amendsDrain reports whether the action changes one setting of a decommission that is under way.
func (c *confirmation) amendsDrain() bool { return c.Verb == "deadline" || c.Verb == "volumes" }

// checkDrain keeps such an action from beginning a decommission, which is what the command would do.
func (c *confirmation) checkDrain(drain *v1.Drain) error {
	if c.amendsDrain() && drain == nil {
		return failure.Conflict.Errorf("%s is not being decommissioned, so there is nothing to set %s for", c.Subject,
			map[string]string{"deadline": "a deadline", "volumes": "a volume policy"}[c.Verb])
	}
	return nil
}
