package mesostest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/user"
	"strings"
	"syscall"
	"testing"
)

type id struct {
	Value string `json:"value"`
}

type offer struct {
	ID       id
	AgentID  id `json:"agent_id"`
	Hostname string
	URL      struct {
		Address struct {
			IP   string
			Port int
		}
	}
}

type event struct {
	Subscribed struct {
		FrameworkID id `json:"framework_id"`
	}
	Offers struct{ Offers []offer }
}

func TestATaskRunsOutlivesItsAgentAndEndsWithTheCluster(t *testing.T) {
	c := Start(t, Options{Principal: "berth", Secret: "open sesame"})
	stream := post(c, "", object{"type": "SUBSCRIBE", "subscribe": object{
		"framework_info": object{"name": "test", "user": "nobody", "principal": "berth", "checkpoint": true},
	}})
	events := bufio.NewReader(stream.Body)
	framework := nextEvent(c, events).Subscribed.FrameworkID
	var offers []offer
	for len(offers) == 0 {
		offers = nextEvent(c, events).Offers.Offers
	}
	if offers[0].Hostname != "agent-1" {
		t.Errorf("the offer is from %q, want agent-1", offers[0].Hostname)
	}

	// The background process leaves the task's session, directory and parent, which makes it the hardest kind to find.
	command := `(cd /; setsid sleep 600 & echo $(id -un) $!); sleep 600`
	post(c, stream.Header.Get("Mesos-Stream-Id"), launchCall(framework, offers[0], command))
	var ranAs string
	var pid int
	c.await(func() error {
		stdout, err := readStdout(c, framework, offers[0])
		if err == nil {
			_, err = fmt.Sscanf(stdout, "%s %d\n", &ranAs, &pid)
		}
		return err
	})
	if want := taskUser(c); ranAs != want {
		t.Errorf("the task ran as %s, want %s", ranAs, want)
	}

	c.Agents[0].Kill()
	c.WaitForAgents(0)
	if err := syscall.Kill(pid, 0); err != nil {
		t.Errorf("the task's process ended with its agent: %v", err)
	}
	c.Close()
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the task's process outlived the cluster: probing it gave %v", err)
	}
}

func launchCall(framework id, o offer, command string) object {
	task := object{
		"name": "task", "task_id": id{"task"}, "agent_id": o.AgentID, "command": object{"value": command},
		"resources": []object{{"name": "cpus", "type": "SCALAR", "scalar": object{"value": 1}}},
	}
	return object{"type": "ACCEPT", "framework_id": framework, "accept": object{
		"offer_ids":  []id{o.ID},
		"operations": []object{{"type": "LAUNCH", "launch": object{"task_infos": []object{task}}}},
	}}
}

func post(c *Cluster, streamID string, call object) *http.Response {
	c.t.Helper()
	request, err := http.NewRequest(http.MethodPost, c.URL()+"/api/v1/scheduler", bytes.NewReader(c.marshal(call)))
	c.check(err)
	if streamID != "" {
		request.Header.Set("Mesos-Stream-Id", streamID)
	}
	response, err := c.send(&http.Client{Timeout: patience}, request)
	c.check(err)
	c.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode >= http.StatusMultipleChoices {
		reason, _ := io.ReadAll(response.Body)
		c.t.Fatalf("%s: %s: %s", call["type"], response.Status, reason)
	}
	return response
}

func nextEvent(c *Cluster, events *bufio.Reader) (e event) {
	c.t.Helper()
	var size int
	_, err := fmt.Fscanln(events, &size)
	c.check(err)
	record := make([]byte, size)
	_, err = io.ReadFull(events, record)
	c.check(err)
	c.check(json.Unmarshal(record, &e))
	return e
}

func readStdout(c *Cluster, framework id, o offer) (string, error) {
	url := fmt.Sprintf("http://%s:%d/files/download?path=/frameworks/%s/executors/task/runs/latest/stdout",
		o.URL.Address.IP, o.URL.Address.Port, framework.Value)
	request, err := http.NewRequest(http.MethodGet, url, nil)
	c.check(err)
	response, err := c.send(client, request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("reading stdout: %s", response.Status)
	}
	var stdout strings.Builder
	_, err = io.Copy(&stdout, response.Body)
	return stdout.String(), err
}

func taskUser(c *Cluster) string {
	if os.Geteuid() == 0 {
		return "nobody"
	}
	current, err := user.Current()
	c.check(err)
	return current.Username
}
