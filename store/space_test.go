package store_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	smallQuota = 4 << 20
	fillBytes  = 100_000
)

// fill commits under the keys that name gives until etcd refuses.
func fill(t *testing.T, client *etcd.Client, name func(int) string) {
	t.Helper()
	c, i := takeOver(t, client), 0
	etcdtest.Eventually(t, "etcd is full", func() bool {
		i++
		_, err := c.Commit(t.Context(), [][]store.Change{{{Key: name(i), Value: make([]byte, fillBytes)}}})
		return errors.Is(err, store.ErrNoSpace)
	})
}

func awaitFull(t *testing.T, janitor *store.Janitor) (space store.Space) {
	t.Helper()
	etcdtest.Eventually(t, "the alarm is raised", func() bool {
		space = must(janitor.Measure(t.Context()))(t)
		return space.Full && space.NearQuota()
	})
	return space
}

// recoversFromOldRevisions also runs against an installed etcd.
func recoversFromOldRevisions(t *testing.T, client *etcd.Client) {
	fill(t, client, func(int) string { return "same" })
	handsOff := store.NewJanitor(store.New(client), store.SpaceConfig{Quota: smallQuota, NoCompaction: true})
	if err := handsOff.Tidy(t.Context(), awaitFull(t, handsOff)); err != nil {
		t.Fatal(err)
	}
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{Quota: smallQuota})
	if err := janitor.Tidy(t.Context(), awaitFull(t, janitor)); err != nil {
		t.Fatal(err)
	}
	if space := must(janitor.Measure(t.Context()))(t); space.NearQuota() || space.Quota != smallQuota {
		t.Fatalf("after tidying: %+v", space)
	}
	commit(t, takeOver(t, client), set("a", "1"))
}

func TestAnEtcdFullOfOldRevisionsRecoversUnlessCompactionIsOff(t *testing.T) {
	t.Parallel()
	recoversFromOldRevisions(t, etcdtest.Start(t, 1, etcdtest.WithQuota(smallQuota)).Client())
}

func TestAnEtcdFullOfLiveDataKeepsItsAlarmAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1, etcdtest.WithQuota(smallQuota)).Client()
	fill(t, client, func(i int) string { return fmt.Sprint(i) })
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{})
	if err := janitor.Tidy(t.Context(), awaitFull(t, janitor)); err == nil || !strings.Contains(err.Error(), "--quota-backend-bytes") {
		t.Fatalf("got %v", err)
	}
	awaitFull(t, janitor)
}

func TestHistoryIsCompactedOnlyUnderPressure(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c, janitor := takeOver(t, client), store.NewJanitor(store.New(client), store.SpaceConfig{})
	var r replica
	stop := r.follow(t, client)
	r.reach(t, commit(t, c, set("a", "1")))
	// A mirror that was away loads again exactly when the history was compacted.
	for _, step := range []struct {
		usedPercent int64
		loads       int
	}{{40, 1}, {60, 1}, {90, 2}} {
		stop()
		var at store.Position
		for range 3 {
			at = commit(t, c, set("a", "2"))
			if err := janitor.Tidy(t.Context(), store.Space{Used: step.usedPercent, Quota: 100}); err != nil {
				t.Fatal(err)
			}
		}
		stop = r.follow(t, client)
		r.reach(t, at)
		if stop(); r.loads != step.loads {
			t.Fatalf("at %d%% the mirror had loaded %d times", step.usedPercent, r.loads)
		}
	}
}

func TestAnEtcdWithoutALimitIsNeverNearIt(t *testing.T) {
	t.Parallel()
	for flag, want := range map[int64]int64{-1: 0, -100: 0, math.MaxInt64: math.MaxInt64} {
		client := etcdtest.Start(t, 1, etcdtest.WithQuota(flag)).Client()
		space := must(store.NewJanitor(store.New(client), store.SpaceConfig{}).Measure(t.Context()))(t)
		if space.NearQuota() || space.Quota != want || space.Used == 0 {
			t.Errorf("with a quota of %d: %+v", flag, space)
		}
	}
}

func TestHistoryIsCompactedWithoutAQuotaToo(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c, janitor := takeOver(t, client), store.NewJanitor(store.New(client), store.SpaceConfig{})
	first := commit(t, c, set("a", "1"))
	commit(t, c, set("a", "2"))
	for _, used := range []int64{store.DefaultQuota / 4, store.DefaultQuota} {
		for range 2 {
			if err := janitor.Tidy(t.Context(), store.Space{Used: used}); err != nil {
				t.Fatal(err)
			}
			janitor.Age(time.Minute)
		}
		_, err := client.Read(t.Context(), etcd.Range(&pb.RangeRequest{Key: []byte("a"), Revision: first.Revision}))
		if errors.Is(err, rpctypes.ErrCompacted) != (used == store.DefaultQuota) {
			t.Errorf("with %d bytes used, reading an old revision gave %v", used, err)
		}
	}
}

func TestAnOldAlarmIsClearedOnceTheQuotaIsLifted(t *testing.T) {
	t.Parallel()
	var config *embed.Config
	cluster := etcdtest.Start(t, 1, etcdtest.WithQuota(smallQuota), func(c *embed.Config) { config = c })
	client := cluster.Client()
	fill(t, client, func(i int) string { return fmt.Sprint(i) })
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{})
	awaitFull(t, janitor)
	cluster.Stop(0)
	config.QuotaBackendBytes = store.NoQuota
	cluster.Restart(0)
	awaitEtcd(t, client)
	if err := janitor.Tidy(t.Context(), awaitFull(t, janitor)); err != nil {
		t.Fatal(err)
	}
	commit(t, takeOver(t, client), set("a", "1"))
}

func TestTheMemberNearestToItsOwnQuotaCounts(t *testing.T) {
	t.Parallel()
	quotas := []int64{store.NoQuota, smallQuota, store.NoQuota}
	client := etcdtest.Start(t, 3, func(c *embed.Config) { c.QuotaBackendBytes, quotas = quotas[0], quotas[1:] }).Client()
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{})
	var space store.Space
	etcdtest.Eventually(t, "all answer", func() bool {
		space, _ = janitor.Measure(t.Context())
		return space.Answering == 3
	})
	if space.Quota != smallQuota {
		t.Errorf("got %+v", space)
	}
}

func TestWhatNeedsRootSaysWhatToGrant(t *testing.T) {
	t.Parallel()
	client := etcdtest.Open(t, etcdtest.Start(t, 1, etcdtest.WithStatusRefused()).EnableAuth())
	awaitEtcd(t, client)
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{})
	if space, err := janitor.Measure(t.Context()); !errors.Is(err, etcd.ErrStatusNeedsRoot) || space.Answering != 1 || space.NearQuota() {
		t.Errorf("measuring gave %+v, %v", space, err)
	}
	if err := janitor.Tidy(t.Context(), store.Space{Full: true}); err == nil || !strings.Contains(err.Error(), "grant Berth's user the role root") {
		t.Errorf("tidying gave %v", err)
	}
}
