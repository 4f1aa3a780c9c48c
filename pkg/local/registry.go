package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// registry is what a cluster remembers of its earlier runs.
type registry struct {
	// Hosts has the ID that each host's agent takes again.
	Hosts map[string]string `json:"hosts"`
	// Issued has every agent ID so far. The tasks of those that do not return are known to be gone.
	Issued []string `json:"issued"`
}

func (c *Cluster) registryFile() string { return filepath.Join(c.dir, "agents.json") }

func (c *Cluster) restoreAgents() error {
	var saved registry
	text, err := os.ReadFile(c.registryFile())
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s: %w", c.registryFile(), err)
	}
	for _, id := range saved.Issued {
		c.retired[id] = true
	}
	for _, spec := range c.config.Hosts {
		a, err := c.addAgent(spec, saved.Hosts[spec.Host])
		if err != nil {
			return err
		}
		delete(c.retired, a.id)
	}
	return c.saveAgents()
}

func (c *Cluster) saveAgents() error {
	if c.config.Dir == "" {
		return nil
	}
	saved := registry{Hosts: map[string]string{}, Issued: slices.Sorted(maps.Keys(c.retired))}
	for _, a := range c.agents {
		saved.Issued = append(saved.Issued, a.id)
		if !a.ended() {
			saved.Hosts[a.spec.Host] = a.id
		}
	}
	return writeJSON(c.registryFile(), saved)
}

// writeJSON replaces a file in one step.
func writeJSON(file string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	draft := file + ".new"
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, file)
}
