package tcp

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

// wire stands for the network from one PE to another: a port that passes connections on, until it is cut.
type wire struct {
	t      *testing.T
	target string

	mu      sync.Mutex
	at      string
	closers []io.Closer
}

// mend makes the wire work.
func (w *wire) mend() {
	w.refuse()
	w.mu.Lock()
	defer w.mu.Unlock()
	listener, err := net.Listen("tcp", w.at)
	require.NoError(w.t, err)
	w.at = listener.Addr().String()
	w.closers = append(w.closers, listener)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			w.carry(listener, near)
		}
	}()
}

func (w *wire) carry(listener io.Closer, near net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	far, err := net.Dial("tcp", w.target)
	if err != nil {
		near.Close()
		return
	}
	closeBoth := func() { near.Close(); far.Close() }
	if len(w.closers) == 0 || w.closers[0] != listener { // it was cut meanwhile
		closeBoth()
		return
	}
	w.closers = append(w.closers, near, far)
	go func() { _, _ = io.Copy(near, far); closeBoth() }()
	go func() { _, _ = io.Copy(far, near); closeBoth() }()
}

// refuse breaks the wire's connections, and refuses new ones.
func (w *wire) refuse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.closers {
		c.Close()
	}
	w.closers = nil
}

// drop breaks them too, and leaves new ones unanswered, as a listener does whose queue is full.
func (w *wire) drop() {
	w.refuse()
	at := w.at
	fd, sockaddr, err := newSocket(address{port: netip.MustParseAddrPort(at)})
	require.NoError(w.t, err)
	require.NoError(w.t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	require.NoError(w.t, unix.Bind(fd, sockaddr))
	require.NoError(w.t, unix.Listen(fd, 0))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closers = append(w.closers, descriptor(fd))
	if filler, err := net.DialTimeout("tcp", at, time.Second); err == nil {
		w.closers = append(w.closers, filler)
	}
}

type descriptor int

func (d descriptor) Close() error { return unix.Close(int(d)) }

// wiredJob has each PE on a host of its own, which is one of loopback's addresses.
type wiredJob struct {
	transporttest.Job
	wires map[[2]int]*wire
}

func newWiredJob(t *testing.T, size int, limit time.Duration) wiredJob {
	j := wiredJob{wires: map[[2]int]*wire{}}
	t.Cleanup(func() {
		for _, w := range j.wires {
			w.refuse()
		}
	})
	j.Job = transporttest.StartJob(t, opening(func(config *transport.Config) { config.Settings.PeerTimeout = limit }), size)
	network := wiredJobs.Add(1) % 250
	for from, pe := range j.Job {
		var addresses [][]byte
		for to, peer := range j.Job {
			w := &wire{t: t, target: string(peer.Address()), at: fmt.Sprintf("127.%d.%d.%d:0", 1+network, from, 1+to)}
			w.mend()
			j.wires[[2]int{from, to}] = w
			addresses = append(addresses, []byte(w.at))
		}
		pe.Introduce(addresses)
	}
	return j
}

// wiredJobs gives each its own addresses, so that no job takes a port that another has let go of.
var wiredJobs atomic.Int32

func (j wiredJob) between(a, b int, do func(*wire)) {
	do(j.wires[[2]int{a, b}])
	do(j.wires[[2]int{b, a}])
}

func (j wiredJob) tunnels(rank int) int {
	b := j.Job[rank].Transport.(*backend)
	b.Lock()
	defer b.Unlock()
	return len(b.tunnels)
}

func (j wiredJob) add(from, to int) uint64 {
	return j.Job[from].Fetch(to, transporttest.Heap(8), transporttest.Add(1))
}

// relayOf waits until just one PE has a tunnel, and returns it.
func (j wiredJob) relayOf(t *testing.T) (relay int) {
	eventually(t, func() bool {
		total := 0
		for rank := range j.Job {
			if n := j.tunnels(rank); n > 0 {
				relay = rank
				total += n
			}
		}
		return total == 1
	})
	return relay
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, transporttest.Patience, time.Millisecond)
}

const patientLimit = 30 * time.Second

var cuts = map[string]func(*wire){"refused": (*wire).refuse, "dropped": (*wire).drop}

func TestAPairThatNeverMetGoesThroughARelay(t *testing.T) {
	t.Parallel()
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			j := newWiredJob(t, 3, patientLimit)
			j.between(0, 1, cut)
			transporttest.MutualFlood(t, j.Job[:2]) // nothing drives PE 2 but its own goroutine
			assert.Equal(t, 2, j.relayOf(t))
		})
	}
}

func TestCutsOfAPairAndOfItsRelaysLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 4, patientLimit)
	j.add(0, 1)
	flooded := make(chan struct{})
	go func() { transporttest.MutualFlood(t, j.Job[:2]); close(flooded) }()
	defer func() { <-flooded }()
	progress := func() uint64 { return j.Job[1].Word(transporttest.Heap(0)) }
	eventually(t, func() bool { return progress() > 0 })
	j.between(0, 1, (*wire).refuse)
	for round := range 6 {
		assert.EqualValues(t, 1+round, j.add(0, 1))
		relay, end := j.relayOf(t), round%2
		j.between(5-relay, 0, (*wire).mendIfCut)
		j.between(5-relay, 1, (*wire).mendIfCut)
		j.between(relay, end, (*wire).refuse)
	}
}

func (w *wire) mendIfCut() {
	w.mu.Lock()
	cut := len(w.closers) == 0
	w.mu.Unlock()
	if cut {
		w.mend()
	}
}

func TestARelayHoldsBackWhatItsTargetCannotTake(t *testing.T) {
	t.Parallel()
	const size = 32 << 20 // more than the kernel buffers
	j := newWiredJob(t, 3, patientLimit)
	j.between(0, 1, (*wire).refuse)
	j.add(0, 1)
	a, target := j.Job[0], j.Job[1].Transport.(*backend)
	source := transporttest.Fill(a.Local[:size], 1)
	target.Lock() // as if it were stopped
	err := a.Channel.Put(1, transporttest.Heap(0), memory.Pointer(source), memory.Contiguous(size), new(transport.Pending))
	assert.NoError(t, err)
	assert.Eventually(t, func() (blocked bool) {
		connections(j.Job[2], func(s *socket) { blocked = blocked || s.blocked })
		return blocked
	}, transporttest.Patience, time.Millisecond)
	j.add(0, 2) // the relay's own work goes on
	target.Unlock()
	a.Quiet(a.Channel)
	assert.True(t, bytes.Equal(source, j.Job[1].Segments[memory.Heap][:size]))
}

func TestAnotherRelayReplacesOneThatDies(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 4, patientLimit)
	j.between(0, 1, (*wire).drop)
	j.add(0, 1)
	relay := j.relayOf(t)
	require.NoError(t, j.Job[relay].Close(func() error { return nil }))
	assert.EqualValues(t, 1, j.add(0, 1))
	assert.Equal(t, 1, j.tunnels(5-relay))
}

func TestARelayThatDoesNotAnswerIsPassedOver(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 8, 6*time.Second)
	j.between(0, 1, (*wire).drop)
	for _, pe := range j.Job[2:7] {
		b := pe.Transport.(*backend)
		b.Lock() // as if it were stopped
		defer b.Unlock()
	}
	assert.Zero(t, j.add(0, 1))
}

func TestARelayServesWhileItCloses(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 3, patientLimit)
	j.between(0, 1, (*wire).refuse)
	var arrived sync.WaitGroup
	arrived.Add(3)
	relayCloses := make(chan struct{})
	j.Each(func(rank int, pe *transporttest.PE) {
		if rank < 2 {
			<-relayCloses
			pe.Post(1-rank, transporttest.Heap(0), transporttest.Add(1)) // which Close must deliver
		}
		assert.NoError(t, pe.Close(func() error {
			if rank == 2 {
				close(relayCloses)
			}
			arrived.Done()
			arrived.Wait()
			return nil
		}))
	})
	for _, pe := range j.Job[:2] {
		assert.EqualValues(t, 1, pe.Word(transporttest.Heap(0)))
		assert.Zero(t, count(pe))
	}
	assert.Zero(t, count(j.Job[2]))
}

func TestAPairReturnsToTheDirectPath(t *testing.T) {
	t.Parallel()
	for dialler := range 2 {
		j := newWiredJob(t, 3, 3*time.Second)
		j.between(0, 1, (*wire).refuse)
		j.add(dialler, 1-dialler)
		j.between(0, 1, (*wire).mend)
		added := uint64(1)
		eventually(t, func() bool {
			assert.Equal(t, added, j.add(dialler, 1-dialler))
			added++
			return count(j.Job[2]) == 0 && count(j.Job[0]) == 1 && count(j.Job[1]) == 1
		})
	}
}

func TestGivingUpNamesTheRelays(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"refused": "has ended without finalizing, or a firewall", "dropped": "has been unreachable for 2s"} {
		j := newWiredJob(t, 4, 2*time.Second)
		j.between(0, 1, cuts[name])
		j.between(0, 2, (*wire).refuse)
		j.between(3, 1, (*wire).refuse)
		a := j.Job[0]
		a.MayFail()
		a.Post(1, transporttest.Heap(0), transporttest.Add(1))
		fault := a.Fault()
		assert.ErrorContains(t, fault, "PE 1 "+want)
		assert.ErrorContains(t, fault, "through PE 2: connection refused")
		assert.ErrorContains(t, fault, "through PE 3: it cannot connect either, connection refused")
		eventually(t, func() bool { return count(a) == 0 && count(j.Job[3]) == 0 })
	}
}

func TestACancelledCloseWaitsForNoRelay(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 3, 0)
	j.between(0, 1, (*wire).drop)
	j.between(2, 1, (*wire).drop)
	a := j.Job[0]
	require.NoError(t, a.Channel.Get(1, transporttest.Heap(0), memory.Pointer(a.Local), memory.Contiguous(8), new(transport.Pending)))
	eventually(t, func() bool { return j.tunnels(2) == 1 })
	a.Cancelled.Store(true)
	assert.ErrorIs(t, a.Close(func() error { return nil }), transporttest.ErrCancelled)
	assert.Zero(t, count(a))
	eventually(t, func() bool { return count(j.Job[2]) == 0 })
}

// askForTunnel says a true relay hello to PE 2, and sends the request that is signed with a secret.
func askForTunnel(t *testing.T, relay *transporttest.PE, secret *[32]byte, from uint32, target uint64) net.Conn {
	conn := dial(t, "tcp", relay)
	var nothing [nonceBytes]byte
	_, err := conn.Write(handshakeMessage{step: stepRelayHello, from: from, to: 2}.sign(&relay.Config.Secret, nothing))
	require.NoError(t, err)
	var incoming [messageBytes]byte
	_, err = io.ReadFull(conn, incoming[:])
	require.NoError(t, err)
	challenge, proven := verify(&incoming, &relay.Config.Secret, nothing)
	require.True(t, proven)
	_, err = conn.Write(handshakeMessage{step: stepRelayRequest, from: from, to: 2, generation: target}.sign(secret, challenge.nonce))
	require.NoError(t, err)
	return conn
}

func TestARelayServesOnlyItsJob(t *testing.T) {
	t.Parallel()
	j := newWiredJob(t, 3, patientLimit)
	relay, secret := j.Job[2], &j.Job[2].Config.Secret
	for _, step := range []byte{stepRelayHello, stepRelayRequest} {
		forged := handshakeMessage{step: step, to: 2, generation: 1}.sign(new([32]byte), [nonceBytes]byte{})
		assert.Empty(t, answer(t, dial(t, "tcp", relay), forged))
	}
	unasked := handshakeMessage{step: stepRelayRequest, to: 2, generation: 1}.sign(secret, [nonceBytes]byte{})
	assert.Empty(t, answer(t, dial(t, "tcp", relay), unasked), "a request with no challenge")
	assert.Empty(t, answer(t, askForTunnel(t, relay, new([32]byte), 0, 1), nil), "a replayed hello")
	for _, target := range []uint64{0, 2, 3, 1<<32 + 1, 1 << 63} {
		assert.Empty(t, answer(t, askForTunnel(t, relay, secret, 0, target), nil), target)
	}
	assert.Zero(t, count(relay))
	for range 5 {
		_, err := io.ReadFull(askForTunnel(t, relay, secret, 0, 1), make([]byte, messageBytes))
		require.NoError(t, err)
	}
	assert.Equal(t, 2, count(relay), "a pair's new tunnel replaces its old one")
}

func TestARelayRefusesTunnelsBeyondItsLimit(t *testing.T) {
	t.Parallel()
	const size = 20
	relay := transporttest.NewJob(t, Open, size)[2]
	outcomes := map[unix.Errno]int{}
	for from := uint32(3); from < size; from++ {
		for target := range uint64(size) {
			if target == 2 || target == uint64(from) {
				continue
			}
			var incoming [messageBytes]byte
			_, err := io.ReadFull(askForTunnel(t, relay, &relay.Config.Secret, from, target), incoming[:])
			require.NoError(t, err)
			m, _ := verify(&incoming, &relay.Config.Secret, [nonceBytes]byte{})
			outcomes[unix.Errno(m.received)]++
		}
	}
	assert.Equal(t, map[unix.Errno]int{0: maxTunnels, unix.EBUSY: (size-3)*(size-2) - maxTunnels}, outcomes)
}
