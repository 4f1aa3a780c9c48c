package mesos

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// endpoint is where an agent listens. Its scheme is the master's, because the agent list names none.
type endpoint struct{ scheme, ip, port string }

// describe is shared by offers and surveys, which must agree on every field that both know.
func (c *Config) describe(id, host string, attributes []*pb.Attribute, at endpoint) (state.Agent, error) {
	if id == "" || host == "" {
		return state.Agent{}, errors.New("the agent's ID or host name is empty")
	}
	agent := state.Agent{ID: id, Host: validText(host), Rack: c.DefaultRack, IP: at.ip}
	if at.ip != "" {
		name := at.ip
		if at.scheme == "https" {
			name = agent.Host // certificates are issued for names
		}
		agent.URL = at.scheme + "://" + net.JoinHostPort(name, at.port)
	}
	if len(attributes) > 0 {
		agent.Attributes = make(map[string][]string, len(attributes))
	}
	for _, attribute := range attributes {
		name := validText(attribute.GetName())
		agent.Attributes[name] = appendValues(agent.Attributes[name], attribute)
	}
	if racks := agent.Attributes[c.RackAttribute]; len(racks) > 0 && racks[0] != "" {
		agent.Rack = racks[0]
	}
	return agent, nil
}

func appendValues(values []string, attribute *pb.Attribute) []string {
	switch attribute.GetType() {
	case pb.Value_SCALAR:
		values = append(values, strconv.FormatFloat(attribute.GetScalar().GetValue(), 'f', -1, 64))
	case pb.Value_RANGES:
		for _, r := range attribute.GetRanges().GetRange() {
			values = append(values, fmt.Sprintf("[%d-%d]", r.GetBegin(), r.GetEnd()))
		}
	case pb.Value_SET:
		for _, item := range attribute.GetSet().GetItem() {
			values = append(values, validText(item))
		}
	default:
		values = append(values, validText(attribute.GetText().GetValue()))
	}
	return values
}

func window(u *pb.Unavailability) state.Window {
	if u == nil {
		return state.Window{}
	}
	w := state.Window{Start: state.At(time.Unix(0, u.GetStart().GetNanoseconds())), End: state.Never}
	if u.Duration != nil {
		w.End = w.Start.Add(time.Duration(u.Duration.GetNanoseconds()))
	}
	return w
}
