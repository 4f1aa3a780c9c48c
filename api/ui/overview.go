package ui

import (
	"cmp"
	"math"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// The picture of the cluster gives up detail as the cluster grows, so that it stays one to take in at a glance.
const (
	maxNamedAgents = 48  // beyond this, an agent is a small square
	maxDrawnAgents = 800 // beyond this, only racks are drawn
	maxRackBoxes   = 36  // beyond this, a rack is one tile
	maxRackTiles   = 300
	maxAttention   = 6
	recentEvents   = 8
)

type overview struct {
	v1.Status
	Urgent   some[v1.Attention]
	Picture  picture
	Events   []v1.Event
	Failover []v1.Event // the latest, if any
	Buttons  []button
}

// picture has either boxes that hold agents, or one tile for each rack.
type picture struct {
	Boxes []rackBox
	Tiles some[v1.Rack]
}

type rackBox struct {
	v1.Rack
	Tiles agentTiles
}

type agentTiles struct {
	Items []v1.Agent
	Small bool
}

func overviewPage(r *request) (page, error) {
	status, err := r.Status(r.Context())
	if err != nil {
		return page{}, err
	}
	o := overview{Status: status}
	o.Urgent = first(maxAttention, o.Attention)
	o.Urgent.More = o.AttentionTotal - len(o.Urgent.Items)
	o.Events = r.latestEvents(v1.EventQuery{Tail: recentEvents})
	o.Failover = r.latestEvents(v1.EventQuery{Type: electedEvent, Tail: 1})
	if o.Brake != nil {
		o.Buttons = r.buttons(cluster, "", "resume")
	} else {
		o.Buttons = r.buttons(cluster, "", "pause")
	}
	o.Picture, err = r.picture()
	return page{Template: "overview", Title: "Overview", Section: "overview", Data: o}, err
}

func (r *request) picture() (p picture, err error) {
	v, agents := r.view.Quiet(), r.view.State.AgentCount()
	racks := v.Racks(r.Context(), v1.RackQuery{Page: v1.Page{Limit: math.MaxInt}}).Items
	if len(racks) > maxRackBoxes {
		if len(racks) > maxRackTiles {
			// Those that are left out should be the ones that need no look.
			slices.SortStableFunc(racks, func(a, b v1.Rack) int { return cmp.Compare(outOfService(b), outOfService(a)) })
		}
		return picture{Tiles: first(maxRackTiles, racks)}, nil
	}
	for _, rack := range racks {
		box := rackBox{Rack: rack}
		if agents <= maxDrawnAgents {
			if box.Tiles, err = r.agentTiles(rack.ID, agents > maxNamedAgents); err != nil {
				return p, err
			}
		}
		p.Boxes = append(p.Boxes, box)
	}
	return p, nil
}

func outOfService(rack v1.Rack) int { return rack.Agents.Total - rack.Agents.Active }

func (r *request) agentTiles(rack string, small bool) (agentTiles, error) {
	list, err := r.view.Quiet().Agents(r.Context(), v1.AgentQuery{Rack: rack, Page: v1.Page{Limit: maxDrawnAgents}})
	return agentTiles{list.Items, small}, err
}
