package mesos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

var noSuchUser = regexp.MustCompile(`(?:No such user|Failed to get user information for) '([^']*)'`)

// sigkilled is all that the Docker containerizer says of a task that ran out of memory. The Mesos containerizer gives
// the reason, unless its executor sees the task die before the agent has heard from the kernel.
var sigkilled = []string{"Container exited with status 137", "Command exited with status 137", "Command terminated with signal Killed"}

// hints say what to do about a failure that Mesos words for its own developers.
var hints = []struct{ mesosSays, hint string }{
	{"Container exited with status 125", "most often, Docker could not start it, as for a network or a user that it lacks; see the task's stderr"},
	{"Container exited with status 126", "most often, its program cannot be run; see the task's stderr"},
	{"Container exited with status 127", "most often, its program was not found; see the task's stderr. Fetched files are in $MESOS_SANDBOX"},
	{"Failed to fetch all URIs", "a fetch failed; the task's stderr says which, and why"},
	{"Unsupported container image type", "the agent lacks --image_providers=docker, which the mesos containerizer needs for an image"},
	{"Failed to parse docker config", "the secret that docker.login names is not a Docker config.json"},
	{"Unknown CNI network", "the agent's --network_cni_config_dir has no network of that name"},
}

// explainFailure gives the cause of a task's end where the update holds it only in Mesos's words.
func explainFailure(u *protocol.Update) {
	if u.Phase != protocol.Failed && u.Phase != protocol.Dropped {
		return
	}
	if user := noSuchUser.FindStringSubmatch(u.Message); user != nil {
		// Mesos calls this dropped, as if another launch might do better.
		u.Phase = protocol.Failed
		u.Message = fmt.Sprintf("the agent has no user %q; add it there, or name another. An image under the docker containerizer may also have a numeric user", user[1])
		return
	}
	if slices.Contains(sigkilled, u.Message) && u.Because == protocol.Other {
		u.Because = protocol.OutOfMemory
		u.Message += ": most often, it ran out of memory"
		return
	}
	u.Message, _, _ = strings.Cut(u.Message, "\n\nMEMORY STATISTICS") // a page of the kernel's counters
	for _, h := range hints {
		if strings.Contains(u.Message, h.mesosSays) {
			u.Message += ": " + h.hint
			return
		}
	}
}

// explainNoDocker is for the first update of a task of the Docker containerizer. An agent says the same of a task that
// it has lost in a reboot, but that task has nearly always had an update before.
func explainNoDocker(u *protocol.Update, status string) {
	if strings.Contains(status, "Abnormal executor termination: unknown container") {
		u.Phase, u.Because = protocol.Failed, protocol.Other
		u.Message = "the agent cannot run the image with Docker: its --containerizers lacks docker. Add that, " +
			"keep the job off such agents with placement.attributes, or set docker.containerizer: mesos"
	}
}

// checkAnswers turn an executor's line about a failed health check into a short answer. The task can write to the same
// file, so nothing is passed on but numbers and host names.
var checkAnswers = []struct {
	logged *regexp.Regexp
	answer string
}{
	{regexp.MustCompile(`^Unexpected HTTP response code: (\d{3})`), "HTTP status $1"},
	{regexp.MustCompile(`^curl .*\(7\) Failed (?:to )?connect to ([\w.:-]{1,255})(?: port |:)(\d{1,5})`), "could not connect to $1 port $2"},
	{regexp.MustCompile(`^curl .*\(6\) Could not resolve host: ([\w.-]{1,255})`), "redirected to $1, which the agent cannot resolve"},
	{regexp.MustCompile(`^curl exited with status 7\b`), "could not connect"},
	{regexp.MustCompile(`^curl exited with status 47\b`), "redirects without end"},
	{regexp.MustCompile(`^curl exited with status (?:52|56)\b`), "the connection was closed without an answer"},
	{regexp.MustCompile(`^curl exited with status (\d{1,3})\b`), "curl failed with status $1"},
	{regexp.MustCompile(`^curl terminated with signal Aborted`), "the agent cannot run curl"},
	{regexp.MustCompile(`^[\w-]+ timed out after `), "no answer within health.timeout"},
	{regexp.MustCompile(`^TCP connection failed`), "could not connect"},
	// Mesos takes a command's exit status for a wait status here, so what it says of it is wrong.
	{regexp.MustCompile(`^Command `), "it did not exit with 0"},
}

// checkAnswer finds in an executor's stderr what a task's last failed health check got, or returns "".
func checkAnswer(stderr, task string) string {
	marker := "health check for task '" + task + "' failed: "
	at := strings.LastIndex(stderr, marker)
	if at < 0 {
		return ""
	}
	line, _, _ := strings.Cut(stderr[at+len(marker):], "\n")
	for _, known := range checkAnswers {
		if match := known.logged.FindStringSubmatchIndex(line); match != nil {
			return string(known.logged.ExpandString(nil, known.answer, line, match))
		}
	}
	return ""
}
