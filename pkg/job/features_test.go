package job

import (
	"strings"
	"testing"
)

const (
	system   = service + "kind: system\n"
	stateful = service + "volumes: [{name: data, size: 1GiB}]\n"
)

func withRules(rules string) string { return service + "placement: {rules: [" + rules + "]}" }

func TestMistakesInRulesVolumesCanariesAndSystemJobsAreRefusedByTheirFields(t *testing.T) {
	volumes := func(list string) string { return service + "volumes: [" + list + "]" }
	for _, c := range [][2]string{
		{withRules("{spread: true}"), "placement.rules[0].attribute: is required"},
		{withRules("{attribute: zone}"), "placement.rules[0]: asks for nothing"},
		{withRules("{attribute: zone, max_per: 0}"), "max_per: cannot be 0; write unlike"},
		{withRules("{attribute: zone, max_per: -1}"), "max_per: -1 is not between"},
		{withRules("{attribute: zone, like: '('}"), `like: "(" is not a regular expression`},
		{withRules("{attribute: zone, unlike: '*'}"), `unlike: "*" is not a regular expression such as web-.*`},
		{withRules("{attribute: host, unlike: 'web-*'}"), "unlike: a pattern is a regular expression, in which -* stands for any number of dashes; write -.*"},
		{withRules("{attribute: zone, like: 'a{0,900}'}"), "more than the limit of 32 optional or repeated parts"},
		{withRules(numbered("{attribute: a%d, spread: true}, ", 4)), "may spread over 3 attributes"},
		{withRules(numbered("{attribute: a%d, max_per: 1}, ", 4)), "set max_per for 3"},
		{withRules(numbered("{attribute: a%d, like: x}, ", 33)), "rules: 33 is more than the limit of 32"},
		{withRules("{attribute: hostname, unlike: a}"), "attribute: the host's name is the attribute host"},
		{withRules("{field: zone, spread: true}"), `did you mean "attribute"?`},
		{withRules("[hostname, UNIQUE]"), "rules[0]: a rule is a mapping, not one of Marathon's constraints; write {attribute: host, max_per: 1}"},
		{withRules("[zone, GROUP_BY, 3]"), "write {attribute: zone, spread: true}"},
		{withRules("'rack:MAX_PER:2'"), "write {attribute: rack, max_per: 2}"},
		{withRules("[zone, UNLIKE, 'a.*']"), "write {attribute: zone, unlike: 'a.*'}"},
		{withRules("[]"), "write one such as {attribute: host, max_per: 1}"},
		{service + "constraints: [[hostname, UNIQUE]]", `did you mean "placement.rules"?`},
		{service + "placement: {constraints: []}", `did you mean "rules"?`},
		{service + "rules: []", `did you mean "placement.rules"?`},
		{workflow + "placement: {rules: [" + numbered("{attribute: a%d, spread: true}, ", 3) + "]}\nsteps: [{name: x, placement: {rack_sensitive: true}}]", "steps[0].placement.rules: a job may spread over 3"},

		{volumes("{name: data}"), "volumes[0].size: is required"},
		{volumes("{size: 1GiB}"), "volumes[0].name: is required"},
		{volumes("{name: data, size: 1KiB}"), "must be 1MiB or more"},
		{volumes("{name: my.data, size: 1GiB}"), "volumes[0].name: must be 1 to 63 lower-case"},
		{volumes("{name: data, size: 1GiB, disk: ssd}"), `disk: "ssd" is not one of root, path, mount`},
		{volumes("{name: data, size: 1GiB, host: /srv}"), "is either a directory of the host"},
		{volumes("{name: data, size: 1GiB, container: ../x}"), "volumes[0].container"},
		{volumes("{name: data, size: 1GiB, mountPath: x}"), `did you mean "container"?`},
		{volumes("{name: a, size: 1GiB}, {name: a, size: 1GiB, container: b}"), `volumes[1].name: volumes[0] is also called "a"`},
		{volumes(numbered("{name: v%d, size: 1GiB}, ", 17)), "17 are persistent, more than the limit of 16"},
		{stateful + "kind: batch", "volumes: has no meaning for this batch job"},
		{stateful + "kind: system", "volumes: has no meaning for this system job"},
		{workflow + "steps: [{name: x, volumes: [{name: a, size: 1GiB}]}]", "steps[0].volumes: has no meaning for a step"},
		{stateful + "role: '*'", "role: Mesos reserves nothing for the role *"},
		{stateful + "revocable: true", "revocable: cannot be used with persistent volumes"},
		{stateful + "executor: {slots: 2}", "executor: cannot be shared"},
		{stateful + "budget: {max_surge: 1}", "budget.max_surge: must be 0, because only one task can use a persistent volume"},
		{stateful + "budget: {max_unavailable: 0}", "budget.max_unavailable: must be above 0"},

		{service + "deploy: {promote_after: 1m}", "deploy.promote_after: has no meaning without canary"},
		{service + "deploy: {canary: 101%}", "deploy.canary"},
		{service + "deploy: {canary: -1}", "deploy.canary"},
		{service + "deploy: {canary: true}", "deploy.canary"},
		{service + "deploy: {canaries: 1}", `did you mean "canary"?`},
		{service + "deploy: {canary: 1, auto_promote: true}", `did you mean "promote_after"?`},
		{service + "canary: 1", `did you mean "deploy.canary"?`},
		{batch + "deploy: {canary: 1}", "deploy: has no meaning for this batch job"},

		{system + "instances: 3", "instances: has no meaning for this system job"},
		{system + "replicas: 3", "replicas: unknown field; a system job has no count"},
		{system + "schedule: '@daily'", "schedule: has no meaning for this system job"},
		{system + "placement: {rack_sensitive: true}", "placement.rack_sensitive: has no meaning"},
		{system + "placement: {agents: separate}", "placement.agents: has no meaning"},
		{system + "placement: {rules: [{attribute: rack, max_per: 1}]}", "it needs only like and unlike"},
		{system + "budget: {max_surge: 10%}", "because a system job has one task on each host"},
	} {
		_, err := Parse([]byte(c[0]))
		refused(t, err, c[1])
	}
}

func TestAFileWithTheseFeaturesIsWrittenBackAsItWas(t *testing.T) {
	const head, need = "name: a\ncommand: run\n", "resources:\n  cpus: 1\n  mem: 64MiB\n"
	for _, text := range []string{
		"name: a\nkind: system\ncommand: run\n" + need,
		"name: a\nkind: system\ncommand: run\n" + need + "budget:\n  max_unavailable: 10%\n",
		head + "volumes:\n  - name: data\n    size: 10MiB\n    disk: mount\n    container: pg\n" + need,
		head + need + "deploy:\n  canary: 10%\n  promote_after: 10m\n",
		head + need + "placement:\n  rules:\n    - attribute: zone\n      spread: true\n      max_per: 2\n    - attribute: host\n      unlike: web-.*\n",
		head + "sidecars:\n  - name: proxy\n    command: serve\n    resources:\n      cpus: 0.1\n      mem: 32MiB\n    ports:\n      - name: admin\n    health:\n      tcp: true\n" + need,
	} {
		spec := parse(t, text)
		checkRoundTrips(t, spec)
		written, err := spec.YAML()
		same(t, err, nil)
		same(t, string(written), text)
	}
}

func TestAVolumeThatIsLikelyMeantInGibibytesIsDoubted(t *testing.T) {
	same(t, parse(t, stateful).Doubt(), "")
	same(t, parse(t, service+"volumes: [{name: data, size: 10}]").Doubt(),
		"the volume data has only 10MiB, and cannot grow later; a size without a unit is MiB, so write 10GiB if you meant that")
}

func TestAStepThatIsNoIntervalIsDoubted(t *testing.T) {
	for schedule, want := range map[string]string{"*/45 * * * *": "@every 45m", "0 */7 * * *": "@every 7h", "*/7 * * * * *": "@every 7s", "*/15 * */7 * *": "", "@every 45m": ""} {
		_, advice, _ := strings.Cut(parse(t, batch+"schedule: '"+schedule+"'").Doubt(), `"`)
		same(t, strings.TrimSuffix(advice, `" for that interval`), want)
	}
}

func TestJobsThatCannotSurgeStopOneInstanceAtATime(t *testing.T) {
	for _, text := range []string{system, stateful} {
		unavailable, surge := parse(t, text).Budget.Resolve(50)
		same(t, [2]int{unavailable, surge}, [2]int{1, 0})
	}
}

func TestAShareOfCanariesRoundsUp(t *testing.T) {
	for share, want := range map[string]int32{"0": 0, "2": 2, "1%": 1, "10%": 3, "100%": 25} {
		same(t, parse(t, service+"deploy: {canary: "+share+"}").Deploy.Canaries(25), want)
	}
}

func TestOlderFieldsAreSpellingsOfRules(t *testing.T) {
	for older, rules := range map[string]string{
		"rack_sensitive: true": "{attribute: rack, spread: true}",
		"agents: separate":     "{attribute: host, max_per: 1}",
		"agents: optimistic":   "{attribute: host, spread: true}",
	} {
		a, b := parse(t, service+"placement: {"+older+"}"), parse(t, withRules(rules))
		same(t, a.Placement.Balance(), b.Placement.Balance())
		same(t, a.SameTasks(b), true)
	}
}

func TestAPatternMatchesAWholeValue(t *testing.T) {
	for pattern, want := range map[string]string{"a|b": "a b", "a.*": "a ab", "(?i)AB": "ab", `\Qa`: "a"} {
		var matched []string
		for _, value := range []string{"a", "ab", "b", "ba"} {
			if CompilePattern(pattern).MatchString(value) {
				matched = append(matched, value)
			}
		}
		same(t, strings.Join(matched, " "), want)
	}
}

func TestADiffShowsRulesCanariesAndSidecars(t *testing.T) {
	const text = "placement: {rules: [{attribute: zone, max_per: 1}]}\ndeploy: {canary: 1}\nsidecars: [{name: s, command: v1, resources: {cpus: 1, mem: 32}}]"
	same(t, Diff(parse(t, service+text), parse(t, service+strings.NewReplacer("per: 1", "per: 2", "canary: 1", "canary: 5%", "v1", "v2").Replace(text))), []FieldChange{
		{"sidecars[0].command", "v1", "v2"},
		{"placement.rules[0]", "{attribute: zone, max_per: 1}", "{attribute: zone, max_per: 2}"},
		{"deploy.canary", "1", "5%"},
	})
}
