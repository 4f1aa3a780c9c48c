package state

// Control holds what concerns the whole cluster.
type Control struct {
	FrameworkID string `json:"framework_id"`
	// Registered is set once Mesos has accepted the ID.
	Registered bool   `json:"registered,omitempty"`
	Brake      *Brake `json:"brake,omitempty"`
	ResumedAt  Time   `json:"resumed_at,omitempty"`
	// RestoredAt is when the store was last found to be restored. Earlier scheduled times may have run since its backup.
	RestoredAt Time `json:"restored_at,omitempty"`
	// FingerprintKey keys every Fingerprint. It never changes, and is shown to nobody.
	FingerprintKey string `json:"fingerprint_key,omitempty"`
}

// BrakeCause is what pulled the brake.
type BrakeCause string

// The causes. MassLoss holds only the replacement of unreachable tasks; the others hold all launches and kills.
const (
	ManualPause BrakeCause = "pause"
	Restored    BrakeCause = "restore"
	MassLoss    BrakeCause = "mass_loss"
)

// Brake holds Berth back until it is released.
type Brake struct {
	Cause  BrakeCause `json:"cause"`
	Actor  string     `json:"actor,omitempty"`
	Reason string     `json:"reason,omitempty"`
	Since  Time       `json:"since"`
}

// Is reports whether the brake is on for this cause. It accepts nil.
func (b *Brake) Is(cause BrakeCause) bool { return b != nil && b.Cause == cause }

// Pauses reports whether the brake holds all launches and kills. It accepts nil.
func (b *Brake) Pauses() bool { return b != nil && b.Cause != MassLoss }

// Event is one entry of the bounded log.
type Event struct {
	Seq     uint64 `json:"seq"`
	At      Time   `json:"at"`
	Type    string `json:"type"` // SUBJECT.WHAT, such as rack.decommission
	Message string `json:"message"`
	Actor   string `json:"actor,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Job     string `json:"job,omitempty"`
	Task    string `json:"task,omitempty"`
	Host    string `json:"host,omitempty"`
	Rack    string `json:"rack,omitempty"`
	// TakeoverMillis is how long there was no leader, for leader.elected.
	TakeoverMillis int64 `json:"takeover_ms,omitempty"`
}

// Outcome is what a command did.
type Outcome struct {
	Changed bool  `json:"changed,omitempty"`
	Created bool  `json:"created,omitempty"`
	Version int32 `json:"version,omitempty"`
	Run     int32 `json:"run,omitempty"`
	// Tag is the job's tag as this command left it.
	Tag string `json:"tag,omitempty"`
	// Note is a sentence that whoever asked should read, such as the way on from a paused deploy.
	Note string `json:"note,omitempty"`
}

// Receipt lets a command that is sent again get its first answer.
type Receipt struct {
	ID      string  `json:"id"`
	At      Time    `json:"at"`
	Outcome Outcome `json:"outcome,omitzero"`
	// Refused and Message hold the kind and cause of a refusal.
	Refused string `json:"refused,omitempty"`
	Message string `json:"message,omitempty"`
}
