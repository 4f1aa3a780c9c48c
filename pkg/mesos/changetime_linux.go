package mesos

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime also moves when a file is renamed into place or copied with its old times, as ModTime does not.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
