package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func TestSplitKeepsGroupsWholeAndTransactionsWithinLimits(t *testing.T) {
	bulk := make([]byte, 400_000)
	change := rapid.Custom(func(t *rapid.T) store.Change {
		value := rapid.SampledFrom([][]byte{nil, {}, bulk[:1], bulk[:2], bulk}).Draw(t, "value")
		return store.Change{Key: rapid.StringMatching("[a-e]").Draw(t, "key"), Value: value}
	})
	rapid.Check(t, func(t *rapid.T) {
		groups := rapid.SliceOfN(rapid.SliceOfN(change, 0, 3), 0, 12).Draw(t, "groups")
		for i := range groups {
			groups[i] = append(groups[i], store.Change{Key: "groups", Value: bulk[:i+1]})
		}
		transactions, err := store.Split(groups)
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for _, changes := range transactions {
			if err := store.CheckGroup(changes); err != nil {
				t.Fatal(err)
			}
			apply(got, changes)
			want := map[string]string{}
			apply(want, slices.Concat(groups[:len(got["groups"])]...))
			for _, key := range []string{"a", "b", "c", "d", "e"} {
				if value, has := want[key]; len(value) != len(got[key]) || has != hasKey(got, key) {
					t.Fatalf("key %s is not as the first %d groups leave it", key, len(got["groups"]))
				}
			}
		}
		if len(got["groups"]) != len(groups) {
			t.Fatalf("%d of %d groups were written", len(got["groups"]), len(groups))
		}
	})
}

func hasKey(data map[string]string, key string) bool {
	_, has := data[key]
	return has
}

func TestTheLargestGroupsCommitAtomicallyAndLargerOnesWriteNothing(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	client := etcdtest.Open(t, etcd.Config{Endpoints: cluster.Endpoints(), Prefix: strings.Repeat("p", etcd.MaxPrefixLength-1)})
	c := takeOver(t, client)
	widest := slices.Concat(manyKeys(store.MaxGroupChanges, 234)...)
	heaviest := store.Change{Key: "big", Value: make([]byte, store.MaxGroupBytes-200)}
	commit(t, c, widest...)
	if at := commit(t, c, heaviest); at.Number != 2 {
		t.Fatalf("two groups took %d transactions", at.Number)
	}
	for _, group := range [][]store.Change{append(widest, set("x", "")), {heaviest, widest[0]}} {
		if _, err := c.Commit(t.Context(), [][]store.Change{{set("first", "")}, group}); !errors.Is(err, store.ErrGroupTooLarge) {
			t.Fatalf("got %v", err)
		}
	}
	if got := len(stored(t, client)); got != store.MaxGroupChanges+1 {
		t.Fatalf("%d keys are stored", got)
	}
}

func TestTheLastWriteOfAKeyWins(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	groups := [][]store.Change{{set("a", "1"), set("b", "1"), {Key: "c"}}, {set("a", "2"), {Key: "b"}, set("c", "")}}
	must(takeOver(t, client).Commit(t.Context(), groups))(t)
	wantData(t, stored(t, client), map[string]string{"a": "2", "c": ""})
}

func TestADeposedWriterCommitsNothingNotEvenAnEmptyCommit(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	old := takeOver(t, client)
	before := commit(t, old, set("a", "1"))
	if after := commit(t, old); after.Sequence != before.Sequence {
		t.Fatalf("an empty commit moved the sequence to %v", after)
	}
	takeOver(t, client)
	for _, groups := range [][][]store.Change{nil, {{set("a", "2")}}} {
		if _, err := old.Commit(t.Context(), groups); !errors.Is(err, store.ErrFenced) {
			t.Fatalf("committing %v gave %v", groups, err)
		}
	}
	wantData(t, stored(t, client), map[string]string{"a": "1"})
}

type transactorFunc func(context.Context, store.Txn) (store.Outcome, error)

func (f transactorFunc) Transact(ctx context.Context, txn store.Txn) (store.Outcome, error) {
	return f(ctx, txn)
}

func TestACommitTakesEffectOnceWhateverIsLostOrLate(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	s := store.New(client)
	var late []store.Txn
	c := takeOverThrough(t, client, transactorFunc(func(ctx context.Context, txn store.Txn) (store.Outcome, error) {
		late = append(late, txn)
		switch len(late) % 3 {
		case 1:
			return store.Outcome{}, errors.New("the request was lost")
		case 2:
			must(s.Transact(ctx, txn))(t)
			return store.Outcome{}, errors.New("the answer was lost")
		}
		return s.Transact(ctx, txn)
	}))
	commit(t, c, set("a", "1"))
	if at := commit(t, c, set("a", "2")); at.Number != 2 {
		t.Fatalf("two commits reached number %d", at.Number)
	}
	for _, txn := range late {
		if must(s.Transact(t.Context(), txn))(t).Applied {
			t.Fatalf("a late copy of %v was applied", txn)
		}
	}
	wantData(t, stored(t, client), map[string]string{"a": "2"})
}

func TestACommitThatEtcdNeverAnswersHasAnUnknownOutcome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	silent := transactorFunc(func(context.Context, store.Txn) (store.Outcome, error) {
		cancel()
		return store.Outcome{}, ctx.Err()
	})
	_, err := store.NewCommitter(silent, store.Fence{}, store.Position{}, func() string { return "id" }).Commit(ctx, manyKeys(1, 1))
	if !errors.Is(err, store.ErrUnknownOutcome) {
		t.Fatalf("got %v", err)
	}
}

func TestTheBarrierSeesEveryAcknowledgedCommit(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	s, c := store.New(client), takeOver(t, client)
	const reads = 100
	results := make(chan error, reads)
	for i := range reads {
		at := commit(t, c, set("a", fmt.Sprint(i)))
		go func() {
			latest, err := s.Latest(t.Context())
			if err == nil && latest.Number < at.Number {
				err = fmt.Errorf("the barrier gave commit %d after %d was acknowledged", latest.Number, at.Number)
			}
			results <- err
		}()
	}
	for range reads {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, records := range []int{1, 100, 3000} {
		b.Run(fmt.Sprint(records, "records"), func(b *testing.B) {
			c, groups := takeOver(b, etcdtest.Start(b, 1, etcdtest.WithFsync()).Client()), manyKeys(records, 200)
			for b.Loop() {
				must(c.Commit(b.Context(), groups))(b)
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
