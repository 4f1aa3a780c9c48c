package devcluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"

	"github.com/berth-scheduler/berth/internal/base/port"
	"github.com/berth-scheduler/berth/pkg/local"
)

// Free ports are drawn from below the tasks' and the kernel's own ranges, so that
// no outgoing connection takes the port of a replica that is being restarted.
const firstFreePort, freePorts = 10000, 10000

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// choosePorts returns count consecutive ports that nothing listens on: from first, or anywhere if that is zero.
func choosePorts(first, count int) (ports []int, err error) {
	if first != 0 {
		return checkPorts(first, count)
	}
	for range 100 {
		if ports, err = checkPorts(firstFreePort+rand.IntN(freePorts), count); err == nil {
			break
		}
	}
	return ports, err
}

func checkPorts(first, count int) ([]int, error) {
	last := first + count - 1
	if first < 1 || last > math.MaxUint16 {
		return nil, fmt.Errorf("ports %d to %d do not all exist: choose another --port", first, last)
	}
	var ports []int
	for number := first; number <= last; number++ {
		err := port.Probe(port.Loopback, number)
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("port %d is in use, and the replicas need %d to %d: stop what listens there, or choose another --port", number, first, last)
		} else if err != nil {
			return nil, fmt.Errorf("%w: choose another --port", err)
		}
		ports = append(ports, number)
	}
	return ports, nil
}

// The tasks' ports come in blocks, below the kernel's own range.
const (
	firstTaskPort = 20000
	blockPorts    = 1250
	blocks        = 10
	// mostAgentsInBlock leaves each agent about a hundred ports.
	mostAgentsInBlock = 12
)

// claimTaskPorts keeps the tasks of several clusters on one machine from getting the same ports. Listening on
// a block's first port claims it. A large cluster, or one that finds no free block, keeps the local cluster's default.
func claimTaskPorts(config *local.Config) (release func() error) {
	agents := cmp.Or(len(config.Hosts), config.Agents, mostAgentsInBlock/2)
	for block := 0; block < blocks && agents <= mostAgentsInBlock; block++ {
		first := firstTaskPort + block*blockPorts
		if claim, err := net.Listen("tcp", loopback(first)); err == nil {
			config.FirstPort, config.PortsPerAgent = first+1, (blockPorts-1)/agents
			return claim.Close
		}
	}
	return func() error { return nil }
}
