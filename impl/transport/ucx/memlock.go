package ucx

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"goshmem/impl/config"
)

// The verbs driver counts all that a process has pinned, UCX's queues and buffers too, against ulimit -l.
const (
	unlimited = math.MaxUint64

	// What UCX gets for each port: with its own defaults, with smallQueues, and at the very least.
	usualReserve, smallReserve, leastReserve = 256 << 20, 5 << 20, 3 << 20
	// peerReserve is for the send queue of one connection, which some cards keep in the process.
	peerReserve = 64 << 10
)

var errLockedMemory = errors.New("too little locked memory")

// divideLockable returns how much of the room under the limit our own registrations may take. UCX keeps its usual
// queues if they need at most half.
func divideLockable(room uint64, ports, pes int) (ours uint64, shrink bool) {
	connections := uint64(pes) * peerReserve
	if reserve := uint64(ports)*usualReserve + connections; room >= 2*reserve {
		return room - reserve, false
	}
	return room - min(room, uint64(ports)*smallReserve+connections), true
}

// fitLockedMemory makes UCX work within ulimit -l.
func (b *backend) fitLockedMemory(o options, ports int) error {
	limit, pinned := raiseLockLimit(), pinnedBytes()
	if limit == unlimited {
		return nil
	}
	room := limit - min(limit, pinned)
	var shrink bool
	if b.registrationLimit, shrink = divideLockable(room, ports, b.config.Size); !shrink {
		return nil
	}
	b.lowLockLimit = &limit
	if room < leastReserve {
		return fmt.Errorf("%w, since it needs %v and %v are free", errLockedMemory, config.Size(leastReserve), config.Size(room))
	}
	if err := checkReceiveQueue(room); err != nil {
		return err
	}
	return errors.Join(o.shrinkQueues(), o.copyPackets())
}

// copyPackets keeps UCX from registering each large packet, and from giving the peer up when it cannot.
func (o options) copyPackets() error { return o.setDefault("ZCOPY_THRESH", "inf") }

// lockAdvice is a sentence for a failure that ulimit -l may have caused, or nothing.
func (b *backend) lockAdvice() string {
	if b.lowLockLimit == nil {
		return ""
	}
	return fmt.Sprintf(". RDMA needs locked memory, and ulimit -l is only %d KiB: make it unlimited (memlock in limits.conf, "+
		"LimitMEMLOCK in systemd, --ulimit memlock=-1 in Docker)", *b.lowLockLimit>>10)
}

// raiseLockLimit takes the soft limit to the hard one, and returns how many bytes the process may pin.
func raiseLockLimit() uint64 {
	var limit unix.Rlimit
	if exemptFromLockLimit() || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return unlimited
	}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) != nil {
		return limit.Cur
	}
	return limit.Max
}

// exemptFromLockLimit looks for CAP_IPC_LOCK, which counts only outside user namespaces.
func exemptFromLockLimit() bool {
	users, err := os.ReadFile("/proc/self/uid_map")
	if err == nil && !slices.Equal(strings.Fields(string(users)), []string{"0", "0", "4294967295"}) {
		return false
	}
	return ownStatus("CapEff:", "%x")&(1<<unix.CAP_IPC_LOCK) != 0
}

// pinnedBytes is what others in the process, such as an MPI, have taken of the limit.
func pinnedBytes() uint64 { return ownStatus("VmPin:", "%d") << 10 }

// ownStatus returns a number from /proc, or 0.
func ownStatus(label, format string) (value uint64) {
	status, _ := os.ReadFile("/proc/thread-self/status")
	_, rest, _ := strings.Cut(string(status), "\n"+label)
	_, _ = fmt.Sscanf(strings.TrimSpace(rest), format, &value)
	return value
}
