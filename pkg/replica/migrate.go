package replica

import (
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// migratingCore puts what state.Migrate changed ahead of the core's first batch, whose commit also raises the store's format.
type migratingCore struct {
	Core
	migration [][]state.Change
}

func (c *migratingCore) Take() *scheduler.Batch {
	batch := c.Core.Take()
	if batch != nil && c.migration != nil {
		batch.Groups, c.migration = append(c.migration, batch.Groups...), nil
	}
	return batch
}
