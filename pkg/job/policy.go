package job

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// DefaultUser runs the tasks that name no user, unless the policy names another.
const DefaultUser = "nobody"

// Policy is what the operator lets jobs do on the agents. The zero value allows nothing that would
// give a job's owner more than DefaultUser's rights there. In each list, "*" allows everything.
type Policy struct {
	DefaultUser      string   `json:"default_user,omitempty"`
	Users            []string `json:"users,omitempty"`             // besides the default user
	HostVolumes      []string `json:"host_volumes,omitempty"`      // directories that may be mounted, with all below them
	FetchPaths       []string `json:"fetch_paths,omitempty"`       // directories of the agent that may be fetched from
	DockerParameters []string `json:"docker_parameters,omitempty"` // each a key, or key=value for one value only
	Privileged       bool     `json:"privileged,omitempty"`
}

// remoteSchemes cannot read the agent's own disk. Mesos hands any scheme that it does not know to
// Hadoop, which has several names for that disk, so the rest need permission.
var remoteSchemes = []string{"http", "https", "ftp", "ftps", "hdfs", "hftp", "webhdfs", "swebhdfs", "s3", "s3a", "s3n", "gs", "wasb", "wasbs", "abfs", "abfss"}

// User returns who runs the tasks of a template.
func (p Policy) User(t *Template) string { return cmp.Or(t.User, p.DefaultUser, DefaultUser) }

// Check returns an *Error for the first thing in a normalized spec that the policy does not allow.
func (p Policy) Check(s *Spec) error {
	err := p.check(&s.Template)
	steering := checkSteering(&s.Template)
	if err == nil && s.Kind != Workflow && p.guardsExecutor(s.Image, s.hasExecutor()) {
		err = cmp.Or(checkRootHealth(&s.Template), steering)
	}
	if err == nil && s.Kind != Workflow {
		err = p.checkSandboxAccess(&s.Template, &Template{})
	}
	for i := 0; err == nil && i < len(s.Steps); i++ {
		step := &s.Steps[i].Template
		if err = p.check(step); err == nil && p.guardsExecutor(cmp.Or(step.Image, s.Image), step.hasExecutor() || s.hasExecutor()) {
			err = cmp.Or(checkSteering(step), steering)
		}
		err = cmp.Or(err, p.checkSandboxAccess(step, &s.Template)).at("steps", i)
	}
	return err.of(s.Name)
}

func (p Policy) check(t *Template) *Error {
	if err := p.checkUser("user", p.User(t)); err != nil {
		return err
	}
	for i, v := range t.Volumes {
		if !v.Persistent() && !within(p.HostVolumes, v.Host) {
			return notAllowed("host", v.Host, "host volumes").at("volumes", i)
		}
	}
	for i := range t.Sidecars {
		if err := p.check(t.Sidecars[i].alone()); err != nil {
			return err.at("sidecars", i)
		}
	}
	return cmp.Or(
		p.checkFetch(t.Fetch),
		p.checkFetch(valueOr(t.Executor, Executor{}).Fetch).under("executor"),
		p.checkDocker(valueOr(t.Docker, Docker{})).under("docker"),
	)
}

func (p Policy) checkUser(field, user string) *Error {
	if user != cmp.Or(p.DefaultUser, DefaultUser) && !listed(p.Users, user) {
		return notAllowed(field, user, "users")
	}
	return nil
}

// checkSandboxAccess refuses a task that could not reach its own sandbox, given what it inherits. Mesos lets no framework
// choose the default executor's user, closes that executor's sandbox to other users, and puts each task's inside it.
// An image has the sandbox mounted, but the fetcher works outside the image.
func (p Policy) checkSandboxAccess(t, inherited *Template) *Error {
	effective := Template{User: cmp.Or(t.User, inherited.User), Executor: cmp.Or(t.Executor, inherited.Executor), Sidecars: t.Sidecars}
	user, owner := p.User(&effective), p.User(&Template{})
	if !effective.usesDefaultExecutor() || user == owner || user == "root" {
		return nil
	}
	const locked = "%.100q could not %s the task's sandbox: Mesos puts it inside that of its default executor, which only %q may enter; %s"
	advice := "leave out executor or user"
	if t.Sidecars != nil {
		advice = "leave out sidecars or user"
	}
	switch {
	case len(listOr(t.Fetch, inherited.Fetch)) > 0:
		return invalid("user", locked, user, "fetch into", owner, advice)
	case cmp.Or(t.Image, inherited.Image) == "":
		return invalid("user", locked, user, "reach", owner, advice+", or use an image")
	case slices.ContainsFunc(t.Sidecars, func(c Sidecar) bool { return c.Image == "" }):
		return invalid("user", locked, user, "reach", owner, advice+", or give each sidecar an image")
	case t.HasPersistentVolumes():
		return invalid("user", "%.100q could not write the persistent volumes: Mesos gives them to the user of its default executor, %q; %s", user, owner, advice)
	}
	return nil
}

func (p Policy) checkFetch(files []Fetch) *Error {
	for i, f := range files {
		if scheme, _, ok := strings.Cut(f.URI, "://"); ok && slices.Contains(remoteSchemes, scheme) {
			continue
		}
		if !within(p.FetchPaths, strings.TrimPrefix(f.URI, "file://")) {
			return notAllowed("uri", f.URI, "paths to fetch from an agent's own disk").at("fetch", i)
		}
	}
	return nil
}

func (p Policy) checkDocker(d Docker) *Error {
	if d.Privileged && !p.Privileged {
		return invalid("privileged", "the operator does not allow privileged containers")
	}
	for i, parameter := range d.Parameters {
		if !listed(p.DockerParameters, parameter.Key) && !listed(p.DockerParameters, parameter.Key+"="+parameter.Value) {
			return notAllowed("key", parameter.Key, "Docker parameters").at("parameters", i)
		}
		if err := p.checkUser("value", parameter.Value); err != nil && parameter.Key == "user" {
			return err.at("parameters", i)
		}
	}
	return nil
}

// steeringVariable matches the names that make the loader, the C library, Mesos's executors, or the
// docker and curl that those start, run other code or write other files.
var steeringVariable = regexp.MustCompile(`^(` +
	`PATH|HOME|BASH_ENV|SHELLOPTS|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH|MALLOC_TRACE|CURL_HOME|XDG_CONFIG_HOME|SSLKEYLOGFILE|QLOGDIR|` +
	`SASL_PATH|KRB5_TRACE|GSS_MECH_CONFIG|GOOGLE_LOG_DIR|DOCKER_CONFIG|MESOS_(SANDBOX|DIRECTORY|LOG_DIR|AGENT_ENDPOINT|SLAVE_PID)|` +
	`(LD_|BASH_FUNC_|OPENSSL_|GLOG_|LIBPROCESS_SSL_|DOCKER_CLI_|MESOS_MODULES|MESOS_CONTAINERIZER_).*)$`)

// guardsExecutor reports whether a task gets the executor that Mesos starts for an image when the job names none, and may
// not use its rights. It runs as root on the host with the task's variables, and under the Mesos containerizer runs checks as root too.
func (p Policy) guardsExecutor(image string, ownExecutor bool) bool {
	return !p.Privileged && image != "" && !ownExecutor
}

func checkRootHealth(t *Template) *Error {
	if t.Health != nil && t.Health.Command != "" && t.Containerizer() == MesosContainerizer {
		return invalid("health.command", "the mesos containerizer would run it as root, and the operator does not allow privileged containers; add executor: {slots: 1}, or check by http or tcp")
	}
	return nil
}

func checkSteering(t *Template) *Error {
	check := func(name, _ string) *Error {
		if steeringVariable.MatchString(name) {
			return invalid("", "would also steer Mesos's executor, which is root on the host, and the operator does not allow privileged containers; set it in the command or the image")
		}
		return nil
	}
	return cmp.Or(checkEntries(t.Env, check).under("env"), checkEntries(t.Secrets, check).under("secrets"))
}

func notAllowed(field, value, list string) *Error {
	return invalid(field, "%.100q is not on the operator's list of allowed %s", value, list)
}

func listed(allowed []string, value string) bool {
	return slices.Contains(allowed, value) || slices.Contains(allowed, "*")
}

func within(directories []string, name string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool {
		prefix := strings.TrimSuffix(path.Clean(directory), "/") + "/"
		return directory == "*" || (path.IsAbs(name) && !climbs(name) && strings.HasPrefix(name+"/", prefix))
	})
}
