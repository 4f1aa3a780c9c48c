package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"

	"golang.org/x/sync/errgroup"
)

func (c *cluster) profilerFlag() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	c.profilers = append(c.profilers, free.Addr().String())
	return "--pprof=" + free.Addr().String(), free.Close()
}

// profiled takes CPU profiles of the first seconds of work: of each replica, and of this process, which holds etcd and the master.
// Each replica's heap is profiled when those seconds are over.
func (c *cluster) profiled(name string, seconds int, work func() error) error {
	if c.ProfileDir == "" {
		return work()
	}
	leader, err := c.Leader(c.ctx)
	if err = errors.Join(err, os.MkdirAll(c.ProfileDir, 0o755)); err != nil {
		return err
	}
	var group errgroup.Group
	for i, replica := range c.Replicas {
		role := replica.ID
		if replica == leader {
			role = "leader"
		}
		group.Go(func() error {
			return errors.Join(
				c.fetchProfile(c.profilers[i], fmt.Sprint("profile?seconds=", seconds), name+"-"+role),
				c.fetchProfile(c.profilers[i], "heap", name+"-"+role+"-heap"))
		})
	}
	own, err := os.Create(filepath.Join(c.ProfileDir, name+"-bench.prof"))
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(own); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, own.Close(), group.Wait())
}

func (c *cluster) fetchProfile(addr, kind, name string) error {
	response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/%s", addr, kind))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.ProfileDir, name+".prof"), profile, 0o644)
}
