package job

import "testing"

func TestOnlyChangesToTheTasksRestartThem(t *testing.T) {
	before := parse(t, service)
	for change, want := range map[string]bool{
		"instances: 9": true, "budget: {max_surge: 3}": true, "deploy: {deadline: 1h}": true, "drain_delay: 1s": true,
		"priority: 3": true, "unreachable: {replace_after: never}": true, "placement: {patience: 1s}": true,
		"kill_grace: 10s": true, "placement: {agents: greedy}": true, "revocable: false": true, "network: host": true,
		"kill_grace: 11s": false, "placement: {racks: [b]}": false, "revocable: true": false, "env: {A: 1}": false,
		"ports: 1": false, "health: {command: x}": false, "kind: batch": false,
	} {
		after := parse(t, service+change)
		if before.SameTasks(after) != want || after.SameTasks(before) != want {
			t.Errorf("%s: SameTasks is not %v", change, want)
		}
		same(t, before.Equal(after), change == "instances: 9")
	}
	same(t, before, parse(t, service))
	same(t, parse(t, batch).SameTasks(parse(t, batch+"schedule: '@daily'")), true)
}

func TestDiffNamesEachChangedValue(t *testing.T) {
	before := parse(t, service+"env: {A: 1, B: 2}\nports: 1\ndrain_delay: 0")
	after := parse(t, service+"instances: 0\nenv: {B: 3, a.b: ''}\nports: 2\nbudget: {max_surge: 10%}")
	same(t, Diff(before, after), []FieldChange{
		{"instances", "", "0"}, {"env.A", "1", ""}, {"env.B", "2", "3"}, {`env["a.b"]`, "", `""`},
		{"ports[1].protocol", "", "tcp"}, {"budget.max_surge", "1", "10%"}, {"drain_delay", "0s", "5s"},
	})
	same(t, Diff(after, after), nil)
	same(t, Diff(nil, after)[0], FieldChange{"name", "", "a"})
}

func TestRedactedHidesValuesInACopy(t *testing.T) {
	const text = workflow + "env: {A: x}\nsteps: [{name: s, env: {B: x}, image: i, docker: {parameters: [{key: env, value: C=x}]}}]"
	spec := parse(t, text)
	hidden := spec.Redacted()
	same(t, []string{hidden.Env["A"], hidden.Steps[0].Env["B"], hidden.Steps[0].Docker.Parameters[0].Value}, []string{Hidden, Hidden, Hidden})
	same(t, spec, parse(t, text))
}

func TestSecretNamesCoverStepsAndLogins(t *testing.T) {
	spec := parse(t, workflow+"secrets: {A: b}\nsteps: [{name: s, secrets: {B: b, C: c/d}, image: i, docker: {login: a}}]")
	same(t, spec.SecretNames(), []string{"a", "b", "c/d"})
}

func TestRedactingHidesPropertiesAndTheCredentialsOfURIs(t *testing.T) {
	spec := parse(t, `{name: a, command: x, resources: {cpus: 1}, jvm_options: '-Xmx1g -Ddb.password="a b" -Dflag -Dkey=c "-Dwhole=d e"',
  fetch: [{uri: "https://me:p@ss@host/a.tgz?signature=d", output: a.tgz}, {uri: "https://host/b@2.tgz"}]}`)
	shown := spec.Redacted()
	same(t, []string{shown.JVMOptions, shown.Fetch[0].URI, shown.Fetch[1].URI},
		[]string{"-Xmx1g -Ddb.password=(hidden) -Dflag -Dkey=(hidden) -Dwhole=(hidden)", "https://(hidden)@host/a.tgz?(hidden)", "https://host/b@2.tgz"})
	same(t, spec.Fetch[0].Credentials(), []string{"me:p@ss", "signature=d"})
}
