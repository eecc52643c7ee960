package ascend

import (
	"cmp"
	"errors"
	"fmt"

	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/diag"
)

// ErrUntried marks an Assumption that this host cannot put to the test.
var ErrUntried = diag.System.Sentinel("not tried")

// Assumption is something about the runtime that only hardware can confirm.
type Assumption struct {
	// Name is also what ACLEMU_ALLOW calls an assumption that no document backs.
	Name, Claim string
	// Use says what in the library depends on the assumption.
	Use string
	// Essential is set if device heaps are of no use without it.
	Essential bool

	sharing string               // forces SHMEM_DEVICE_SHARING
	before  func(rank int) error // runs before the runtime starts
	try     func(*trial) error
}

// Assumptions lists what the self-test tries: first what documents promise, then what they leave open.
func Assumptions() []Assumption {
	const unused = "nothing; the library avoids it"
	return []Assumption{
		{
			Name: "transfers", Claim: "two processes map each other's heaps and copy between them",
			Use: "all puts and gets", Essential: true, try: (*trial).transfers,
		},
		{
			Name: "stream-work", Claim: "a stream waits for a word that the host writes",
			Use: "the _on_stream calls", Essential: true, try: (*trial).streamWork,
		},
		{
			Name: "reductions", Claim: "a stream adds integers in its device's memory",
			Use: "reductions on the device heap", Essential: true, try: (*trial).reductions,
		},
		{
			Name: "ipc", Claim: "IPC keys can stand in for the virtual memory calls",
			Use: "runtimes that lack those calls", sharing: "ipc", try: (*trial).transfers,
		},
		{
			Name: "host-heap", Claim: "two processes share host memory that the runtime owns",
			Use: "the HOST_SIDE heap", try: (*trial).hostHeap,
		},
		{
			Name: "fixed-address", Claim: fmt.Sprintf("device memory can be mapped at %#x", pageAddress),
			Use: "kernels built with CANN SHMEM's device headers", try: (*trial).fixedAddress,
		},
		{
			Name: "hidden-peer", Claim: "an IPC key opens the memory of a device that the process cannot see",
			Use:     "direct copies between PEs that each see one device; SHMEM_DEVICE_SHARING=none sends their data through the hosts",
			sharing: "ipc", before: hideOtherDevices, try: (*trial).transfers,
		},
		{
			Name: "whole-words", Claim: "an aligned copy of 4 or 8 bytes arrives in one piece",
			Use: "waits for a value that a put or a kernel writes", try: (*trial).wholeWords,
		},
		{
			Name: "sync-address", Claim: "aclrtGetHardwareSyncAddr gives what rtGetC2cCtrlAddr gives",
			Use: "util_get_ffts_config, where rtGetC2cCtrlAddr is absent", try: (*trial).syncAddress,
		},
		{
			Name: "peer-host-copy", Claim: "the host copies to and from another device's mapping",
			Use: unused, sharing: "vmm", try: (*trial).peerHostCopy,
		},
		{
			Name: "peer-value", Claim: "a stream writes and waits for a word on another device",
			Use: unused, try: (*trial).peerValue,
		},
		{
			Name: "peer-reduce", Claim: "a stream adds into another device's memory",
			Use: unused, try: (*trial).peerReduce,
		},
		{
			Name: "atomic-reduce", Claim: "sums from several streams onto one element lose nothing (kernels are not tried)",
			Use: unused, try: (*trial).atomicReduce,
		},
		{
			Name: "cleared-memory", Claim: "aclrtMalloc returns zeroes, though its page says that it does not clear memory",
			Use: unused, try: (*trial).clearedMemory,
		},
		{
			Name: "shared-window", Claim: "the process may use addresses from 16 to 24 TiB itself",
			Use: unused, before: occupyWindow, try: (*trial).transfers,
		},
	}
}

// Try tests the assumption on the two PEs of a job, and returns nil on both if it held. A wrong assumption may leave
// the device unusable to the process, which should therefore try only one.
func (a Assumption) Try(settings config.Device, peers device.Peers) error {
	if peers.Size() != 2 {
		return fmt.Errorf("%w: it takes 2 PEs", ErrUntried)
	}
	if a.sharing != "" {
		settings.DeviceSharing = a.sharing
	}
	if a.before != nil {
		if err := agree.Outcome(peers, a.before(peers.Rank())); err != nil {
			return fmt.Errorf("%w: %w", ErrUntried, err)
		}
	}
	t := &trial{peers: peers, rank: peers.Rank(), other: 1 - peers.Rank()}
	err := t.open(settings)
	if errors.Is(err, device.ErrNoDevice) {
		err = fmt.Errorf("%w: it takes two devices", ErrUntried)
	} else if err == nil {
		err = agree.Outcome(peers, t.engine.WithContext(func() error { return a.try(t) }))
	}
	if t.Runtime == nil {
		return err
	}
	return cmp.Or(err, t.engine.TearDown(t.release.Run), t.Close())
}
