package marathon

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// Marathon's API adds these to describe what is running.
var readOnlyFields = []string{
	"version", "versionInfo", "deployments", "tasks", "tasksStaged", "tasksRunning", "tasksHealthy", "tasksUnhealthy",
	"taskStats", "tasksStats", "lastTaskFailure", "readinessCheckResults",
}

// The least that Mesos offers stands in for an amount of zero.
const (
	leastCPUs = job.Count(resource.Unit / 100)
	leastMem  = job.Size(32 * resource.Unit)
)

var marathonVariable = regexp.MustCompile(`\$\{?(MARATHON_APP_\w+|MESOS_TASK_ID|PORT_[0-9]+|PORTS)\b`)

// app is one app on its way to becoming a job.
type app struct {
	*object
	spec    job.Spec
	sources map[string]value // where each of the job's fields came from
}

func (im *importer) app(o *object, group string) {
	id := o.get("id")
	if id.text() == "" {
		id.fail("is required")
	}
	if im.err != nil {
		return
	}
	im.appID = resolve(group, id.text())
	defer func() { im.appID = "" }()

	a := &app{object: o, sources: map[string]value{}}
	a.spec.Name = strings.ReplaceAll(im.appID[1:], "/", "-")
	a.sources["name"] = id
	a.readSize()
	a.readEnvironment()
	a.readProcess()
	a.readFetch()
	a.readContainer()
	a.readRole()
	a.readConstraints()
	a.readHealth()
	a.readUpgradeStrategy()
	a.readRecovery()
	a.get("dependencies").loseIfSet(noDependencies)
	a.ignore(readOnlyFields...)
	a.finish()
	a.validate()

	if first, taken := im.owners[a.spec.Name]; taken {
		first.Message = "would be the job " + a.spec.Name
		id.fail("its name collides with that of another app (%v)", first)
	}
	im.owners[a.spec.Name] = id.finding("")
	im.result.Jobs = append(im.result.Jobs, &a.spec)
}

// use reads the app's field key for the job's field of that path.
func (a *app) use(path, key string) value {
	a.sources[path] = a.get(key)
	return a.sources[path]
}

func (a *app) validate() {
	if fault, ok := errors.AsType[*job.Error](a.spec.Normalize()); ok {
		a.source(fault.Field).fail("as the job's %s: %s", fault.Field, fault.Message)
	} else if fault, ok := errors.AsType[*job.Error](job.Policy{}.Check(&a.spec)); ok {
		a.source(fault.Field).note("runs only where the operator allows it; by default, %s", fault.Message)
	}
}

// source returns the input behind a field of the job, or behind the nearest field around it.
func (a *app) source(path string) value {
	for ; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if v, ok := a.sources[path]; ok {
			return v
		}
	}
	return a.value
}

func (a *app) readSize() {
	amount := func(key string, fallback float64) int64 {
		return int64(math.Round(a.use("resources."+key, key).number(fallback, math.MaxInt32) * float64(resource.Unit)))
	}
	a.spec.Instances = new(a.get("instances").whole(1, job.MaxInstances))
	a.spec.Resources = job.Resources{
		CPUs: job.Count(amount("cpus", 1)), Mem: job.Size(amount("mem", 128)),
		Disk: job.Size(amount("disk", 0)), GPUs: job.Count(amount("gpus", 0)),
	}
	if a.spec.Resources.CPUs == 0 {
		a.spec.Resources.CPUs = leastCPUs
		a.get("cpus").lose("a job cannot ask for none, and would get %s", leastCPUs)
	}
	if a.spec.Resources.Mem == 0 {
		a.spec.Resources.Mem = leastMem
		a.get("mem").lose("a job cannot ask for none, and would get %s", leastMem)
	}
}

func (a *app) readProcess() {
	cmd := a.use("command", "cmd")
	a.spec.Command, a.spec.Args = cmd.text(), a.use("args", "args").texts()
	a.checkVariables(cmd)
	for _, arg := range a.get("args").list() {
		a.checkVariables(arg) // as in sh -c, or for an image's entry script
	}
	a.spec.User = a.use("user", "user").text()
	if executor := a.get("executor"); executor.text() != "//cmd" {
		executor.loseIfSet("a custom executor expects Marathon's task data; see executor.command")
	}
	a.spec.Labels = map[string]string{}
	for _, label := range a.use("labels", "labels").entries() {
		a.spec.Labels[label.node.Key] = label.text()
	}
}

// checkVariables reports a shell command that reads a variable which only Marathon sets.
func (a *app) checkVariables(command value) {
	reported := map[string]bool{}
	for _, match := range marathonVariable.FindAllStringSubmatch(command.text(), -1) {
		name := match[1]
		if _, own := a.spec.Env[name]; !own && !reported[name] {
			reported[name] = true
			command.lose("uses $%s, which Berth does not set", name)
		}
	}
}

func (a *app) readEnvironment() {
	a.spec.Env, a.spec.Secrets = map[string]string{}, map[string]string{}
	a.sources["secrets"] = a.use("env", "env")
	secrets := a.secrets()
	for _, v := range a.get("env").entries() {
		name := v.node.Key
		a.sources["env."+name], a.sources["secrets."+name] = v, v
		if v.node.Kind == document.Map {
			a.spec.Secrets[name] = secretName(v.object(), secrets)
		} else {
			a.spec.Env[name] = v.text()
		}
	}
}

// secrets maps the app's own names for its secrets to paths in the secrets directory.
func (a *app) secrets() map[string]string {
	paths := map[string]string{}
	for _, v := range a.get("secrets").entries() {
		paths[v.node.Key] = strings.TrimLeft(v.object().get("source").text(), "/")
	}
	return paths
}

func secretName(reference *object, secrets map[string]string) string {
	key := reference.get("secret")
	name := secrets[key.text()]
	if name == "" {
		key.fail("%.100q has no source in the app's secrets", key.text())
	}
	reference.finish()
	reference.note("put this secret in the file %.100q of the secrets directory", name)
	return name
}

func (a *app) readFetch() {
	uris, fetch := a.get("uris"), a.get("fetch")
	// Some versions of the API answer with both, for the same files.
	if uris.set() && fetch.set() {
		var same []string
		for _, v := range fetch.list() {
			same = append(same, v.object().get("uri").text())
		}
		if !slices.Equal(uris.texts(), same) {
			uris.fail("cannot be used with fetch")
		}
	} else if uris.set() {
		for _, v := range uris.list() {
			add(a, "fetch", &a.spec.Fetch, job.Fetch{URI: v.text()}, v)
		}
	}
	for _, v := range fetch.list() {
		o := v.object()
		file := job.Fetch{URI: o.get("uri").text(), Executable: o.get("executable").flag(), Cache: o.get("cache").flag()}
		if extract := o.get("extract"); extract.present() && !extract.flag() {
			file.Extract = new(false)
		}
		file.Output = either(o.get("destPath"), o.get("outputFile")).text()
		o.finish()
		add(a, "fetch", &a.spec.Fetch, file, v)
	}
}

func (a *app) readRole() {
	if role := a.use("role", "role").text(); role != "*" {
		a.spec.Role = role
	}
	accepted := a.get("acceptedResourceRoles")
	all := accepted.texts()
	reserved := slices.DeleteFunc(slices.Clone(all), func(role string) bool { return role == "*" })
	if len(reserved) == 0 {
		return
	}
	if a.spec.Role == "" {
		a.spec.Role, a.sources["role"] = reserved[0], accepted
	}
	if len(reserved) > 1 || reserved[0] != a.spec.Role {
		accepted.lose("a job has one role, here %.100q", a.spec.Role)
	} else if len(reserved) == len(all) {
		accepted.lose("a job of role %.100q takes unreserved resources too; keep it to its agents with placement.attributes", a.spec.Role)
	}
}

// add appends an item to the job's list at path, and remembers where it came from.
func add[L ~[]T, T any](a *app, path string, list *L, item T, from value) {
	a.sources[fmt.Sprintf("%s[%d]", path, len(*list))] = from
	*list = append(*list, item)
}
