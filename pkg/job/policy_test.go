package job

import "testing"

func TestThePolicyAllowsOnlyWhatIsListed(t *testing.T) {
	listed := Policy{
		Users: []string{"app"}, HostVolumes: []string{"/srv/data/"}, FetchPaths: []string{"/opt/files"},
		DockerParameters: []string{"log-driver", "user", "cap-add=NET_BIND_SERVICE"},
	}
	all := []string{"*"}
	open := Policy{Users: all, HostVolumes: all, FetchPaths: all, DockerParameters: all, Privileged: true}
	for _, c := range []struct {
		text, field string
		ifListed    bool
	}{
		{"user: app", "user", true},
		{"user: root", "user", false},
		{"volumes: [{host: /srv/data, container: /d}]", "volumes[0].host", true},
		{"volumes: [{host: /srv/data/a, container: /d}]", "volumes[0].host", true},
		{"volumes: [{host: /srv/database, container: /d}]", "volumes[0].host", false},
		{"fetch: [/opt/files/a, file:///opt/files/b]", "fetch[0].uri", true},
		{"fetch: [/opt/files/../../etc/a]", "fetch[0].uri", false},
		{"fetch: [FILE:///etc/a]", "fetch[0].uri", false},
		{"fetch: [relative]", "fetch[0].uri", false},
		{"fetch: ['/etc/http://a']", "fetch[0].uri", false},
		{"executor: {command: x, fetch: [/etc/a]}", "executor.fetch[0].uri", false},
		{"env: {LD_PRELOAD: ./a.so}", "env.LD_PRELOAD", false},
		{"secrets: {PATH: a}", "secrets.PATH", false},
		{"docker: {privileged: true}", "docker.privileged", false},
		{"docker: {parameters: [{key: log-driver, value: x}]}", "docker.parameters[0].key", true},
		{"docker: {parameters: [{key: cap-add, value: NET_BIND_SERVICE}]}", "docker.parameters[0].key", true},
		{"docker: {parameters: [{key: cap-add, value: ALL}]}", "docker.parameters[0].key", false},
		{"docker: {parameters: [{key: user, value: 0}]}", "docker.parameters[0]", false},
	} {
		spec := parse(t, service+"image: i\n"+c.text)
		refused(t, Policy{}.Check(spec), `job "a": `+c.field)
		refused(t, Policy{}.Check(parse(t, workflow+"steps: [{name: s, image: i, "+c.text+"}]")), "steps[0]."+c.field)
		if err := listed.Check(spec); (err == nil) != c.ifListed {
			t.Errorf("%s: got %v", c.text, err)
		}
		same(t, open.Check(spec), nil)
	}
}

func TestTheDefaultPolicyAllowsAnOrdinaryJob(t *testing.T) {
	spec := parse(t, service+"image: i\nfetch: [https://example.com/a, 'hdfs:///a']")
	same(t, Policy{}.Check(spec), nil)
	same(t, Policy{}.User(&spec.Template), "nobody")
	same(t, Policy{DefaultUser: "app"}.Check(parse(t, service+"user: app")), nil)
}

func TestAnImageCannotSteerTheExecutorThatMesosRunsAsRoot(t *testing.T) {
	const check = "image: i\nhealth: {command: id}\n"
	for text, field := range map[string]string{
		service + check + "docker: {containerizer: mesos}":        "health.command",
		service + check + "docker: {login: registry}":             "health.command",
		workflow + "image: i\nsteps: [{name: s, env: {HOME: .}}]": "steps[0].env.HOME",
		workflow + "env: {HOME: .}\nsteps: [{name: s, image: i}]": "steps[0].env.HOME",
	} {
		refused(t, Policy{}.Check(parse(t, text)), field)
		same(t, Policy{Privileged: true}.Check(parse(t, text)), nil)
	}
	for _, text := range []string{
		"env: {PATH: /opt/bin}",
		check + "env: {JAVA_HOME: /opt/java, MESOS_MASTER: m}",
		check + "env: {PATH: /opt/bin}\nexecutor: {slots: 1}",
	} {
		same(t, Policy{}.Check(parse(t, service+text)), nil)
	}
}

func TestAUserWhomTheDefaultExecutorWouldLockOutOfTheSandboxIsRefused(t *testing.T) {
	const shared, fetch = "executor: {slots: 2}\n", "fetch: [https://example.com/a]\n"
	policy := Policy{Users: []string{"*"}}
	for text, cause := range map[string]string{
		service + shared + "user: app":                                        `user: "app" could not reach`,
		service + shared + fetch + "user: app\nimage: i":                      `user: "app" could not fetch`,
		workflow + shared + "steps: [{name: s, user: app}]":                   "steps[0].user",
		workflow + "user: app\nsteps: [{name: s, executor: {slots: 2}}]":      "steps[0].user",
		workflow + shared + fetch + "steps: [{name: s, user: app, image: i}]": "steps[0].user",
	} {
		refused(t, policy.Check(parse(t, text)), cause)
		same(t, Policy{DefaultUser: "app"}.Check(parse(t, text)), nil)
	}
	for _, text := range []string{
		service + shared + fetch, service + shared + fetch + "user: root", service + shared + "user: app\nimage: i",
		service + fetch + "user: app", service + fetch + "user: app\nexecutor: {command: x}",
		workflow + shared + "user: app\nsteps: [{name: s, user: nobody}]",
	} {
		same(t, policy.Check(parse(t, text)), nil)
	}
}
