package state_test

import (
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestAFingerprintFollowsWhatATaskRunsAndNeedsTheKey(t *testing.T) {
	of := func(key, fields string, due state.Time) string {
		spec, err := job.ParseOne([]byte("{command: serve, resources: {cpus: 1, mem: 64}, "+fields+"}"), "web")
		if err != nil {
			t.Fatal(err)
		}
		return state.Fingerprint(key, spec.Stages()[0], due)
	}
	base := of("key", "env: {PIN: '1'}", 0)
	if same := of("key", "env: {PIN: '1'}, instances: 7, priority: 3, network: host, budget: {max_surge: 2}", 0); same != base {
		t.Errorf("settings that restart no task changed it from %s to %s", base, same)
	}
	for change, other := range map[string]string{
		"an env value":   of("key", "env: {PIN: '2'}", 0),
		"a secret":       of("key", "env: {PIN: '1'}, secrets: {A: b}", 0),
		"the key":        of("guess", "env: {PIN: '1'}", 0),
		"the run's time": of("key", "env: {PIN: '1'}", 1),
	} {
		if other == base {
			t.Errorf("it does not depend on %s", change)
		}
	}
}
