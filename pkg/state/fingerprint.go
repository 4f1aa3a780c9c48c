package state

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/berth-scheduler/berth/pkg/job"
)

// UnknownVersion is the version of a task that was adopted after a restore, until its fingerprint matches a kept one.
const UnknownVersion = 0

// Fingerprint names the work that a task does. Mesos keeps it with the task, and so knows it when a restored store does not.
// It is keyed with Control.FingerprintKey, so that it tells nothing of an env value. due is the time that the task's run
// was scheduled or triggered for, if any: a restored store numbers its runs anew, so their numbers do not tell them apart.
func Fingerprint(key string, stage *job.Stage, due Time) string {
	mac, digest := hmac.New(sha256.New, []byte(key)), stage.Digest()
	mac.Write(binary.BigEndian.AppendUint64(digest[:], uint64(due)))
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// Fits reports whether a task with this ID and fingerprint is as good as one made from a version, which may be nil.
func (s *Reader) Fits(id TaskID, fingerprint string, v *Version) bool {
	if v == nil || fingerprint == "" || int(id.Step) >= len(v.Stages) {
		return false
	}
	var due Time
	if run := s.Run(id.Job, id.Run); run != nil {
		due = max(run.ScheduledAt, run.TriggeredAt)
	}
	return fingerprint == Fingerprint(s.control.FingerprintKey, v.Stages[id.Step], due)
}

// Identify returns the kept version that fits a task: the likely one, or else the latest, or else UnknownVersion.
func (s *Reader) Identify(id TaskID, fingerprint string, likely *Version) int32 {
	if s.Fits(id, fingerprint, likely) {
		return likely.Number
	}
	number := int32(UnknownVersion)
	for v := range s.Versions(id.Job) {
		if s.Fits(id, fingerprint, v) {
			number = v.Number
		}
	}
	return number
}

// DescribedBy returns the version whose spec says how to treat a task. For one of an unknown version, that of its run
// or job stands in, so that it keeps its port names, its grace and its timeout.
func (s *Reader) DescribedBy(t *Task) int32 {
	if t.Version != UnknownVersion {
		return t.Version
	} else if run := s.Run(t.ID.Job, t.ID.Run); run != nil {
		return run.Version
	} else if j := s.JobByKey(t.ID.Job); j != nil {
		return j.Version
	}
	return UnknownVersion
}
