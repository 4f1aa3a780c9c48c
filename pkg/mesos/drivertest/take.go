package drivertest

import (
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// takeFrom spends the parts in their order, and takes any ports, whichever the job names.
func takeFrom(t testing.TB, pool *resource.Pool, need resource.Amounts, wanted job.Ports, revocable bool) (taken resource.Pool, ports []uint16) {
	t.Helper()
	left := map[resource.Kind]resource.Milli{resource.CPUs: need.CPUs, resource.Mem: need.Mem, resource.Disk: need.Disk, resource.GPUs: need.GPUs}
	for i := range *pool {
		part := &(*pool)[i]
		share := *part
		share.Amount, share.Ports = min(part.Amount, left[part.Kind]), nil
		if part.Revocable != (revocable && part.Kind == resource.CPUs) {
			continue
		}
		if n := min(len(wanted)-len(ports), 1000); n > 0 && part.Kind == resource.Ports {
			first := part.Ports[0].First
			share.Ports = resource.PortSet{{First: first, Last: first + uint16(n) - 1}}
			part.Ports = resource.PortSet{{First: first + uint16(n), Last: part.Ports[0].Last}}
			for p := range n {
				ports = append(ports, first+uint16(p))
			}
		}
		if share.Amount > 0 || share.Ports != nil {
			part.Amount -= share.Amount
			left[part.Kind] -= share.Amount
			taken = append(taken, share)
		}
	}
	for kind, amount := range left {
		if amount > 0 {
			t.Fatalf("the offer lacks %d thousandths of %s", amount, kind)
		}
	}
	return taken, ports
}
