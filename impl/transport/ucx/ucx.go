// Package ucx reaches peers through UCX, which it opens at run time. Gets and large puts are one-sided, on memory
// that its owner registers on demand. Everything else travels as a stream in active messages, so that small
// operations share packets and atomics are applied by their owner's CPU.
package ucx

import (
	"bytes"
	"fmt"
	"runtime/cgo"
	"slices"
	"time"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
)

const (
	// A PE's address is the prefix, a byte that is 1 if the PE has widened its segments, and the worker's address.
	addressPrefix    = "ucx1"
	wideAt, workerAt = len(addressPrefix), len(addressPrefix) + 1

	messageID = 0
	// recheck bounds the wait for a request, since not every transport of UCX signals that it can send again.
	recheck = 10 * time.Millisecond
)

// backend is one PE's UCX worker. The engine's lock guards it.
type backend struct {
	*stream.Engine
	ucp        *library
	config     transport.Config
	self       cgo.Handle
	ownAddress []byte
	peers      *transport.AddressBook

	wideSegments bool
	firstIsWide  byte    // as in PE 0's address
	greeted      []int   // see Greet
	lowLockLimit *uint64 // ulimit -l in bytes, if it has made UCX's queues small

	context, worker uintptr
	events          int32 // the worker's descriptor
	drained         bool  // nothing has happened since progress last found no work
	unreported      bool  // Arm has found work, which the next Poll reports
	plain, eager    requestParams

	endpoints map[int]*endpoint
	busy      []*endpoint // those with something for Poll to do
	spare     [][]byte
	cancelled [][]byte // the buffers of closed endpoints, while UCX may still read them
	nextCheck time.Duration

	registrations
}

// streamOnly hides a backend's one-sided methods, so the engine neither asks for a key nor answers such a query.
type streamOnly struct{ stream.Backend }

// Open loads UCX and starts an engine on the devices that UCX's own variables allow.
func Open(config transport.Config) (transport.Transport, error) {
	ucp, err := load(config.Settings.UCXLibrary)
	if err != nil {
		return nil, err
	}
	b := &backend{
		ucp: ucp, config: config, peers: transport.NewAddressBook(config), endpoints: map[int]*endpoint{},
		eager: requestParams{mask: requestFlags, flags: sendEager},
	}
	b.registrationLimit = unlimited
	if config.Settings.UCXOneSided {
		b.Engine = stream.New(config, b)
	} else {
		b.Engine = stream.New(config, streamOnly{b})
	}
	b.self = cgo.NewHandle(b)
	if err = withSignalsBlocked(b.createWorker); err != nil {
		b.Release()
		return nil, b.explain(fmt.Errorf("UCX %s cannot start: %w", text(ucp.version.call()), err))
	}
	if err = b.Start(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *backend) createContext() error {
	ucp := b.ucp
	var settings uintptr
	if err := ucp.check(ucp.readConfig.call(0, 0, uintptr(unsafe.Pointer(&settings)))); err != nil {
		return err
	}
	defer ucp.releaseConfig.call(settings)
	if err := b.configure(options{ucp, settings}); err != nil {
		return err
	}
	b.ownAddress = append([]byte(addressPrefix), 0)
	if b.wideSegments {
		b.ownAddress[wideAt] = 1
	}
	context := contextParams{mask: contextFeatures | contextEndpoints, features: featureAM | featureWakeup, endpoints: uint64(b.config.Size)}
	if b.config.Settings.UCXOneSided {
		context.features |= featureRMA // with which UCX also serves emulated puts and gets, without a key
	}
	return ucp.check(ucp.initialize.call(apiMajor, apiMinor, uintptr(unsafe.Pointer(&context)), settings, uintptr(unsafe.Pointer(&b.context))))
}

func (b *backend) createWorker() error {
	ucp := b.ucp
	if err := b.createContext(); err != nil {
		return err
	}
	worker := workerParams{mask: workerThreadMode, threadMode: threadsSerialized}
	if err := ucp.check(ucp.createWorker.call(b.context, uintptr(unsafe.Pointer(&worker)), uintptr(unsafe.Pointer(&b.worker)))); err != nil {
		return err
	}
	handler := handlerParams{
		mask: handlerID | handlerFlags | handlerCallback | handlerArgument,
		id:   messageID, flags: wholeMessages, callback: messageCallback(), argument: uintptr(b.self),
	}
	if err := ucp.check(ucp.setHandler.call(b.worker, uintptr(unsafe.Pointer(&handler)))); err != nil {
		return err
	}
	if err := ucp.check(ucp.eventDescriptor.call(b.worker, uintptr(unsafe.Pointer(&b.events)))); err != nil {
		return err
	}
	var address, length uintptr
	if err := ucp.check(ucp.workerAddress.call(b.worker, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&length)))); err != nil {
		return err
	}
	b.ownAddress = append(b.ownAddress, memory.Bytes(memory.At(address), uint64(length))...)
	ucp.releaseAddress.call(b.worker, address)
	return nil
}

func (b *backend) Address() []byte { return b.ownAddress }

func (b *backend) SetPeers(first int, addresses [][]byte) error {
	b.Lock()
	defer b.Unlock()
	if err := b.peers.Add(first, addresses, b.checkAddress); err != nil || b.Released() {
		return err
	}
	for rank := first; rank < first+len(addresses); rank++ {
		if ep := b.endpoints[rank]; ep != nil {
			b.sendGreeting(ep)
			b.sendAll(ep)
		}
	}
	b.Schedule(b.Now())
	return nil
}

func (b *backend) checkAddress(rank int, address []byte) error {
	if len(address) <= workerAt || !bytes.HasPrefix(address, []byte(addressPrefix)) {
		return diag.Mismatch.Errorf("PE %d has no UCX address. Give every PE the same SHMEM_TRANSPORT", rank)
	}
	if rank == 0 {
		b.firstIsWide = address[wideAt]
	}
	if address[wideAt] != b.firstIsWide { // UCX would abort at the first large transfer
		return diag.Mismatch.Errorf("PE 0 and PE %d differ in the segment size of UCX's TCP transport, because only one of them has an "+
			"RDMA port or sets it. Give every PE the same UCX_TLS, UCX_TCP_TX_SEG_SIZE=257k and UCX_TCP_RX_SEG_SIZE=257k", rank)
	}
	return nil
}

func (b *backend) Send(to *stream.Endpoint) { b.sendAll(b.endpoint(to.Rank)) }

func (b *backend) progress() (happened bool) { return uint32(b.ucp.progress.direct(b.worker)) > 0 }

func (b *backend) Poll() bool {
	happened := b.progress() || b.unreported
	b.unreported = false
	b.busy = slices.DeleteFunc(b.busy, func(ep *endpoint) bool {
		if !ep.Failed() && (b.reap(ep) || ep.owesAnswer) {
			happened = true
			b.sendAll(ep)
		}
		ep.busy = ep.lost == nil && ep.packets.Len()+ep.started.Len() > 0
		return !ep.busy
	})
	b.drained = !happened
	return happened
}

func (b *backend) Arm() (int, time.Duration) {
	if !b.drained {
		return -1, 0 // UCX may have put off work that its descriptor does not show
	}
	switch result := b.ucp.arm.direct(b.worker); {
	case status(result) == statusBusy:
		return -1, 0
	case status(result) != statusOK:
		b.Fail("UCX cannot wait for the network: %w", b.ucp.check(result))
		return -1, recheck
	case b.progress(): // verbs promise no event for what has come just before the arming, and UCX does not look
		b.unreported = true
		return -1, 0
	case len(b.busy) > 0:
		return int(b.events), recheck
	}
	return int(b.events), stream.Never
}
