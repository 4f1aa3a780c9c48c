package api

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestEventsCarryOnWithoutGapOrRepeatWhenTheirReplicaShutsDown(t *testing.T) {
	f := start(t)
	f.put("job-0", once)
	first := f.listen()
	var seen []string
	err := f.as("read", first.URL).FollowEvents(f.ctx, v1.EventQuery{Type: "job.create"}, func(e v1.Event) error {
		if seen = append(seen, e.Job); len(seen) == 4 {
			return io.EOF
		}
		if len(seen) == 2 {
			f.check(first.Config.Shutdown(f.ctx))
		}
		f.put(fmt.Sprint("job-", len(seen)), once)
		return nil
	})
	same(t, []any{seen, errors.Is(err, io.EOF)}, []any{[]string{"job-0", "job-1", "job-2", "job-3"}, true})
}

func TestACursorOutsideTheLogIsToldWhatItMissed(t *testing.T) {
	f := start(t)
	stream := bufio.NewReader(f.open("read", "GET /v1/events?after=1", "", "Last-Event-ID", "2").Body)
	same(t, must(stream.ReadString('\n'))(t), "id: 3\n")
	same(t, len(must(f.Events(f.ctx, v1.EventQuery{Type: "agent", Tail: 3}))(t).Items), 3)

	f.with(func() {
		f.stored = f.stored.Snapshot()
		f.stored.Apply(state.Change{Record: &state.Event{Seq: 1}, Delete: true})
		f.stored.Apply(state.Change{Record: &state.Event{Seq: 2}, Delete: true})
	})
	f.send("read", "GET /v1/event-log?after=1", "").is(200, v1.EventsMissed, "events 2 to 2", `"seq":3`)
	f.send("read", "GET /v1/event-log?after=2", "").is(200).lacks(v1.EventsMissed)
	f.send("read", "GET /v1/event-log?after=999", "").is(200, v1.EventsMissed, "restored", `"seq":3`)
}

func TestAReplicaThatLosesEtcdEndsItsWatches(t *testing.T) {
	f := start(t)
	events := f.open("read", "GET /v1/events", "").Body
	f.with(func() { f.noEtcd = true })
	if _, err := io.Copy(io.Discard, events); err == nil || f.ctx.Err() != nil {
		t.Errorf("got %v", err)
	}
}

func TestEndpointsListReadyServiceTasksWithTheirPorts(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.put("batch", once)
	f.put("unchecked", `{command: x, ports: 1, health: {tcp: true}, resources: {cpus: 1, mem: 64}}`)
	task := f.tasks(v1.TaskQuery{Job: "web"})[0]
	list := must(f.Endpoints(f.ctx, ""))(t)
	ip := "127.0.0." + task.Agent[1:]
	same(t, len(list.Items), 2)
	same(t, list.Items[0], v1.Endpoint{
		Job: "web", Task: task.ID, Version: 1, Host: task.Host, IP: ip, Rack: task.Rack, Ports: task.Ports,
		NamedPorts: map[string]uint16{"http": task.Ports[0], "metrics": task.Ports[1]}, Labels: map[string]string{"app.tier": "front"},
	})
	f.send("read", "GET /v1/endpoints?limit=1&after="+task.ID, "").is(200, list.Items[1].Task, list.Tag, `"next":""`).lacks(task.ID)
	f.send("read", "GET /v1/endpoints?wait=10ms&tag="+list.Tag, "").is(304)

	target := must(f.Targets(f.ctx, v1.TargetQuery{Port: "metrics"}))(t)[0]
	same(t, []string{target.Targets[0], target.Labels["__meta_berth_label_app_tier"]}, []string{fmt.Sprint(ip, ":", task.Ports[1]), "front"})
	f.send("read", "GET /v1/prometheus/targets?port=other", "").is(200, "[]")
}

func TestEndpointsAndTargetsKeepAnyLabelAsText(t *testing.T) {
	f := start(t)
	f.put("odd", `{command: x, instances: 2, ports: [{}, {name: admin}], labels: {'a"b': '}\ "é'}, resources: {cpus: 1, mem: 64}}`)
	f.put("portless", `{command: x, resources: {cpus: 1, mem: 64}}`)
	const value = `}\ "é`
	list := must(f.Endpoints(f.ctx, ""))(t).Items
	second := list[1]
	same(t, []any{second.Labels, second.NamedPorts, list[2].Ports}, []any{map[string]string{`a"b`: value}, map[string]uint16{"admin": second.Ports[1]}, []uint16{}})
	same(t, must(f.Targets(f.ctx, v1.TargetQuery{}))(t)[1:], []v1.TargetGroup{{
		Targets: []string{fmt.Sprint(second.IP, ":", second.Ports[0])},
		Labels: map[string]string{
			"__meta_berth_job": "odd", "__meta_berth_instance": "1", "__meta_berth_host": second.Host, "__meta_berth_rack": second.Rack,
			"__meta_berth_version": "1", "__meta_berth_label_a_b": value,
		},
	}})
}

func TestAWatchOfEndpointsSeesEachChangeAcrossReplicas(t *testing.T) {
	f := start(t)
	first := f.listen()
	var sizes []int
	err := f.as("read", first.URL).WatchEndpoints(f.ctx, "web", func(list v1.Endpoints) error {
		switch sizes = append(sizes, len(list.Items)); len(sizes) {
		case 1:
			f.put("other", web)
			f.put("web", web)
		case 2:
			f.check(first.Config.Shutdown(f.ctx))
			must(f.ScaleJob(f.ctx, "web", v1.ScaleRequest{Instances: 1}))(t)
			f.pass(time.Second)
		default:
			return io.EOF
		}
		return nil
	})
	same(t, []any{sizes, errors.Is(err, io.EOF)}, []any{[]int{0, 2, 1}, true})
}

func TestLogsAreReadWholeOrFromAnOffsetOrByTheirLastLines(t *testing.T) {
	f := start(t)
	f.put("batch", once)
	id := f.tasks(v1.TaskQuery{})[0].ID
	f.with(func() { f.output[id+"stdout"], f.output[id+"stderr"] = "one\n<b>two</b>\nthree\n", "no newline" })
	for query, want := range map[v1.LogQuery]string{
		{}: "one\n<b>two</b>\nthree\n", {Offset: 15}: "three\n", {Offset: 99}: "", {Tail: 2}: "<b>two</b>\nthree\n",
		{Tail: 9}: "one\n<b>two</b>\nthree\n", {Stream: "stderr", Tail: 1}: "no newline",
	} {
		var got bytes.Buffer
		f.check(f.Logs(f.ctx, id, query, &got))
		same(t, got.String(), want)
	}
	header := f.send("read", "GET /v1/tasks/"+id+"/logs?tail=1", "").header
	same(t, []string{header.Get("Content-Type"), header.Get("X-Content-Type-Options"), header.Get(v1.LogOffsetHeader)}, []string{"text/plain; charset=utf-8", "nosniff", "15"})
}

func TestFollowingALogWaitsForItsTaskAndEndsWithIt(t *testing.T) {
	f := start(t)
	must(f.Pause(f.ctx, v1.Note{}))(t)
	f.put("batch", once)
	id := f.tasks(v1.TaskQuery{})[0].ID
	f.send("read", "GET /v1/tasks/"+id+"/logs", "").is(425, "still pending")
	polled, polling := io.Pipe()
	go func() { polling.CloseWithError(f.Logs(f.ctx, id, v1.LogQuery{Follow: true}, polling)) }()

	f.with(func() { f.output[id+"stdout"] = "starting\n" })
	must(f.Resume(f.ctx, v1.Note{}))(t)
	f.pass(time.Second)
	followers := []*bufio.Reader{bufio.NewReader(polled), bufio.NewReader(f.open("read", "GET /v1/tasks/"+id+"/logs?follow=true", "").Body)}
	for _, follower := range followers {
		same(t, must(follower.ReadString('\n'))(t), "starting\n")
	}
	f.with(func() { f.output[id+"stdout"] += "its last words\n" })
	f.end(must(f.Task(f.ctx, id))(t), protocol.Finished)
	for _, follower := range followers {
		same(t, string(must(io.ReadAll(follower))(t)), "its last words\n")
	}
}

func TestATokenHasOnlySoManyStreams(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.Lanes[limit.Stream].Token = 1 }))
	open := f.open("read", "GET /v1/events", "")
	f.send("read", "GET /v1/events", "").is(429, "limit")
	f.send("read", "GET /v1/endpoints?tag=x", "").is(429)
	f.send("read", "GET /v1/endpoints", "").is(200)
	f.send("deploy", "GET /v1/events", "").is(200)
	many := "GET /v1/endpoints?tag=x&jobs=web"
	f.send("operate", many, "").is(200)
	for i := range 49 {
		many += fmt.Sprint(",job-", i)
	}
	f.send("operate", many, "").is(429, "streams open")
	open.Body.Close()
	for f.send("read", "GET /v1/events", "").status != 200 {
		time.Sleep(10 * time.Millisecond)
	}
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	failed := make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		paced, block := &pacedWriter{w, http.NewResponseController(w), 50 * time.Millisecond}, make([]byte, 1<<20)
		var err error
		for err == nil {
			_, err = paced.Write(block)
		}
		failed <- err
	}))
	defer server.Close()
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))(t)
	defer conn.Close()
	must(io.Copy(conn, strings.NewReader("GET / HTTP/1.1\r\nHost: a\r\n\r\n")))(t)
	if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
