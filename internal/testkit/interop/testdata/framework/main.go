// Command framework runs one shell command on a master's first offer, and prints the task's states.
//
// Usage: framework MASTER COMMAND, with PRINCIPAL and SECRET in the environment.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

func main() {
	ctx, principal := context.Background(), os.Getenv("PRINCIPAL")
	master := httpsched.NewCaller(httpcli.New(
		httpcli.Endpoint(os.Args[1]+"/api/v1/scheduler"),
		httpcli.Do(httpcli.With(httpcli.BasicAuth(principal, os.Getenv("SECRET")))),
	))
	events, err := master.Call(ctx, calls.Subscribe(&mesos.FrameworkInfo{User: "nobody", Name: "mesos-go", Principal: &principal}))
	check(err)
	var framework string
	send := func(call *scheduler.Call) {
		check(calls.CallNoData(ctx, master, call.With(calls.Framework(framework))))
	}
	for {
		var event scheduler.Event
		check(events.Decode(&event))
		switch event.GetType() {
		case scheduler.Event_SUBSCRIBED:
			framework = event.Subscribed.FrameworkID.Value
		case scheduler.Event_OFFERS:
			send(calls.Suppress())
			offer := event.Offers.Offers[0]
			send(calls.Accept(calls.OfferOperations{calls.OpLaunch(mesos.TaskInfo{
				Name: "task", TaskID: mesos.TaskID{Value: "task"}, AgentID: offer.AgentID,
				Resources: offer.Resources, Command: &mesos.CommandInfo{Value: &os.Args[2]},
			})}.WithOffers(offer.ID)))
		case scheduler.Event_UPDATE:
			status := event.Update.Status
			fmt.Println(status.GetState())
			if status.GetState() != mesos.TASK_STARTING && status.GetState() != mesos.TASK_RUNNING {
				return
			}
			send(calls.Acknowledge(status.AgentID.Value, status.TaskID.Value, status.UUID))
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
