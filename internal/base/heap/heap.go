// Package heap keeps one huge input from raising a process's memory for long.
package heap

import "runtime/debug"

// hugeBytes is the size of an input above which handling it takes hundreds of MiB.
const hugeBytes = 4 << 20

// CollectAfter collects the garbage of handling an input of this size, if that is huge. The collector lets the heap grow
// to twice what it last found alive, and would otherwise go by a moment when the input's working copies were.
// The pages go back too, because the next large buffer seldom fits the gaps. Only the caller waits.
func CollectAfter(size int) {
	if size > hugeBytes {
		debug.FreeOSMemory()
	}
}
