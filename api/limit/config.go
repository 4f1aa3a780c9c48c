// Package limit keeps one token's requests from crowding out another's, or the replica's own work.
//
// A Limiter admits a Request, which then takes turns in lanes for whatever is costly, and holds memory for whatever
// is large. Each lane has room for every token and a larger room for the replica. A request first waits among its
// own token's, so no token has more than its own room's worth ahead of another's request. Past a limit the error is
// a failure.TooMany, which says when to try again.
package limit

import (
	"math"
	"time"
)

// Small is the size in bytes up to which a body or an answer needs neither memory from a share nor the Large lane.
// The number of open requests bounds what those hold.
const Small = 32 << 10

// freeBytes of each body do not count toward Config.Upload, so that it binds large jobs and not many jobs.
const freeBytes = 4 << 10

// Kind is a kind of work, with a lane of its own so that slow work does not hold up quick work.
type Kind int

// The kinds of work. A request that is in two lanes entered them in this order, or left Read to wait.
const (
	Parse   Kind = iota // parsing a small body
	Large               // parsing, sending and answering with a body or spec above Small
	Write               // a command, until its answer has been sent
	Preview             // a dry run
	Asking              // a read that has put its answer aside to wait for the leader's reasons
	Explain             // the question to the leader itself
	Read                // building and encoding an answer from the state
	Log                 // reading a part of a task's output from its agent
	Scrape              // gathering the metrics
	Backup              // sending a backup
	Stream              // an event stream, a log, or a wait for endpoints
	kinds
)

var kindNames = [kinds]string{
	Parse: "bodies being parsed", Large: "large jobs being handled", Write: "writes under way", Preview: "dry runs under way",
	Asking: "reads that wait for the leader", Explain: "questions to the leader", Read: "answers being built",
	Log: "logs being read", Scrape: "scrapes under way", Backup: "backups under way", Stream: "streams open",
}

// timed reports whether time in the lane counts toward Config.Work.
func (k Kind) timed() bool { return k == Parse || k == Large || k == Preview }

// Lane bounds how much of something is in use at once.
type Lane struct {
	// Token is the room for each token, and Replica for all of them together.
	Token, Replica int64
	// Patience is how long a request waits for room. With zero it does not wait.
	Patience time.Duration
}

// Rate is a token bucket. Each token has its own.
type Rate struct{ PerSecond, Burst int }

// Config holds the limits of one replica.
type Config struct {
	Requests Rate
	// SignOuts are written to etcd beside the store, where no other limit applies.
	SignOuts Rate
	// Upload counts the bytes of bodies, and Download those of answers above Small. Answers are slowed, not refused.
	Upload, Download Rate
	// Work counts microseconds in the timed lanes. It is charged afterwards, and a token in debt cannot enter them.
	Work Rate
	// Open counts requests. Every token may have Reserved more, however full the replica is.
	Open     Lane
	Reserved int64
	// Memory counts the bytes of bodies and answers above Small. Every token may have ReservedMemory more, however full the replica is.
	Memory         Lane
	ReservedMemory int64
	Lanes          [kinds]Lane
}

// Defaults returns the limits for a replica with so many cores. No one token can keep more than half of them busy
// with one kind of work.
func Defaults(cores int) Config {
	const (
		patience    = 2 * time.Second
		microsecond = int(time.Second / time.Microsecond)
	)
	half := int64(max(cores/2, 1))
	return Config{
		Requests:       Rate{2500 * cores, 20_000},
		SignOuts:       Rate{1, 100},
		Upload:         Rate{1 << 20, 64 << 20},
		Download:       Rate{128 << 20 * cores, 256 << 20},
		Work:           Rate{cores * microsecond / 8, 10 * microsecond},
		Open:           Lane{Token: 3900, Replica: 10_000},
		Reserved:       100,
		Memory:         Lane{128 << 20, 256 << 20, patience},
		ReservedMemory: 8 << 20,
		Lanes: [kinds]Lane{
			Parse: {half, 2 * half, patience},
			// Parsing takes many times a body's size, so memory allows one at a time however many cores there are.
			Large:   {1, 1, 10 * time.Second},
			Write:   {256, 4096, patience},
			Preview: {half, 4 * half, patience},
			Asking:  {Token: 64, Replica: 256},
			Explain: {2 * half, 8 * half, patience},
			Read:    {half, 2 * half, patience},
			Log:     {16, 64, patience},
			Scrape:  {2, 8, patience},
			Backup:  {Token: 2, Replica: 4},
			// Open bounds the streams of all tokens, and keeps room for each.
			Stream: {Token: 2000, Replica: math.MaxInt64},
		},
	}
}
