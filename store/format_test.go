package store_test

import (
	"bytes"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func TestOnlyAWritersFirstChangeRaisesTheFormat(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	formatKey := store.New(client).FormatKey()
	wantFormat := func(when string, want int) (revision int64) {
		t.Helper()
		key := etcd.First(must(client.Read(t.Context(), etcd.Get(formatKey)))(t), 0)
		backedUp := must(store.VerifyBackup(bytes.NewReader(backup(t, client))))(t).Format
		if got := must(store.ParseFormat(key.GetValue()))(t); got != want || backedUp != want {
			t.Fatalf("%s the store has format %d and its backup %d, want %d", when, got, backedUp, want)
		}
		return key.GetModRevision()
	}
	commit(t, takeOver(t, client), set("a", "1"))
	wantFormat("at first", store.Format)

	write(t, client, etcd.Put(formatKey, []byte("1")))
	old := backup(t, client)
	deposed, writer := takeOver(t, client), takeOver(t, client)
	commit(t, writer)
	if _, err := deposed.Commit(t.Context(), [][]store.Change{{set("a", "2")}}); err == nil {
		t.Fatal("a deposed writer committed")
	}
	wantFormat("before any change", 1)

	first := commit(t, writer, set("a", "3"))
	commit(t, writer, set("a", "4"))
	if revision := wantFormat("after a change", store.Format); revision != first.Revision {
		t.Fatalf("the format was written at revision %d, and the first change at %d", revision, first.Revision)
	}

	if err := restore(t, client, old, true); err != nil {
		t.Fatal(err)
	}
	wantFormat("after a restore", 1)
}
