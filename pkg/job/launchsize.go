package job

import "strings"

// The Mesos containerizer describes a process, with its arguments and variables, in one argument of JSON to a helper.
// Linux limits that argument to maxText. Docker gets each variable as an argument of its own.
const (
	// launchReserve is left for Berth's and Mesos's own variables, and for the script around a command.
	launchReserve = 12 << 10
	// variableJSON is the JSON around one variable.
	variableJSON = 40
	// quoteGrowth is what the script's quoting, and JSON's of that, add to each ' of a command.
	quoteGrowth = 4
)

// CheckLaunchSize refuses a task that an agent would fail to start, with no word of why, for the size of its command
// and variables. secretBytes is the length of its secrets' values, or 0 before they have been read.
func (t *Template) CheckLaunchSize(secretBytes int) error {
	return t.checkLaunchSize(t.footprint(), secretBytes).of("")
}

func (t *Template) checkLaunchSize(f footprint, secretBytes int) *Error {
	const limit = maxText - launchReserve
	custom := t.HasCustomExecutor()
	command := len(t.Command) + quoteGrowth*strings.Count(t.Command, "'")
	if t.Containerizer() == DockerContainerizer {
		if !custom && command > limit {
			return invalid("command", "has %d KiB once it is quoted, more than the limit of %d; fetch it as a file", command>>10, limit>>10)
		}
		return nil
	}
	program, variables := command, len(t.JVMOptions)+f.env+len(t.Env)*variableJSON
	ports, field := t.Ports, "ports"
	if custom { // the rest travels as each task's data
		program, ports, field = len(t.Executor.Command), t.Executor.Ports, "executor.ports"
	} else {
		program += f.args + len(t.Args)*len(`"",`)
		longestInput := 0
		for i := range t.Inputs {
			longestInput = max(longestInput, len(t.Inputs[i].Value))
		}
		variables += longestInput + secretBytes + len(t.Secrets)*variableJSON
	}
	copies := 2 // in the command, and in the whole environment
	if t.Image != "" && !t.hasExecutor() && t.Command == "" && !t.ArgsNameProgram() {
		copies++ // and in the command that Mesos makes of the image's entry point
	}
	size := program + copies*variables
	if size > limit {
		return invalid("", "its command, args and %d copies of its variables and secrets take %d KiB, and the mesos containerizer "+
			"can pass on only %d; fetch large data as a file", copies, size>>10, limit>>10)
	}
	for i, port := range ports {
		if size += copies * port.variablesSize(); size > limit {
			return invalid(field, "only %d of these %d fit: each port becomes variables, and the mesos containerizer "+
				"can pass on only %d KiB for the command and %d copies of all variables", i, len(ports), limit>>10, copies)
		}
	}
	return nil
}

// variablesSize is at least what a port's variables take: one by its place in the list, and one by its name.
func (p Port) variablesSize() int {
	const value = len("65535")
	size := variableJSON + len("PORT999") + value
	if p.Name != "" {
		size += variableJSON + len("PORT_") + len(p.Name) + value
	}
	return size
}
