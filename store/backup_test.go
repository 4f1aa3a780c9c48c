package store_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func backup(t testing.TB, client *etcd.Client) []byte {
	t.Helper()
	var file bytes.Buffer
	must(store.New(client).Backup(t.Context(), &file))(t)
	return file.Bytes()
}

func restore(t testing.TB, client *etcd.Client, file []byte, replace bool) error {
	_, err := store.New(client).Restore(t.Context(), bytes.NewReader(file), replace)
	return err
}

func wantRestored(t *testing.T, client *etcd.Client, want map[string]string) {
	t.Helper()
	got := stored(t, client)
	if !strings.Contains(got[store.RestoredKey], "backup") {
		t.Fatalf("the marker is %q", got[store.RestoredKey])
	}
	delete(got, store.RestoredKey)
	wantData(t, got, want)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestABackupTakenDuringWritesRestoresOneMoment(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	client := cluster.Client()
	c := takeOver(t, client)
	must(c.Commit(t.Context(), append(manyKeys(4500, 3), []store.Change{set("empty", ""), set("\xff\n", "\x00\xfe")})))(t)
	want := stored(t, client)
	var file bytes.Buffer
	info := must(store.New(client).Backup(t.Context(), writerFunc(func(p []byte) (int, error) {
		commit(t, c, set("task/0004400", "later"), store.Change{Key: "empty"})
		return file.Write(p)
	})))(t)
	if verified := must(store.VerifyBackup(bytes.NewReader(file.Bytes())))(t); verified != info || info.Keys != len(want) {
		t.Fatalf("wrote %+v, verified %+v", info, verified)
	}
	other := etcdtest.Open(t, etcd.Config{Endpoints: cluster.Endpoints(), Prefix: "/berth2"})
	if err := restore(t, other, file.Bytes(), false); err != nil {
		t.Fatal(err)
	}
	wantRestored(t, other, want)
}

func TestARestoreReplacesDataOnlyWhenToldToAndNoReplicaIsLive(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c := takeOver(t, client)
	commit(t, c, set("a", "old"))
	file := backup(t, client)
	commit(t, c, set("a", "new"), set("b", "new"))
	if err := restore(t, client, file, false); !errors.Is(err, store.ErrNotEmpty) {
		t.Fatalf("got %v", err)
	}
	registration := client.Key(store.ReplicasPrefix + "berth-2")
	write(t, client, etcd.Put(registration, nil))
	if err := restore(t, client, file, true); !errors.Is(err, store.ErrReplicasLive) || !strings.Contains(err.Error(), "berth-2") {
		t.Fatalf("got %v", err)
	}
	wantData(t, stored(t, client), map[string]string{"a": "new", "b": "new"})

	write(t, client, etcd.Delete(registration))
	if err := restore(t, client, file, true); err != nil {
		t.Fatal(err)
	}
	wantRestored(t, client, map[string]string{"a": "old"})
	if _, err := c.Commit(t.Context(), nil); !errors.Is(err, store.ErrFenced) {
		t.Fatalf("the earlier writer got %v", err)
	}
}

// failsSecondTime is a backup whose disk fails after it was verified.
type failsSecondTime struct{ io.Reader }

func (f *failsSecondTime) Seek(int64, int) (int64, error) {
	f.Reader = iotest.ErrReader(errors.New("the disk failed"))
	return 0, nil
}

func TestAnInterruptedRestoreKeepsTheStoreClosedUntilItIsRepeated(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	commit(t, takeOver(t, client), set("a", "1"))
	file := backup(t, client)
	if _, err := store.New(client).Restore(t.Context(), &failsSecondTime{bytes.NewReader(file)}, true); err == nil {
		t.Fatal("the restore succeeded")
	}
	var r replica
	r.follow(t, client)
	r.await(t, "the mirror says why it waits", func() bool { return errors.Is(r.trouble, store.ErrRestoring) && r.published == nil })
	if err := restore(t, client, file, false); err != nil {
		t.Fatal(err)
	}
	r.await(t, "the mirror has loaded", func() bool { return r.published["a"] == "1" })
}

func TestADamagedBackupIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	commit(t, takeOver(t, client), set("a", "one"))
	file := backup(t, client)
	edited := func(old, new string) []byte {
		plain := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(file)))(t)))(t)
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		must(w.Write(bytes.Replace(plain, []byte(old), []byte(new), 1)))(t)
		return must(&out, w.Close())(t).Bytes()
	}
	for name, test := range map[string]struct {
		file []byte
		want error
	}{
		"empty":          {nil, store.ErrBadBackup},
		"not a backup":   {[]byte("name: web\n"), store.ErrBadBackup},
		"cut in half":    {file[:len(file)/2], store.ErrBadBackup},
		"last byte lost": {file[:len(file)-1], store.ErrBadBackup},
		"twice over":     {bytes.Repeat(file, 2), store.ErrBadBackup},
		"value edited":   {edited("b25l", "dHdv"), store.ErrBadBackup},
		"newer":          {edited(`"format":`, `"format":9`), store.ErrNewerFormat},
	} {
		if err := restore(t, client, test.file, true); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	wantData(t, stored(t, client), map[string]string{"a": "one"})
}
