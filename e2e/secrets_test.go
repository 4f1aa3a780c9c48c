package e2e

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

// refusingACLs has agents refuse the user daemon, and quote the launch as they do.
const refusingACLs = `{"permissive": false,
	"run_tasks": [{"principals": {"type": "ANY"}, "users": {"values": ["nobody", "absent"]}}],
	"access_sandboxes": [{"principals": {"type": "ANY"}, "users": {"type": "ANY"}}]}`

func TestNoFailureShowsAVariableASecretOrALogin(t *testing.T) {
	t.Parallel()
	access := devcluster.Mesos{Principal: "berth", Secret: rand.Text()}
	if mesostest.Available() {
		access.URLs = mesostest.Start(t, mesostest.Options{
			Agents: agents, Resources: agentResources, Principal: access.Principal, Secret: access.Secret,
			AgentFlags: []string{"--acls=" + refusingACLs}, UnreachableAfter: time.Hour,
		}).URLs()
	} else {
		config := localConfig()
		config.Secret, config.AgentACLs = access.Secret, refusingACLs
		c, _ := drivertest.Local(t, config)
		access.URLs = c.URLs()
	}
	w := join(t, &mesos{access: access}, 2, append(readerFlags(&world{t: t}), "--allow-users=daemon,absent")...)
	w.writeSecret("marked", markedSecret)
	w.writeSecret("rotated", markedSecret)
	w.writeSecret("login", markedLogin("registry.invalid"))

	const refusal = "is not authorized to launch task (hidden)"
	daemon, telling := fields{"user": "daemon"}, `echo "try $ONE with $PLAIN and $PASSWORD" >&2; exit 1`
	custom := fields{"executor": fields{"fetch": []fields{{"uri": program("workload"), "executable": true}}, "command": "exec ./workload executor"}}
	failures := map[string]struct {
		job  fields
		says string
	}{
		"refused":         {daemon, refusal},
		"refused-shared":  {merged(daemon, fields{"image": "registry.invalid/app", "executor": fields{"slots": 2}}), refusal},
		"refused-custom":  {merged(daemon, custom), refusal},
		"refused-login":   {merged(daemon, fields{"image": "registry.invalid/app", "docker": fields{"containerizer": "mesos", "login": "login"}}), refusal},
		"lacks-secret":    {fields{"secrets": fields{"PASSWORD": "marked", "OTHER": "absent"}}, `secret "absent" is not in`},
		"lacks-file":      {fields{"fetch": []string{w.work + "/absent"}}, "Failed to launch container"},
		"lacks-user":      {fields{"user": "absent"}, ""},
		"exits":           {nil, "Command exited with status 1"},
		"executor-quotes": {merged(custom, fields{"command": telling}), "try 1 with (hidden) and (hidden)"},
	}
	for name, failure := range failures {
		w.submit(w.batch(name, 1, "exit 1", w.marked(), failure.job))
	}
	w.submit(w.idle("sick", 1, w.marked(), fields{"health": fields{"command": `test -z "$PASSWORD"`, "interval": "1s", "grace": 0, "failures": 2}}))
	w.submit(w.idle("deployed", 1, w.marked()))
	w.submit(w.batch("rotated", 1, untilOpen("rotated")+telling, w.marked(), custom, fields{"secrets": fields{"PASSWORD": "rotated"}}))
	w.settled("deployed", 1)
	w.submit(w.idle("deployed", 1, w.marked(), daemon))
	for name, failure := range failures {
		w.await(name+" has failed", func() error { return equal(w.job(name).State, "failed") })
		w.awaitMessage(name, failure.says)
	}
	w.awaitMessage("sick", "the agent ran")
	w.await("the deploy has failed", func() error { return mentions(w.job("deployed").Deploy.Message, refusal) })

	// The leader that hears of this failure has never seen the value that the executor repeats.
	w.await("the task has started", func() error { return equal(len(w.starts("rotated")), 1) })
	w.writeSecret("rotated", "another value")
	w.killLeader()
	w.open("rotated")
	w.awaitMessage("rotated", "withheld")
	w.check(w.WaitReady(w.ctx()))
	w.expectNoMarks()
}

func TestNoFailureOfAContainerShowsAVariableASecretOrALogin(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		s := startSite(t, 1, mesostest.Options{UnreachableAfter: time.Hour}, readerFlags(&world{t: t})...)
		s.writeSecret("marked", markedSecret)
		s.writeSecret("wrong", markedLogin(mesostest.Registry))
		s.writeSecret("not-json", loginMark+" "+loginMark)
		s.writeSecret("not-a-login", `{"auths": {"registry": "`+loginMark+`"}}`)
		viaMesos := func(login string) fields { return fields{"docker": fields{"containerizer": "mesos", "login": login}} }
		failures := map[string]struct {
			job  fields
			says string
		}{
			"wrong-login":    {viaMesos("wrong"), "401 Unauthorized"},
			"broken-login":   {viaMesos("not-json"), "is not a Docker config.json"},
			"odd-login":      {merged(viaMesos("not-a-login"), fields{"executor": fields{"slots": 2}}), "is not a Docker config.json"},
			"lacks-image":    {fields{"image": s.server + ":other"}, "Failed to launch container"},
			"lacks-network":  {fields{"network": "absent"}, "Docker could not start it"},
			"executor-exits": {fields{"executor": fields{"command": "exit 1"}}, ""},
			"exits":          {nil, "Container exited with status 1"},
		}
		for name, failure := range failures {
			s.submit(s.contained("batch", name, fields{"command": "exit 1"}, s.marked(), failure.job))
		}
		for name, failure := range failures {
			s.await(name+" has failed", func() error { return equal(s.job(name).State, "failed") })
			s.awaitMessage(name, failure.says)
		}
		s.expectNoMarks()
	})
}
