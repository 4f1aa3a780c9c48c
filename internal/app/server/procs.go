package server

import (
	"runtime"
	"sync"
)

// spareProcs is about how many goroutines the limits let compute at once on a small machine.
const spareProcs = 4

// usableCores returns the cores that this process may use, and lets Go run more goroutines than that at once.
//
// Go gives a goroutine 10 ms before another may have its place, and a write passes through about ten. So behind a dry run
// and a large list, a write or a heartbeat would wait far longer than it works. The kernel lets a thread that wakes go first.
var usableCores = sync.OnceValue(func() int {
	cores := runtime.GOMAXPROCS(0)
	if cores < 2*spareProcs {
		runtime.GOMAXPROCS(cores + spareProcs)
	}
	return cores
})
