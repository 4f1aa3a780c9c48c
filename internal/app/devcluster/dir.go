package devcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-scheduler/berth/internal/app/devcluster/registry"
)

// openDir makes the cluster's private directory, and locks it until Close or the end of the process.
func (c *Cluster) openDir() (err error) {
	parent := c.config.Dir
	if parent == "" {
		if parent, err = os.MkdirTemp("", "berth-dev-"); err != nil {
			return err
		}
		c.Dir = parent
		c.onClose(func() error { return os.RemoveAll(parent) })
	} else {
		// The user's own directory may be open to others, or hold other things.
		c.Dir = filepath.Join(parent, "berth-dev")
	}
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	if err := registry.MakePrivateDir(c.Dir); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(c.Dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	c.onClose(lock.Close)
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use by another dev cluster: stop that one, or choose another --dir", parent)
	}
	return err
}
