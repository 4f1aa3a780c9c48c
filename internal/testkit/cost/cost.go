// Package cost checks that the work done for an input is in proportion to its size.
package cost

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// fixedBytes covers caches that the first call fills, and the runtime's lag in counting small objects.
	fixedBytes = 2 << 20
	// CPU time catches work that allocates nothing. The bound is far above what any parser needs.
	fixedTime   = time.Second
	timePerByte = 5 * time.Microsecond
	// The race detector slows all code, and makes sync.Pool drop what it is given, so regular expressions allocate.
	raceFactor = 10
)

// Limit is how many bytes may be allocated for an input.
type Limit struct {
	Fixed   int
	PerByte int // for each byte of the input
}

// T is the part of testing.T and rapid.T that Check needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Check runs work, and fails the test if that took more memory or CPU time than an input of size bytes warrants.
// The load of the machine affects neither. Allocations are counted for the whole process, so the test must not be parallel.
func (l Limit) Check(t T, size int, work func()) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	bytesBefore, timeBefore := allocated(), ThreadTime()
	work()
	bytes, spent := allocated()-bytesBefore, ThreadTime()-timeBefore
	if most := fixedBytes + factor*(l.Fixed+l.PerByte*size); bytes > most {
		t.Fatalf("an input of %d bytes allocated %d, and may allocate %d", size, bytes, most)
	}
	if most := time.Duration(factor) * (fixedTime + time.Duration(size)*timePerByte); spent > most {
		t.Fatalf("an input of %d bytes took %s of CPU, and may take %s", size, spent, most)
	}
}

func allocated() int {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// ThreadTime is the CPU time of the calling thread, which other processes on the machine do not inflate.
func ThreadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}

var factor = func() int {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return raceFactor
	}
	return 1
}()
