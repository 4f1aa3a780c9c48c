package state_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestMigrationCleansEveryCopyOfAMessage(t *testing.T) {
	const refusal = "Framework f is not authorized to launch task "
	for name, test := range map[string]struct{ fields, stored, want string }{
		"a quoted launch":        {"", refusal + "name: \"web\"\ncommand { ... MARK\"\n  }\n}", refusal + "(hidden)"},
		"a quote's clipped tail": {"", "it failed ... ARK MARK\"\n      value: \"MARK\"", "it failed ... (hidden)"},
		"a broken login":         {"", "Failed to parse docker config: near: MARK", "Failed to parse docker config: (hidden)"},
		"an env value":           {"env: {A: MARK-MARK, B: '1'}", "attempt 1 with MARK-MARK failed", "attempt 1 with (hidden) failed"},
		"an executor's words":    {"secrets: {A: a}, executor: {command: run}", "the password MARK is wrong", "(hidden)"},
		"an exit status":         {"secrets: {A: a}, executor: {command: run}, env: {B: '1'}", "Command exited with status 1", "Command exited with status 1"},
	} {
		spec, err := job.ParseOne([]byte("{command: serve, resources: {cpus: 1, mem: 64}, "+test.fields+"}"), "web")
		if err != nil {
			t.Fatal(err)
		}
		records := func(message string) []state.Record {
			j, failed, pending := webJob(state.RolledBack, 1, 1), webTask(1, state.Failed, state.Unchecked, 0), webTask(2, state.Pending, state.Unchecked, 0)
			j.Deploy.Message, failed.Message, pending.Message = "instance 0 failed 3 times in a row: "+message, message, message
			return []state.Record{
				j, state.NewVersion(state.Version{Job: webKey, Number: 1, Generation: 1, Spec: spec}), failed, pending,
				&state.Run{Job: webKey, Number: 1, Version: 1, State: state.RunFailed, Message: "1 of 1 task did not finish; instance 0: " + message},
				&state.Event{Seq: 1, Type: "task.failed", Job: "web", Message: message},
				&state.Event{Seq: 2, Type: "run.failed", Job: "web", Message: "run 1: instance 0: " + message},
				&state.Event{Seq: 3, Type: "deploy.paused", Job: "web", Message: j.Deploy.Message},
			}
		}
		s := loadFormat1(t, records(test.stored)...)
		groups := s.Migrate()
		messages := []string{s.JobByKey(webKey).Deploy.Message, s.Run(webKey, 1).Message}
		for task := range s.JobTasks(webKey) {
			messages = append(messages, task.Message)
		}
		for e := range s.Events(0) {
			messages = append(messages, e.Message)
		}
		for _, message := range messages {
			if strings.Contains(message, "ARK") || !strings.HasSuffix(message, test.want) {
				t.Errorf("%s: %q is left, want %q", name, message, test.want)
			}
		}
		entries := slices.Concat(state.Encode(nil, slices.Concat(groups...))...)
		if dirty := test.stored != test.want; dirty && len(entries) != len(messages)+1 || !dirty && len(entries) != 1 {
			t.Errorf("%s: %d keys are written for %d messages", name, len(entries), len(messages))
		}
		if slices.ContainsFunc(entries, func(e state.Entry) bool { return bytes.Contains(e.Value, []byte("ARK")) }) {
			t.Errorf("%s: the mark is written again", name)
		}
		if again := loadFormat1(t, records(test.want)...).Migrate(); len(again) != 1 {
			t.Errorf("%s: a migration that resumes writes %d records", name, len(again))
		}
	}
}

func TestMigrationCleansTheEventsOfAJobThatHasGone(t *testing.T) {
	s := loadFormat1(t, &state.Event{Seq: 1, Type: "task.failed", Job: "gone", Message: "not authorized to launch task name: \"gone\"\nvalue: \"MARK\""})
	s.Migrate()
	if got := slices.Collect(s.Events(0))[0].Message; got != "not authorized to launch task (hidden)" {
		t.Error(got)
	}
}
