package job

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/berth-scheduler/berth/pkg/resource"
)

var (
	// No part of a secret's name starts with a dot, so it cannot climb out of the secrets directory.
	secretPattern = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)
	userPattern   = regexp.MustCompile(`^\w[\w.@-]*\$?$`)
)

// ownVariables tell a task who it is. Other BERTH_ names, such as BERTH_ADDR, are the job's to set.
var ownVariables = []string{
	"BERTH_JOB", "BERTH_STEP", "BERTH_INSTANCE", "BERTH_ATTEMPT", "BERTH_TASK_ID",
	"BERTH_HOST", "BERTH_RACK", "BERTH_INPUT", "BERTH_SCHEDULED_TIME", "BERTH_SIDECAR",
}

// normalize checks each field that is set. A step's template may be incomplete until it inherits.
func (t *Template) normalize() *Error {
	if t.Unreachable != nil && t.Unreachable.ReplaceAfter == nil {
		t.Unreachable = nil
	}
	if t.Timeout != nil && *t.Timeout == 0 {
		return invalid("timeout", "must be above zero; leave it out for no limit")
	}
	return cmp.Or(
		t.checkLimits(),
		t.checkProcess(),
		t.normalizeContainer(),
		checkFetch(t.Fetch),
		t.Resources.check().under("resources"),
		t.Ports.normalize(),
		t.Placement.normalize().under("placement"),
		t.Executor.normalize().under("executor"),
		t.Health.normalize(t.Ports).under("health"),
		t.normalizeSidecars(),
		checkInputs(t.Inputs),
		between("priority", valueOr(t.Priority, 0), -maxPriority, maxPriority),
		between("retries", valueOr(t.Retries, 0), 0, maxRetries),
		finite("kill_grace", valueOr(t.KillGrace, 0)),
	)
}

func (t *Template) checkProcess() *Error {
	switch {
	case t.Command != "" && t.Args != nil:
		return invalid("args", "cannot be used with command: command runs through a shell, args without one")
	case t.Command != "" && strings.TrimSpace(t.Command) == "":
		return invalid("command", "is blank")
	case t.User != "" && !userPattern.MatchString(t.User) && !NumericUser(t.User):
		return invalid("user", "%.100q is not a user name, UID or UID:GID", t.User)
	case hasSpace(t.Role):
		return invalid("role", "%.100q holds a space or a control character", t.Role)
	case t.entries() > maxEntries:
		return invalid("", "its lists and mappings hold %d entries, more than the limit of %d", t.entries(), maxEntries)
	}
	_, err := heapOf(t.JVMOptions)
	return cmp.Or(err,
		checkEntries(t.Env, func(name, _ string) *Error { return checkVariable(name) }).under("env"),
		checkEntries(t.Secrets, func(name, secret string) *Error {
			return cmp.Or(checkVariable(name), checkSecret(secret))
		}).under("secrets"),
	)
}

// entries counts what is in the lists and maps that every task of the template carries.
func (t *Template) entries() int {
	p := &t.Placement
	count := len(t.Args) + len(t.Env) + len(t.Secrets) + len(t.Labels) + len(t.Fetch) + len(t.Volumes) + len(t.Ports) +
		len(p.Racks) + len(p.Attributes) + len(p.PreferHosts)
	if t.Docker != nil {
		count += len(t.Docker.Parameters)
	}
	if t.Executor != nil {
		count += len(t.Executor.Ports) + len(t.Executor.Fetch) + len(t.Executor.Settings)
	}
	return count
}

func hasSpace(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

func checkVariable(name string) *Error {
	if hasSpace(name) || strings.Contains(name, "=") {
		return invalid("", "a variable's name cannot hold =, a space or a control character")
	}
	if slices.Contains(ownVariables, name) {
		return invalid("", "is set by Berth for each task")
	}
	return nil
}

func checkSecret(name string) *Error {
	if len(name) > 255 || !secretPattern.MatchString(name) {
		return invalid("", "a secret's name is a path inside the secrets directory, such as web/db-password: letters, digits, -, _ and ., with no part starting with . or -")
	}
	return nil
}

func checkInputs(inputs []Input) *Error {
	for i := range inputs {
		if err := checkNames("prefer_hosts", inputs[i].PreferHosts); err != nil {
			return err.at("inputs", i)
		}
	}
	return nil
}

// checkNames checks a list of racks or hosts.
func checkNames(field string, names []string) *Error {
	for i, name := range names {
		if strings.TrimSpace(name) == "" {
			return invalid("", "is empty").at(field, i)
		}
		if err := checkLength("", name, maxIdentifier); err != nil {
			return err.at(field, i)
		}
	}
	return checkCount(field, len(names), maxMachines)
}

func (r Resources) check() *Error {
	if resource.Milli(r.GPUs)%resource.Unit != 0 {
		return invalid("gpus", "%s is not a whole number; Mesos does not share a GPU", r.GPUs)
	}
	return cmp.Or(
		between("cpus", r.CPUs, 0, maxCount), between("gpus", r.GPUs, 0, maxCount),
		between("mem", r.Mem, 0, maxSize), between("disk", r.Disk, 0, maxSize), between("max_mem", r.MaxMem, 0, maxSize),
	)
}

func (p *Placement) normalize() *Error {
	return cmp.Or(
		oneOf("agents", &p.Agents, Greedy, Separate, Optimistic),
		checkNames("racks", p.Racks),
		checkNames("prefer_hosts", p.PreferHosts),
		p.checkRules(),
	)
}

// HasCustomExecutor reports whether a program of the job's own runs its tasks, in place of one of Mesos's executors.
func (t *Template) HasCustomExecutor() bool { return t.Executor != nil && t.Executor.Command != "" }

func (e *Executor) normalize() *Error {
	if e == nil {
		return nil
	}
	e.Slots = cmp.Or(e.Slots, 1)
	if e.Resources.MaxMem != 0 {
		return invalid("resources.max_mem", "has no meaning for an executor")
	}
	return cmp.Or(
		between("slots", e.Slots, 1, maxSlots),
		e.Resources.check().under("resources"),
		e.checkDefault(),
		e.Ports.normalize(),
		checkFetch(e.Fetch),
		insideSandbox("directory", e.Directory),
	)
}

// checkDefault refuses what Mesos's default executor cannot run with, or would ignore.
func (e *Executor) checkDefault() *Error {
	const needsCommand, tooLittle = "has no meaning without executor.command", "Mesos's default executor needs at least %s"
	switch resources := e.Resources.or(leastExecutor); {
	case e.Command != "":
	case e.Fetch != nil:
		return invalid("fetch", needsCommand)
	case e.Directory != "":
		return invalid("directory", needsCommand)
	case e.Settings != nil:
		return invalid("settings", needsCommand)
	case resources.CPUs < leastExecutor.CPUs:
		return invalid("resources.cpus", tooLittle, leastExecutor.CPUs)
	case resources.Mem < leastExecutor.Mem:
		return invalid("resources.mem", tooLittle, leastExecutor.Mem)
	}
	return nil
}

// checkComplete checks that a template which has inherited all it will can be run.
func (t *Template) checkComplete(f footprint) *Error {
	launched := *t
	launched.Ports = t.allPorts()
	return cmp.Or(t.checkRunnable(f), t.checkSidecars(f), t.checkContainer(), launched.checkLaunchSize(f, 0), t.checkProxy(), t.checkSharedPorts(),
		t.checkPersistent(), t.checkMounts(0), t.Placement.checkBalance().under("placement"))
}

// checkRunnable checks that one process has a program and resources.
func (t *Template) checkRunnable(f footprint) *Error {
	switch r := t.Resources; {
	case t.Command == "" && t.Args == nil && t.Image == "" && !t.HasCustomExecutor():
		return invalid("command", "there is nothing to run: set command, args, image or executor.command")
	case t.ArgsNameProgram() && t.Args[0] == "":
		return invalid("args[0]", "is empty; it must name the program")
	case f.text() > maxTaskText:
		return checkTaskText(f.text())
	case r.CPUs == 0:
		return invalid("resources.cpus", "is required and must be above zero")
	case r.Mem == 0:
		return invalid("resources.mem", "is required and must be above zero, unless jvm_options has -Xmx")
	case f.heap > r.Mem:
		return invalid("jvm_options", "the heap of %s is larger than resources.mem, %s", f.heap, r.Mem)
	case r.MaxMem != 0 && r.MaxMem < r.Mem:
		return invalid("resources.max_mem", "%s is less than mem, %s", r.MaxMem, r.Mem)
	case f.setTwice != "":
		return invalid(keyPath(f.setTwice), "is also set in env").under("secrets")
	}
	return nil
}

func checkTaskText(size int) *Error {
	if size > maxTaskText {
		return invalid("", "each task would carry %d KiB of arguments, variables, labels, volumes and settings, more than the limit of %d; fetch large data as a file", size>>10, maxTaskText>>10)
	}
	return nil
}

// checkSharedPorts refuses a fixed port that both a task and its executor claim.
func (t *Template) checkSharedPorts() *Error {
	if t.Executor == nil || t.Executor.Ports == nil {
		return nil
	}
	var fixed [1 << 16 / 8]uint8 // a bit for each port: every step may inherit a thousand, and a map is too slow for that
	for _, port := range t.Ports {
		fixed[port.Host/8] |= 1 << (port.Host % 8)
	}
	for i, port := range t.Executor.Ports {
		if port.Host != 0 && fixed[port.Host/8]&(1<<(port.Host%8)) != 0 {
			return invalid("host", "the task already takes port %d", port.Host).at("executor.ports", i)
		}
	}
	return nil
}
