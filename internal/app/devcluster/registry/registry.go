// Package registry lets the command line find the user's running dev clusters.
//
// Each cluster keeps one private file, and holds a lock on it for as long as it runs.
// The file of a cluster that was killed is therefore never believed.
package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Entry says how to reach one dev cluster.
type Entry struct {
	URLs  []string `json:"urls"`
	Token string   `json:"token"`
}

// Publish makes a cluster known until withdraw is called or the process ends.
func Publish(entry Entry) (withdraw func(), err error) {
	dir, err := privateDir()
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "cluster-*.json")
	if err != nil {
		return nil, err
	}
	withdraw = func() {
		_ = os.Remove(file.Name())
		file.Close()
	}
	// The lock comes first, so a file with content and no lock is surely dead.
	if err := errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_EX), json.NewEncoder(file).Encode(entry)); err != nil {
		withdraw()
		return nil, err
	}
	return withdraw, nil
}

// Running lists the clusters that run now, and removes the files of those that do not.
func Running() ([]Entry, error) {
	dir, err := privateDir()
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	var entries []Entry
	for _, file := range files {
		if entry, live := read(filepath.Join(dir, file.Name())); live {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

func read(path string) (entry Entry, live bool) {
	file, err := os.Open(path)
	if err != nil {
		return entry, false
	}
	defer file.Close()
	if json.NewDecoder(file).Decode(&entry) != nil || len(entry.URLs) == 0 {
		return entry, false
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		_ = os.Remove(path)
		return entry, false
	}
	return entry, true
}

// privateDir is in the user's cache directory, or among the temporary files for a user who has none.
func privateDir() (string, error) {
	cache, err := os.UserCacheDir()
	if dir := filepath.Join(cache, "berth", "dev"); err == nil && MakePrivateDir(dir) == nil {
		return dir, nil
	}
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("berth-dev-of-%d", os.Getuid()))
	return dir, MakePrivateDir(dir)
}

// MakePrivateDir makes sure that dir exists and that only this user can enter it.
func MakePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return fmt.Errorf("%s is to hold a token, but it is a link or belongs to another user", dir)
	}
	return os.Chmod(dir, 0o700)
}
