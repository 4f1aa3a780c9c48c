package mesos

import (
	"regexp"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// When an agent cannot start a task of the default executor, as when a fetch fails, the executor reports only how the
// container's first process ended, and makes no link to the task's sandbox. Its own stderr alone has the cause and the container.

// notStarted stands in for the cause where the agent does not give it in time.
const notStarted = "its container could not be started: most often, a fetch failed; see the task's stderr"

// reportsOnlyAnExit reports whether an executor gives no cause for a failure but the end of a process.
func reportsOnlyAnExit(status *pb.TaskStatus) bool {
	return status.GetState() == pb.TaskState_TASK_FAILED && status.GetSource() == pb.TaskStatus_SOURCE_EXECUTOR &&
		status.Reason == nil && strings.HasPrefix(status.GetMessage(), "Command ")
}

// launchRefusal is the agent's answer to the default executor.
type launchRefusal struct{ cause, container string }

var refusalLine = regexp.MustCompile(`(?s)^[^']*' \((.*)\) while launching child container [0-9a-f-]+\.([0-9a-f-]+)$`)

// findLaunchRefusal searches the end of a default executor's stderr.
func findLaunchRefusal(stderr, task string) (_ launchRefusal, found bool) {
	const opening = "] Received '"
	for {
		end := strings.Index(stderr, " of task '"+task+"'")
		if end < 0 {
			return launchRefusal{}, false
		}
		if start := strings.LastIndex(stderr[:end], opening); start >= 0 {
			if match := refusalLine.FindStringSubmatch(stderr[start+len(opening) : end]); match != nil {
				return launchRefusal{cause: match[1], container: match[2]}, true
			}
		}
		stderr = stderr[end+1:]
	}
}
