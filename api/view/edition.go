package view

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/state"
)

// Edition tells at no cost whether two states may differ in what is watched. The zero value is that of no state.
type Edition struct {
	// control stands for the lineage. A replica that loads the store anew starts its counts anew, and decodes this record anew.
	control *state.Control
	// Every write that changes something has an event.
	lastEvent       uint64
	endpointChanges uint64
}

// EditionOf differs after any write, and after any change of the endpoints.
func EditionOf(s *state.State) Edition {
	e := EventEdition(s)
	e.endpointChanges = s.EndpointChanges()
	return e
}

// EventEdition differs after any event.
func EventEdition(s *state.State) Edition {
	_, last := s.EventRange()
	return Edition{control: s.Control(), lastEvent: last}
}

// SameEndpoints reports whether each job has the same ready tasks in both. The jobs themselves may differ.
func (e Edition) SameEndpoints(other Edition) bool {
	return e.control == other.control && e.endpointChanges == other.endpointChanges
}

// String is for keys that last a moment: an address is used again once its state is gone.
func (e Edition) String() string {
	return fmt.Sprintf("%p/%d/%d", e.control, e.lastEvent, e.endpointChanges)
}
