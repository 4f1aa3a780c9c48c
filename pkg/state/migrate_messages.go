package state

import (
	"cmp"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/redact"
)

// Format 1 stored what Mesos said as it came, with any variables and secrets that it quoted: in a task, and from there
// in the run, the deploy and the events that tell of that task.

// format1Clip is what format 1 put in place of the middle of a long message.
const format1Clip = " ... "

// messageCleaner cleans the messages of one job. Cleaning a message again changes nothing, so a migration can resume.
type messageCleaner struct {
	values redact.Values
	// opaque says that an executor of the job's own was given secrets. It may have repeated them in any words,
	// and their values are not known here.
	opaque  bool
	cleaned map[string]string
}

// cleanerOf accepts nil, for a job that has gone.
func (s *State) cleanerOf(j *Job) *messageCleaner {
	c := &messageCleaner{cleaned: map[string]string{}}
	if j == nil {
		return c
	}
	for v := range s.Versions(j.Key) {
		for _, stage := range v.Stages {
			c.values.Variables = append(c.values.Variables, stage.Variables()...)
			c.opaque = c.opaque || len(stage.Secrets) > 0 && stage.HasCustomExecutor()
		}
	}
	return c
}

// ofTask cleans a message that may be an executor's from its first word.
func (c *messageCleaner) ofTask(message string) string {
	if redact.IsStock(message) || message == format1GivenUp {
		return message
	} else if c.opaque {
		return redact.Hidden
	}
	cleaned, known := c.cleaned[message]
	if !known {
		cleaned = message
		if head, _, clipped := strings.Cut(message, format1Clip); clipped && redact.QuoteAt(message) > len(head) {
			cleaned = head + format1Clip + redact.Hidden // the quote may have begun in what is missing
		}
		cleaned = c.values.Hide(redact.CutQuotes(cleaned))
		c.cleaned[message] = cleaned
	}
	return cleaned
}

// ofSummary cleans a message of Berth's, in which a task's may follow a colon.
func (c *messageCleaner) ofSummary(message string) string {
	if own, tasks, found := strings.Cut(message, ": "); found {
		return own + ": " + c.ofTask(tasks)
	}
	return message
}

// cleanMessages returns the records whose messages must change.
func (s *State) cleanMessages() (changed []Record) {
	logged := map[string]bool{}
	for e := range s.Events(0) {
		logged[e.Job] = true
	}
	cleaners := map[string]*messageCleaner{}
	for j := range s.AllJobs() {
		c := s.cleanerOf(j)
		if changed = s.cleanJob(changed, j, c); logged[j.Key.Name] && (cleaners[j.Key.Name] == nil || !j.Deleted) {
			cleaners[j.Key.Name] = c
		}
	}
	unknown := s.cleanerOf(nil)
	for e := range s.Events(0) {
		c, next := cmp.Or(cleaners[e.Job], unknown), *e
		switch subject, _, _ := strings.Cut(e.Type, "."); {
		case e.Type == "task.failed" || e.Type == "task.lost" || subject == "mesos":
			next.Message = c.ofTask(e.Message)
		case e.Type == "run.failed" || e.Type == "deploy.rolling_back":
			if own, summary, found := strings.Cut(e.Message, ": "); found {
				next.Message = own + ": " + c.ofSummary(summary)
			}
		case subject == "deploy":
			next.Message = c.ofSummary(e.Message)
		}
		if next.Message != e.Message {
			changed = append(changed, &next)
		}
	}
	return changed
}

func (s *State) cleanJob(changed []Record, j *Job, c *messageCleaner) []Record {
	if d := j.Deploy; d != nil && c.ofSummary(d.Message) != d.Message {
		next := *j
		next.Deploy = new(*d)
		next.Deploy.Message = c.ofSummary(d.Message)
		changed = append(changed, &next)
	}
	for run := range s.Runs(j.Key) {
		if message := c.ofSummary(run.Message); message != run.Message {
			next := *run
			next.Message = message
			changed = append(changed, &next)
		}
	}
	for task := range s.JobTasks(j.Key) {
		if task.State == Killed && task.Cause != NoCause {
			continue // the message is Berth's own
		}
		if message := c.ofTask(task.Message); message != task.Message {
			next := *task
			next.Message = message
			changed = append(changed, &next)
		}
	}
	return changed
}
