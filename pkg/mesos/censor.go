package mesos

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/redact"
	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Every text from a master or an agent passes through this file before it reaches the core, a log or a caller.
// Mesos itself repeats a value only inside a quoted message or a parser's complaint, and cutQuotes removes those
// without knowing the value. An executor or a proxy may repeat one in any words, so a text about a task is also
// compared with that task's values.

const (
	// maxScanned bounds the search for quotes, and maxCompared the search for values, of which clip keeps still less.
	maxScanned  = 64 << 10
	maxCompared = 4 * maxText

	withheld = "the executor's message is withheld, because Berth cannot tell which secrets the task was given; see its stderr"
)

// cutQuotes drops the end of a text that is too long to scan, since that might lie within a quote.
func cutQuotes(text string) string { return redact.CutQuotes(text[:min(len(text), maxScanned)]) }

// censorStatus returns what may be kept of a message that cutQuotes has seen, and that was made from this status.
func (c *Config) censorStatus(message string, status *pb.TaskStatus) string {
	// A master sees a launch only to validate it. Its other updates can come for every task at once.
	byMaster := status.GetSource() == pb.TaskStatus_SOURCE_MASTER && status.GetState() != pb.TaskState_TASK_ERROR
	if byMaster || redact.IsStock(status.GetMessage()) || c.Records == nil {
		return clip(message)
	}
	task, stage := c.findTask(status.GetTaskId().GetValue())
	unknown := task == nil || stage == nil || task.Version == state.UnknownVersion
	if status.GetSource() == pb.TaskStatus_SOURCE_EXECUTOR && (unknown || stage.HasCustomExecutor() && c.secretsChanged(stage, task.LaunchedAt)) {
		return withheld
	}
	return c.censor(message, stage)
}

// findTask returns nil for what the store lacks. A launch is stored before it is sent, so any leader finds it.
func (c *Config) findTask(text string) (*state.Task, *job.Stage) {
	main, _ := state.CutMember(text)
	id, err := state.ParseTaskID(main)
	if err != nil || c.Records == nil {
		return nil, nil
	}
	records := c.Records()
	if task := records.Task(id); task != nil {
		return task, records.Stage(task)
	}
	return nil, nil
}

// censor hides the values of a stage, which may be nil, with its secrets as they are now.
func (c *Config) censor(text string, stage *job.Stage) string {
	if stage == nil || text == "" {
		return clip(text)
	}
	values := redact.Values{Variables: stage.Variables()}
	for _, file := range stage.Fetch {
		values.Secrets = append(values.Secrets, file.Credentials()...)
	}
	for _, member := range stage.Members() { // their executor has been given the values of all
		for _, name := range member.Secrets {
			if secret, err := readSecret(c.SecretsDir, name); err == nil {
				values.Secrets = append(values.Secrets, secret)
			}
		}
		if member.Docker != nil && member.Docker.Login != "" {
			login, _ := readSecret(c.SecretsDir, member.Docker.Login) // empty if it has gone
			values.Secrets = append(values.Secrets, credentials([]byte(login))...)
		}
	}
	return clip(values.Hide(clipTo(text, maxCompared)))
}

// secretsChanged reports whether the files may hold other values than a launch at some time was given.
func (c *Config) secretsChanged(stage *job.Stage, since state.Time) bool {
	for _, name := range stage.Secrets {
		info, err := os.Stat(filepath.Join(c.SecretsDir, name))
		if err != nil || state.At(changeTime(info)) > since {
			return true
		}
	}
	return false
}

// censorAnswer hides the values that went into a batch, in the answer to one of its calls.
func (e *encoder) censorAnswer(text string) string {
	var values redact.Values
	for _, b := range e.blueprints {
		values.Variables = append(values.Variables, b.whole.Variables()...)
		for _, member := range b.members {
			values.Secrets = append(values.Secrets, credentials(member.login)...)
			for _, secret := range member.secrets {
				values.Secrets = append(values.Secrets, secret.GetValue())
			}
		}
	}
	return values.Hide(cutQuotes(text))
}

// credentials returns what is secret in a Docker config: its texts, also out of base64, but not the registries' names,
// which are keys and which the cause of a failed pull needs. All of one that is not JSON is secret.
func credentials(login []byte) (found []string) {
	var config any
	if json.Unmarshal(login, &config) != nil {
		return []string{string(login)}
	}
	for rest := []any{config}; len(rest) > 0; rest = rest[1:] {
		switch value := rest[0].(type) {
		case map[string]any:
			for _, inner := range value {
				rest = append(rest, inner)
			}
		case []any:
			rest = append(rest, value...)
		case string:
			found = append(found, value)
			if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
				_, password, _ := strings.Cut(string(plain), ":")
				found = append(found, string(plain), password)
			}
		}
	}
	return found
}
