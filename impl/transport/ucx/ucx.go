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

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
)

const (
	// A card is the prefix, a byte that is 1 if the PE has widened its segments, and the worker's address.
	cardPrefix        = "ucx1"
	wideAt, addressAt = len(cardPrefix), len(cardPrefix) + 1

	messageID = 0
	// recheck bounds the wait for a request, since not every transport of UCX signals that it can send again.
	recheck      = 10 * time.Millisecond
	closingLimit = 2 * time.Second
)

// carrier is one PE's UCX worker. The engine's lock guards it.
type carrier struct {
	*stream.Engine
	ucp    *library
	config transport.Config
	self   cgo.Handle
	card   []byte
	cards  [][]byte // nil until SetPeers

	context, worker uintptr
	events          int32 // the worker's descriptor
	drained         bool  // nothing has happened since progress last found no work
	plain, eager    requestParams

	links     map[int]*link
	busy      []*link // those with something for Poll to do
	spare     [][]byte
	nextCheck time.Duration

	offered map[chunk][]offer
	pinned  bool
}

// Open loads UCX and starts an engine on the devices that UCX's own variables allow.
func Open(config transport.Config) (transport.Transport, error) {
	ucp, err := load(config.Settings.UCXLibrary)
	if err != nil {
		return nil, err
	}
	c := &carrier{
		ucp: ucp, config: config, links: map[int]*link{}, offered: map[chunk][]offer{},
		eager: requestParams{mask: requestFlags, flags: sendEager},
	}
	c.Engine, c.self = stream.New(config, c), cgo.NewHandle(c)
	if err = withSignalsBlocked(c.createWorker); err != nil {
		c.Release()
		return nil, fmt.Errorf("UCX %s cannot start: %w. Check UCX_TLS and UCX_NET_DEVICES against ucx_info -d, "+
			"or use SHMEM_TRANSPORT=tcp", text(ucp.version.call()), err)
	}
	if err = c.Start(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *carrier) createContext() error {
	ucp := c.ucp
	var settings uintptr
	if err := ucp.check(ucp.readConfig.call(0, 0, uintptr(unsafe.Pointer(&settings)))); err != nil {
		return err
	}
	defer ucp.releaseConfig.call(settings)
	if c.card = append([]byte(cardPrefix), 0); wantsWideSegments() {
		c.card[wideAt] = 1
		if err := ucp.widenSegments(settings); err != nil {
			return err
		}
	}
	context := contextParams{
		mask: contextFeatures | contextEndpoints, features: featureRMA | featureAM | featureWakeup, endpoints: uint64(c.config.Size),
	}
	return ucp.check(ucp.initialize.call(apiMajor, apiMinor, uintptr(unsafe.Pointer(&context)), settings, uintptr(unsafe.Pointer(&c.context))))
}

func (c *carrier) createWorker() error {
	ucp := c.ucp
	if err := c.createContext(); err != nil {
		return err
	}
	worker := workerParams{mask: workerThreadMode, threadMode: threadsSerialized}
	if err := ucp.check(ucp.createWorker.call(c.context, uintptr(unsafe.Pointer(&worker)), uintptr(unsafe.Pointer(&c.worker)))); err != nil {
		return err
	}
	handler := handlerParams{
		mask: handlerID | handlerFlags | handlerCallback | handlerArgument,
		id:   messageID, flags: wholeMessages, callback: messageCallback(), argument: uintptr(c.self),
	}
	if err := ucp.check(ucp.setHandler.call(c.worker, uintptr(unsafe.Pointer(&handler)))); err != nil {
		return err
	}
	if err := ucp.check(ucp.eventDescriptor.call(c.worker, uintptr(unsafe.Pointer(&c.events)))); err != nil {
		return err
	}
	var address, length uintptr
	if err := ucp.check(ucp.workerAddress.call(c.worker, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&length)))); err != nil {
		return err
	}
	c.card = append(c.card, memory.Bytes(memory.At(address), uint64(length))...)
	ucp.releaseAddress.call(c.worker, address)
	return nil
}

func (c *carrier) Address() []byte { return c.card }

func (c *carrier) SetPeers(cards [][]byte) error {
	if err := c.CheckCards(cards); err != nil {
		return err
	}
	for rank, card := range cards {
		if len(card) <= addressAt || !bytes.HasPrefix(card, []byte(cardPrefix)) {
			return fmt.Errorf("PE %d has no UCX address. Give every PE the same SHMEM_TRANSPORT", rank)
		}
		if card[wideAt] != cards[0][wideAt] { // UCX would abort at the first large transfer
			return fmt.Errorf("PE 0 and PE %d differ in the segment size of UCX's TCP transport, because only one of them has an "+
				"RDMA port or sets it. Give every PE UCX_TCP_TX_SEG_SIZE=257k and UCX_TCP_RX_SEG_SIZE=257k", rank)
		}
	}
	c.Lock()
	defer c.Unlock()
	c.cards = cards
	for _, l := range c.links {
		c.pump(l)
	}
	c.Schedule(c.Now())
	return nil
}

func (c *carrier) Send(p *stream.Peer) { c.pump(c.link(p.Rank)) }

func (c *carrier) Poll() bool {
	happened := uint32(c.ucp.progress.direct(c.worker)) > 0
	c.busy = slices.DeleteFunc(c.busy, func(l *link) bool {
		if c.reap(l) || l.owesAnswer {
			happened = true
			c.pump(l)
		}
		l.busy = l.lost == nil && l.packets.Len()+l.started.Len() > 0
		return !l.busy
	})
	c.drained = !happened
	return happened
}

func (c *carrier) Arm() (int, time.Duration) {
	if !c.drained {
		return -1, 0 // UCX may have put off work that its descriptor does not show
	}
	switch result := c.ucp.arm.direct(c.worker); {
	case status(result) == statusBusy:
		return -1, 0
	case status(result) != statusOK:
		c.Fail(fmt.Errorf("UCX cannot wait for the network: %w", c.ucp.check(result)))
		return -1, recheck
	case len(c.busy) > 0:
		return int(c.events), recheck
	}
	return int(c.events), stream.Never
}

func (c *carrier) Release() {
	force := requestParams{mask: requestFlags, flags: closeByForce}
	var requests []uintptr
	for _, l := range c.links {
		l.Leave()
		for _, p := range l.packets.Items() {
			requests = append(requests, p.request)
		}
		for _, t := range l.started.Items() {
			requests = append(requests, t.request)
		}
		if l.endpoint != 0 {
			requests = append(requests, c.ucp.closeEndpoint.call(l.endpoint, uintptr(unsafe.Pointer(&force))))
		}
	}
	deadline := c.Now() + closingLimit
	for _, request := range requests {
		if request == 0 || failed(request) {
			continue
		}
		for status(c.ucp.checkRequest.direct(request)) == statusInProgress && c.Now() < deadline {
			c.ucp.progress.direct(c.worker)
		}
		c.ucp.freeRequest.direct(request)
	}
	c.dropKeys()
	if c.worker != 0 {
		c.ucp.destroyWorker.call(c.worker)
	}
	c.withdrawOffers()
	if c.context != 0 {
		c.ucp.cleanup.call(c.context)
	}
	c.freeBuffers()
	c.self.Delete()
}
