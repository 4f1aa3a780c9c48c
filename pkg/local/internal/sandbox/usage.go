package sandbox

import (
	"github.com/prometheus/procfs"
)

// ticksPerSecond is the unit of the times in /proc, which Linux fixes.
const ticksPerSecond = 100

// Usage is what the processes of one session use. The times include those of children that have ended.
type Usage struct {
	UserSeconds, SystemSeconds float64
	ResidentBytes              uint64
}

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.UserSeconds + other.UserSeconds, u.SystemSeconds + other.SystemSeconds, u.ResidentBytes + other.ResidentBytes}
}

// UsageBySession measures every session of the machine. That of a Process has its PID. It needs /proc.
func UsageBySession() (map[int]Usage, error) {
	processes, err := procfs.AllProcs()
	sessions := map[int]Usage{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // it may have just ended
			sessions[stat.Session] = sessions[stat.Session].Plus(Usage{
				UserSeconds:   float64(int(stat.UTime)+stat.CUTime) / ticksPerSecond,
				SystemSeconds: float64(int(stat.STime)+stat.CSTime) / ticksPerSecond,
				ResidentBytes: uint64(stat.ResidentMemory()),
			})
		}
	}
	return sessions, err
}
