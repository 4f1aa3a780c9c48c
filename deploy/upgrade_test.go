package deploy

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/store"
)

// Each order starts from three replicas of the release, and ends with three of this version.
var upgradeOrders = map[string]func(*upgrade){
	"the standbys and then the leader, as the manual says": func(u *upgrade) {
		u.upgradeStandbys(2)
		u.replace(u.leader())
	},
	"the standbys, a resignation, and then the last": func(u *upgrade) {
		u.upgradeStandbys(2)
		last := u.leader()
		must(u.api.Resign(u.t.Context()))(u.t)
		u.awaitExit(last)
		u.replace(last)
	},
	"whichever leads": func(u *upgrade) {
		for u.format() == 1 {
			u.replace(u.leader())
		}
		u.replaceExited()
	},
	"leaders that are killed": func(u *upgrade) {
		u.upgradeStandbys(1)
		first := u.leader()
		first.Kill()
		second := u.leader()
		u.wantFormat1()
		u.replace(first)
		second.Kill()
		u.leader()
		u.replace(second)
	},
	"a standby that goes back, and an old replica that returns too late": func(u *upgrade) {
		standby := u.upgradeStandbys(1)[0]
		standby.Stop()
		u.start(standby, u.release)
		u.wantFormat1()
		standby.Stop()
		u.upgradeStandbys(1)
		u.replace(u.leader())
		u.link(u.release)
		check(u.t, standby.Start())
		u.replaceExited()
	},
	"all at once": func(u *upgrade) {
		for _, replica := range u.Replicas {
			replica.Kill()
		}
		for _, replica := range u.Replicas {
			u.start(replica, u.current)
		}
	},
}

func TestAnUpgradeFromTheReleaseTouchesNoTaskAndLosesNoWrite(t *testing.T) {
	t.Parallel()
	for name, order := range upgradeOrders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			startRelease(t, 0).checkUpgrade(order)
		})
	}
}

func TestAnUpgradeLeavesTheReleasesFastClockBehind(t *testing.T) {
	t.Parallel()
	u := startRelease(t, 24*time.Hour)
	if stamp := must(u.api.Job(t.Context(), "web"))(t).CreatedAt; time.Until(stamp) < 23*time.Hour {
		t.Fatalf("the release's clock is not ahead: %v", stamp)
	}
	u.checkUpgrade(func(u *upgrade) {
		u.upgradeStandbys(2)
		u.replace(u.leader())
	})
	if stamp := must(u.api.Job(t.Context(), "witness"))(t).CreatedAt; time.Until(stamp) > 0 {
		t.Errorf("a new job was created at %v", stamp)
	}
}

func TestTheReleaseRunsAgainOnABackupFromBeforeTheUpgrade(t *testing.T) {
	t.Parallel()
	u := startRelease(t, 0)
	standby := u.upgradeStandbys(2)[0]
	backup := t.TempDir() + "/before.backup"
	succeeds(t, command(t, []string{"BERTH_ADDR=" + standby.URL, "BERTH_TOKEN=" + u.Token}, "berth", "backup", backup))
	before := u.liveTasks()
	u.replace(u.leader())
	eventually(t, "the format is raised", func() bool { return u.format() == store.Format })

	for _, replica := range u.Replicas {
		replica.Stop()
	}
	succeeds(t, command(t, nil, "berth", "restore", backup, "--replace", "--etcd", u.EtcdURLs[0]))
	for _, replica := range u.Replicas {
		u.start(replica, u.release)
	}
	u.leader()
	u.wantFormat1()
	if status := must(u.api.Status(t.Context()))(t); status.DamagedTotal > 0 || status.Tasks.Running != len(before) {
		t.Errorf("with %d tasks alive, the release shows %+v", len(before), status)
	}
}

// checkUpgrade carries out an order while a user keeps working, and then lets the held work finish.
func (u *upgrade) checkUpgrade(order func(*upgrade)) {
	t := u.t
	before, launches := u.liveTasks(), u.Local.Counts().Launches
	firstAnswer := u.restartWithKey()
	user := u.keepWorking()
	order(u)
	user.awaitRounds()
	user.stop()

	status := must(u.api.Status(t.Context()))(t)
	for _, replica := range status.Replicas {
		if replica.Version != builtVersion {
			t.Errorf("%s runs %s", replica.ID, replica.Version)
		}
	}
	if len(status.Replicas) != 3 || u.format() != store.Format || status.DamagedTotal > 0 || status.Brake != nil || u.stored("store/data/clock") != "" {
		t.Errorf("in format %d, the status is %+v", u.format(), status)
	}
	if again := u.restartWithKey(); again != firstAnswer {
		t.Errorf("a request that the release answered with version %d was carried out again, as %d", firstAnswer, again)
	}
	user.checkWrites()

	// A task that is launched after every job was reconciled shows that the new leader has had its chance to do harm.
	eventually(t, "every job is reconciled", func() bool {
		mesos := must(u.api.Status(t.Context()))(t).Mesos
		return mesos.Connected && mesos.Reconciling == 0
	})
	submit(t, u.api, "{name: witness, command: serve, resources: {cpus: 0.1, mem: 32}}")
	eventually(t, "the witness runs", func() bool { return must(u.api.Job(t.Context(), "witness"))(t).Counts.Running == 1 })
	u.wantAlive(before, "")
	if got := u.Local.Counts().Launches - launches - 1; got != 0 || u.kills.Load() != u.killsBefore {
		t.Errorf("the upgrade caused %d launches and %d kills", got, u.kills.Load()-u.killsBefore)
	}

	u.finishWork()
	u.wantAlive(before, "slow.", "flow.")
	if got := u.Local.Counts().Launches - launches - 1; got != launchesToFinish {
		t.Errorf("the held work needed %d launches, not %d", got, launchesToFinish)
	}
}

func (u *upgrade) liveTasks() map[string]bool {
	live := map[string]bool{}
	for _, task := range u.Local.Tasks() {
		if task.Live {
			live[task.ID] = true
		}
	}
	return live
}

// wantAlive checks by the master's books that those of the tasks whose IDs start with a prefix still live.
func (u *upgrade) wantAlive(tasks map[string]bool, prefixes ...string) {
	u.t.Helper()
	live := u.liveTasks()
	for _, prefix := range prefixes {
		found := false
		for id := range tasks {
			if strings.HasPrefix(id, prefix) {
				if found = true; !live[id] {
					u.t.Errorf("task %s has ended", id)
				}
			}
		}
		if !found {
			u.t.Errorf("no task starts with %q", prefix)
		}
	}
}
