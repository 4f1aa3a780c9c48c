package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// DefaultQuota is etcd's own default for --quota-backend-bytes.
	DefaultQuota = 2 << 30
	// NoQuota is the value of that flag which turns the limit off.
	NoQuota = -1

	nearQuotaPercent = 80
	// keepHistory is long enough for a load or a backup to finish at one revision.
	keepHistory     = time.Minute
	statusTimeout   = time.Second
	recoveryTimeout = 5 * time.Minute
)

// Space describes the fullest member's database, which all of etcd's tenants share.
type Space struct {
	// Size is the file's size in bytes, Used the part that is not free for reuse. Quota is 0 if there is no limit.
	Size, Used, Quota int64
	// Full reports that etcd has raised its NOSPACE alarm and refuses writes.
	Full bool
	// Members counts the configured members, and Answering those that answered.
	Members, Answering int
}

// NearQuota reports that little room is left, so new work should be refused.
func (s Space) NearQuota() bool { return s.Full || nearLimit(s.Used, s.Quota) }

func nearLimit(used, limit int64) bool { return share(used, limit)*100 > nearQuotaPercent }

// share is a float because a quota that is meant as no limit, such as the largest int64, cannot be multiplied.
func share(used, limit int64) float64 {
	if limit == 0 {
		return 0
	}
	return float64(used) / float64(limit)
}

// Use is a phrase for people, such as "48MiB of 2GiB".
func (s Space) Use() string {
	if s.Quota == 0 {
		return units.BytesSize(float64(s.Used))
	}
	return units.BytesSize(float64(s.Used)) + " of " + units.BytesSize(float64(s.Quota))
}

// SpaceConfig says how a Janitor treats etcd.
type SpaceConfig struct {
	// Quota is assumed for etcd before 3.6, which does not report its own. Zero means DefaultQuota,
	// and NoQuota means no limit.
	Quota int64
	// NoCompaction leaves all compaction, defragmentation and alarms to etcd's operator.
	NoCompaction bool
}

// Janitor measures etcd's space and keeps it from running out. It is not safe for concurrent use.
type Janitor struct {
	store  *Store
	config SpaceConfig
	// candidate is the revision that was the latest at candidateTime, while etcd was half full.
	candidate     int64
	candidateTime time.Time
	// defragmented holds each member's size after its last defragmentation, which is not worth repeating.
	defragmented map[*etcd.Member]int64
}

// NewJanitor returns a Janitor for the store's cluster.
func NewJanitor(s *Store, config SpaceConfig) *Janitor {
	config.Quota = cmp.Or(config.Quota, DefaultQuota)
	return &Janitor{store: s, config: config, defragmented: map[*etcd.Member]int64{}}
}

type memberStatus struct {
	*pb.StatusResponse
	member *etcd.Member
}

// Measure reads the figures and changes nothing.
func (j *Janitor) Measure(ctx context.Context) (Space, error) {
	statuses, answering, err := j.statuses(ctx)
	space := Space{Members: len(j.store.etcd.Members()), Answering: answering}
	for _, status := range statuses {
		used, quota := status.DbSizeInUse, j.quotaOf(status)
		if cmp.Or(cmp.Compare(share(used, quota), share(space.Used, space.Quota)), cmp.Compare(used, space.Used)) >= 0 {
			space.Size, space.Used, space.Quota = status.DbSize, used, quota
		}
		space.Full = space.Full || status.alarmed()
	}
	return space, err
}

// quotaOf returns 0 for a member that has no limit, which etcd writes as any negative number.
func (j *Janitor) quotaOf(status memberStatus) int64 {
	return max(0, cmp.Or(status.DbSizeQuota, j.config.Quota))
}

// statuses asks every member at once. It fails only if none gives its figures. A member that refuses has still answered.
func (j *Janitor) statuses(ctx context.Context) (_ []memberStatus, answering int, err error) {
	ctx, cancel := j.store.etcd.WithTimeout(ctx, statusTimeout)
	defer cancel()
	members := j.store.etcd.Members()
	statuses, errs := make([]memberStatus, len(members)), make([]error, len(members))
	var asked sync.WaitGroup
	for i, member := range members {
		asked.Go(func() { statuses[i], errs[i] = statusOf(ctx, member) })
	}
	asked.Wait()
	statuses = slices.DeleteFunc(statuses, func(s memberStatus) bool { return s.StatusResponse == nil })
	answering, err = len(statuses), errs[0]
	for _, failure := range errs {
		if errors.Is(failure, etcd.ErrStatusNeedsRoot) {
			answering, err = answering+1, failure
		}
	}
	if len(statuses) == 0 {
		return nil, answering, err
	}
	return statuses, answering, nil
}

func statusOf(ctx context.Context, member *etcd.Member) (memberStatus, error) {
	status, err := member.Status(ctx)
	return memberStatus{status, member}, err
}

// Tidy acts on a recent measurement. It compacts a half-full etcd, and brings back a
// full one if old revisions are what filled it. Call it every few seconds.
func (j *Janitor) Tidy(ctx context.Context, space Space) error {
	// Without a quota old revisions would fill the disk instead, so they are compacted as under the default one.
	if j.config.NoCompaction || !space.Full && space.Used <= cmp.Or(space.Quota, DefaultQuota)/2 {
		j.candidate = 0
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	latest, err := j.store.readPosition(ctx, 0)
	switch {
	case err != nil:
		return err
	case space.Full:
		return j.recover(ctx, latest.Revision)
	case j.candidate == 0:
	case space.NearQuota() || time.Since(j.candidateTime) >= keepHistory:
		err = j.compact(ctx, j.candidate)
	default:
		return nil
	}
	j.candidate, j.candidateTime = latest.Revision, time.Now()
	return err
}

// compact drops the history before revision, unless somebody else already has.
func (j *Janitor) compact(ctx context.Context, revision int64) error {
	_, err := etcd.Call(ctx, j.store.etcd, pagePatience, func(ctx context.Context, conn *grpc.ClientConn) (*pb.CompactionResponse, error) {
		return pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
	})
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return upkeepError("compacting", err)
	}
	return nil
}

// recover compacts, and then gives each member room, one at a time. It clears a
// member's alarm only when that member has room, so live data never overfills etcd.
func (j *Janitor) recover(ctx context.Context, revision int64) error {
	if err := j.compact(ctx, revision); err != nil {
		return err
	}
	statuses, _, err := j.statuses(ctx)
	for _, status := range statuses {
		err = errors.Join(err, j.makeRoom(ctx, status))
	}
	return err
}

func (j *Janitor) makeRoom(ctx context.Context, status memberStatus) error {
	quota := j.quotaOf(status)
	// Pages that a compaction freed count as used until later writes, which a full etcd
	// does not take. Only defragmenting tells how much is live.
	if nearLimit(status.DbSize, quota) && status.DbSize != j.defragmented[status.member] {
		_, err := etcd.CallMember(ctx, status.member, func(ctx context.Context, conn *grpc.ClientConn) (*pb.DefragmentResponse, error) {
			return pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		})
		if err != nil {
			return upkeepError("defragmenting", err)
		}
		if status, err = statusOf(ctx, status.member); err != nil {
			return err
		}
		j.defragmented[status.member] = status.DbSize
	}
	if nearLimit(status.DbSize, quota) {
		return fmt.Errorf("etcd at %s holds %d bytes of live data, too near its quota of %d: raise --quota-backend-bytes",
			status.member.Endpoint, status.DbSize, quota)
	}
	disarm := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: status.Header.MemberId}
	_, err := etcd.CallMember(ctx, status.member, func(ctx context.Context, conn *grpc.ClientConn) (*pb.AlarmResponse, error) {
		return pb.NewMaintenanceClient(conn).Alarm(ctx, disarm)
	})
	if err != nil {
		return upkeepError("clearing the alarm", err)
	}
	return nil
}

// upkeepError says what to grant. Which of these calls need root depends on etcd's version.
func upkeepError(doing string, err error) error {
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return fmt.Errorf("%s: %w; grant Berth's user the role root, or do this yourself and set --etcd-compaction=false", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// alarmed reports whether any member's NOSPACE alarm is raised: each member lists them all.
func (s memberStatus) alarmed() bool {
	return slices.ContainsFunc(s.Errors, func(e string) bool { return strings.Contains(e, pb.AlarmType_NOSPACE.String()) })
}
