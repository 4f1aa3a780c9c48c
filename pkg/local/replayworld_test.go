package local

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

var notReplayed = map[string]string{
	"02-failures":           "needs real processes, and has tests of its own",
	"03-kill-http-executor": "the local cluster behaves like agents with default flags",
	"08-custom-executor":    "needs real processes, and has tests of its own",
	"10-auth":               "the local cluster has one principal and no ACLs",
	"10-health":             "needs real processes, and has tests of its own",
	"11-three-masters":      "the local cluster has one master",
}

var notImplemented = regexp.MustCompile(`/api/v1/nope|GET_EXECUTORS|GET_MAINTENANCE_STATUS`)

// difference names a task whose updates are not compared after a time, or a client that is left out.
type difference struct {
	after float64
	name  string
}

var differences = map[string]difference{
	"03-kill":              {0, "early"},            // killed before it started, and simulated tasks start at once
	"04-change-info":       {0, "B3"},               // changes its principal, and the local cluster has only one
	"05-reconcile":         {0, "fresh"},            // reconciled before it started
	"09-agent-unreachable": {12, "ends-while-away"}, // its result died with the agent's process; local agents have none
}

// note does to the cluster what the transcript's author did to the real one.
func (r *replay) note(l line) {
	c := r.cluster
	verb, name, _ := strings.Cut(strings.Replace(l.Text, " to ", " ", 1), " ")
	switch {
	case l.Text == "client closes its stream":
		client := r.clients[l.Who]
		client.response.Body.Close()
		eventually(r.t, "the master notices", func() (noticed bool) {
			c.locked(func() { f := c.frameworks[client.id.GetValue()]; noticed = f == nil || f.stream == nil })
			return noticed
		})
	case strings.HasPrefix(l.Text, "no OFFERS within"):
		c.locked(c.allocateChanged)
		if slices.ContainsFunc(r.pending(r.clients[l.Who]), func(e *pb.SchedulerEvent) bool { return len(e.Offers.GetOffers()) > 0 }) {
			r.fail("got offers")
		}
	case strings.HasPrefix(l.Text, "simulated reboot"):
		c.locked(func() { c.crash(c.agents[0]) })
	case l.Text == "SIGKILL to master":
		c.StopMaster()
	case l.Text == "start master":
		c.RestartMaster(0)
	case verb == "start":
		r.startAgent(name, l.Flags)
	case r.hosts[name] != "":
		c.locked(func() { r.signalAgent(verb, c.agentsByID[r.hosts[name]]) })
	}
}

func (r *replay) signalAgent(signal string, a *agent) {
	switch signal {
	case "SIGKILL":
		r.cluster.disconnectAgent(a)
	case "SIGSTOP":
		a.muted = true
	case "SIGCONT":
		r.cluster.reregister(a)
	case "SIGUSR1":
		check(r.t, r.cluster.removeAgent(a, "the agent unregistered"))
	}
}

var estimate = regexp.MustCompile(`"key":"resources","value":"([^"]*)"`)

func (r *replay) startAgent(name string, flags []string) {
	flag := map[string]string{}
	for _, text := range flags {
		key, value, _ := strings.Cut(text, "=")
		flag[key] = value
	}
	spec := Agent{Host: flag["--hostname"], Resources: flag["--resources"], Attributes: flag["--attributes"]}
	if match := estimate.FindStringSubmatch(flag["--modules"]); match != nil {
		spec.Revocable = match[1]
	}
	r.cluster.locked(func() { // Mesos's default ports
		r.cluster.config.FirstPort, r.cluster.config.PortsPerAgent = 31000-1001*len(r.hosts), 1001
	})
	switch dir := flag["--work_dir"]; {
	case r.dirs[dir] != "":
		_ = r.cluster.Reconnect(r.dirs[dir]) // one that is gone stays out
	case r.hosts[name] != "":
		r.dirs[dir] = must(r.cluster.ReplaceAgent(spec.Host))
	default:
		r.dirs[dir] = must(r.cluster.AddAgent(spec))
	}
	r.hosts[name] = r.dirs[flag["--work_dir"]]
}

// provoke stands in for the causes that a simulated cluster lacks: processes that exit, and timeouts of the master.
func (r *replay) provoke(client *replayClient, want *pb.SchedulerEvent) {
	c, status := r.cluster, want.Update.GetStatus()
	c.locked(func() {
		var t *task
		if f := c.frameworks[client.id.GetValue()]; f != nil {
			t = f.tasks[taskOf(want)]
		}
		switch lost := c.agentsByID[r.ids[status.GetAgentId().GetValue()+want.Failure.GetAgentId().GetValue()]]; {
		case status.GetMessage() == "health check timed out", want.Failure != nil && lost.standing == recovered:
			c.markUnreachable(lost)
		case want.Rescind != nil && strings.Contains(strings.Join(r.lines[0].Flags, " "), "--offer_timeout"):
			c.rescind(c.offers[r.ids[want.Rescind.OfferId.GetValue()]])
		case want.InverseOffers != nil:
			c.allocateChanged()
		case t != nil && status.GetState() == finished:
			c.exited(t, 0)
		case t != nil && status.GetMessage() == "Command exited with status 1":
			c.exited(t, syscall.WaitStatus(1<<8))
		}
	})
}

// opening is the part of a message that names the cause.
func opening(message string) string {
	words := strings.Fields(recordedID.ReplaceAllString(message, "ID"))
	if strings.HasPrefix(message, "Total resources") || strings.HasPrefix(message, "Resource '") {
		return words[0]
	}
	return strings.Join(words[:min(len(words), 5)], " ")
}

// gist is what must be equal in a recorded event and ours.
func gist(event *pb.SchedulerEvent) string {
	s := event.Update.GetStatus()
	if s == nil {
		return fmt.Sprint(event.GetType(), event.Error, event.Rescind, event.RescindInverseOffer, event.Failure)
	}
	message := opening(s.GetMessage())
	if s.GetState() == wasKilled {
		message = "" // how the process took the signal
	}
	return fmt.Sprintf("%q on %q: %v from %v, reason %v: %s", s.TaskId.GetValue(), s.AgentId.GetValue(), s.State, s.Source, s.Reason, message)
}

func sortedTexts[M fmt.Stringer](messages []M) []string {
	var texts []string
	for _, m := range messages {
		texts = append(texts, m.String())
	}
	slices.Sort(texts)
	return texts
}

func offerGist(offer *pb.Offer) string {
	return fmt.Sprint(sortedTexts(offer.GetResources()), offer.GetAttributes(), offer.GetAllocationInfo(), offer.GetUnavailability(),
		sortedTexts(offer.GetExecutorIds()))
}

func responseGist(response *pb.MasterResponse) []string {
	facts := []string{response.GetType().String()}
	for _, a := range response.GetAgents.GetAgents() {
		facts = append(facts, fmt.Sprint(a.AgentInfo.Id, a.GetActive(), a.GetDeactivated(), a.AgentInfo.Attributes,
			sortedTexts(a.AgentInfo.Resources), sortedTexts(a.TotalResources), len(a.AllocatedResources)))
	}
	for _, a := range response.GetAgents.GetRecoveredAgents() {
		facts = append(facts, fmt.Sprint("recovered ", a.Id, sortedTexts(a.Resources)))
	}
	for list, tasks := range map[string][]*pb.Task{"live": response.GetTasks.GetTasks(), "completed": response.GetTasks.GetCompletedTasks()} {
		for _, t := range tasks {
			facts = append(facts, fmt.Sprint(list, t.TaskId, t.FrameworkId, t.AgentId, t.State, sortedTexts(t.Resources)))
		}
	}
	slices.Sort(facts)
	return facts
}

func (r *replay) compareResponses(ours, recorded []byte) {
	var got, want pb.MasterResponse
	check(r.t, lenient.Unmarshal(ours, &got))
	check(r.t, lenient.Unmarshal(recorded, &want))
	if got, want := responseGist(&got), responseGist(&want); !slices.Equal(got, want) {
		r.fail("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
