package local

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// convert applies a RESERVE, UNRESERVE, CREATE or DESTROY to an offer and its agent. As in Mesos, a framework is not told
// that one has failed, and the rest of its ACCEPT goes on.
func (c *Cluster) convert(pool *offer, op *pb.Operation) {
	if err := c.tryConvert(pool, op); err != nil {
		c.counts.DroppedOperations++
		c.config.Logger.Debug("operation dropped", "type", op.GetType(), "host", pool.agent.spec.Host, "why", err)
	}
}

func (c *Cluster) tryConvert(pool *offer, op *pb.Operation) error {
	var named []*pb.Resource
	var check func(*offer, *pb.Resource) error
	undo, forward := ledger.Unreserved, true
	switch op.GetType() {
	case pb.Operation_RESERVE:
		named, check = op.Reserve.GetResources(), c.checkReserve
	case pb.Operation_UNRESERVE:
		named, check, forward = op.Unreserve.GetResources(), c.checkUnreserve, false
	case pb.Operation_CREATE:
		named, check, undo = op.Create.GetVolumes(), c.checkCreate, ledger.Bare
	case pb.Operation_DESTROY:
		named, check, undo, forward = op.Destroy.GetVolumes(), c.checkDestroy, ledger.Bare, false
	default:
		return errors.New("the local cluster does not implement it")
	}
	to, err := validateResources(pool, named)
	for i := 0; err == nil && i < len(named); i++ {
		err = check(pool, named[i])
	}
	if err = cmp.Or(err, uniqueVolumes(named)); err != nil {
		return err
	}
	from, err := ledger.Sum(ledger.Each(named, undo))
	if !forward {
		from, to = to, from
	}
	if err != nil || !pool.resources.Contains(from) {
		return cmp.Or(err, fmt.Errorf("%v does not contain %v", pool.resources, from))
	}
	for _, bag := range []*ledger.Bag{&pool.resources, &pool.agent.total} {
		bag.Remove(from)
		bag.Add(to)
	}
	c.commit(pool.agent, op)
	return nil
}

func (c *Cluster) checkReserve(pool *offer, r *pb.Resource) error {
	switch reservation, principal := ledger.Reservation(r), pool.framework.principal; {
	case !ledger.Dynamic(r) || r.Revocable != nil || r.GetDisk().GetPersistence() != nil:
		return errors.New("a resource is not dynamically reserved, or is revocable or a volume")
	case reservation.GetPrincipal() != principal:
		return fmt.Errorf("the principal %q reserves for the principal %q", principal, reservation.GetPrincipal())
	case reservation.GetRole() != pool.role:
		return fmt.Errorf("resources that are allocated to the role %q are reserved for %q", pool.role, reservation.GetRole())
	}
	if earlier := ledger.Reservation(ledger.Unreserved(r)); earlier != nil && (earlier.GetRole() == pool.role || !within(pool.role, earlier.GetRole())) {
		return fmt.Errorf("the role %q is not a refinement of %q", pool.role, earlier.GetRole())
	}
	return c.authorize(c.masterACLs.ReserveResources, pool, pool.role)
}

func (c *Cluster) checkUnreserve(pool *offer, r *pb.Resource) error {
	if !ledger.Dynamic(r) || r.GetDisk().GetPersistence() != nil {
		return errors.New("a resource is not dynamically reserved, or still holds a volume")
	}
	return c.authorize(c.masterACLs.UnreserveResources, pool, ledger.Reservation(r).GetPrincipal())
}

func (c *Cluster) checkCreate(pool *offer, r *pb.Resource) error {
	if err := checkVolume(r); err != nil {
		return err
	}
	if principal := r.Disk.Persistence.GetPrincipal(); principal != pool.framework.principal {
		return fmt.Errorf("the principal %q creates a volume for the principal %q", pool.framework.principal, principal)
	}
	if _, taken := pool.agent.creators[keyOf(r)]; taken {
		return fmt.Errorf("the persistence ID %q is not unique", keyOf(r).id)
	}
	return c.authorize(c.masterACLs.CreateVolumes, pool, keyOf(r).role)
}

func (c *Cluster) checkDestroy(pool *offer, r *pb.Resource) error {
	if err := checkVolume(r); err != nil {
		return err
	}
	return c.authorize(c.masterACLs.DestroyVolumes, pool, pool.agent.creators[keyOf(r)])
}

// checkVolume takes a valid resource.
func checkVolume(r *pb.Resource) error {
	if r.GetDisk().GetPersistence() == nil || r.Disk.Volume.GetMode() == pb.Volume_RO {
		return errors.New("a resource is not a persistent volume, or is read-only")
	}
	return nil
}

func uniqueVolumes(resources []*pb.Resource) error {
	for i, r := range resources {
		if r.GetDisk().GetPersistence() != nil && slices.ContainsFunc(resources[:i], func(o *pb.Resource) bool { return keyOf(o) == keyOf(r) }) {
			return fmt.Errorf("the persistence ID %q is not unique", keyOf(r).id)
		}
	}
	return nil
}
