package tcp

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

func opening(adjust func(*transport.Config)) transporttest.Open {
	return func(config transport.Config) (transport.Transport, error) {
		adjust(&config)
		return Open(config)
	}
}

var overUnixSockets = opening(func(config *transport.Config) { config.Reach = transport.ReachSocket })

func TestContractOverLoopback(t *testing.T) { transporttest.Contract(t, Open, transporttest.Traits{}) }
func TestContractOverUnixSockets(t *testing.T) {
	transporttest.Contract(t, overUnixSockets, transporttest.Traits{})
}

// connections calls do for each of a PE's sockets that is no listener, and returns their number.
func connections(pe *transporttest.PE, do func(*socket)) (count int) {
	b := pe.Transport.(*backend)
	b.Lock()
	defer b.Unlock()
	for _, s := range b.sockets {
		if s.stage != listening {
			do(s)
			count++
		}
	}
	return count
}

func count(pe *transporttest.PE) int { return connections(pe, func(*socket) {}) }

func TestConnectionsOpenOnFirstUse(t *testing.T) {
	job := transporttest.NewJob(t, Open, 3)
	job[2].Fetch(1, transporttest.Heap(0), transporttest.Add(1))
	assert.Zero(t, count(job[0]))
	assert.Positive(t, count(job[1]))
}

func TestResetsLoseAndDoubleNothing(t *testing.T) {
	job := transporttest.NewJob(t, Open, 2)
	var flood sync.WaitGroup
	var nowhere unix.RawSockaddr
	flooding, resets := make(chan struct{}), 0
	flood.Go(func() { transporttest.MutualFlood(t, job); close(flooding) })
	defer flood.Wait()
	for turn := 0; resets < 200; turn++ {
		select {
		case <-flooding:
			assert.Positive(t, resets)
			return
		case <-time.After(time.Duration(turn%7) * 200 * time.Microsecond):
		}
		// Connecting to AF_UNSPEC drops what is unsent and sends a reset, in a handshake too.
		resets += connections(job[turn%2], func(s *socket) {
			_, _, _ = unix.Syscall(unix.SYS_CONNECT, uintptr(s.fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere))
		})
	}
}

// A PE that is stopped just after it has connected finds its endpoint still listed as dialing when it goes on.
func TestTimeWithAConnectionIsNotCountedAsUnreachable(t *testing.T) {
	job := transporttest.NewJob(t, Open, 2)
	job[0].Fetch(1, transporttest.Heap(0), transporttest.Add(1))
	b := job[0].Transport.(*backend)
	b.Lock()
	defer b.Unlock()
	ep, before := b.endpoint(1), b.Now()
	ep.dialing, ep.checked = true, 0
	b.down = append(b.down, ep)
	b.broken(ep.connection, io.EOF)
	assert.GreaterOrEqual(t, ep.checked, before)
}

func TestALocalBufferThatFaultsIsABadArgument(t *testing.T) {
	job := transporttest.NewJob(t, Open, 3)
	a, shape := job[0], memory.Contiguous(1<<20)
	job[1].MayFail()
	job[2].MayFail()
	a.MayFail()
	require.NoError(t, unix.Mprotect(a.Local, unix.PROT_NONE))
	err := a.Channel.Put(1, transporttest.Heap(0), memory.Pointer(a.Local), shape, nil)
	assert.ErrorContains(t, err, "not readable")
	assert.Equal(t, diag.Argument, diag.CodeOf(err))
	assert.Equal(t, err, a.Fault())
	assert.Zero(t, a.Fetch(2, transporttest.Heap(0), transporttest.Add(1)))
}

func TestAFaultOfTheEngineFailsEveryOperation(t *testing.T) {
	job := transporttest.NewJob(t, Open, 3)
	a := job[0]
	a.Fetch(1, transporttest.Heap(0), transporttest.Add(1))
	b := a.Transport.(*backend)
	b.Lock()
	epoll := b.epoll
	defer unix.Close(epoll)
	b.epoll = -1
	b.recent = nil
	b.Unlock()
	a.Wait(func() bool { return len(a.Faults) > 0 })
	fault := a.Fault()
	assert.Equal(t, diag.System, diag.CodeOf(fault))
	for peer := 1; peer < len(job); peer++ {
		assert.Equal(t, fault, a.Channel.Atomic(peer, transporttest.Heap(0), transporttest.Add(1), nil, nil))
	}
	assert.ErrorContains(t, job[1].Fault(), "PE 0 has ended")
	assert.Equal(t, fault, a.Close(func() error { return nil }))
}

func dial(t *testing.T, network string, pe *transporttest.PE) net.Conn {
	conn, err := net.Dial(network, string(pe.Address()))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(transporttest.Patience)))
	return conn
}

// answer returns what a PE sends before it hangs up.
func answer(t *testing.T, conn net.Conn, message []byte) []byte {
	_, _ = conn.Write(message) // it may have hung up already
	reply, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return reply
}

func hello(secret *[32]byte, from, to uint32) []byte {
	return handshakeMessage{step: stepHello, from: from, to: to}.sign(secret, [nonceBytes]byte{})
}

func TestUnauthenticatedClientsGetNothingAndDisturbNobody(t *testing.T) {
	job := transporttest.NewJob(t, Open, 2)
	a, secret := job[0], &job[0].Config.Secret
	for range 3 * maxUnauthenticated {
		dial(t, "tcp", a)
	}
	for round := range uint64(2) { // before the PEs have connected, and after
		for name, message := range map[string][]byte{
			"garbage": transporttest.Fill(make([]byte, 4096), 1), "oversized": bytes.Repeat([]byte{0xff}, 8<<20),
			"wrong secret": hello(new([32]byte), 1, 0), "wrong PE": hello(secret, 0, 1), "no such PE": hello(secret, 2, 0),
		} {
			assert.Empty(t, answer(t, dial(t, "tcp", a), message), name)
		}
		claim := handshakeMessage{step: stepClaim, from: 1, generation: 9}.sign(secret, [nonceBytes]byte{})
		assert.LessOrEqual(t, len(answer(t, dial(t, "tcp", a), append(hello(secret, 1, 0), claim...))), messageBytes,
			"a replay gets a challenge at most")
		assert.Equal(t, round, job[1].Fetch(0, transporttest.Heap(0), transporttest.Add(1)))
	}
	assert.LessOrEqual(t, count(a), maxUnauthenticated+maxCandidates+1)
}

func TestUnixSocketsAreClosedToOtherUsers(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	a := transporttest.NewJob(t, overUnixSockets, 2)[0]
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	become := func(user uintptr) { // on this thread alone
		_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, user, 0)
		require.Zero(t, errno)
	}
	defer become(0)
	become(65534)
	assert.Empty(t, answer(t, dial(t, "unix", a), hello(&a.Config.Secret, 1, 0)))
}

func TestAnAddressThatRefusesIsPassedOver(t *testing.T) {
	job := transporttest.StartJob(t, Open, 2)
	peerAddresses := job.Addresses()
	peerAddresses[1] = bytes.Join([][]byte{bytes.Replace(peerAddresses[1], []byte("127.0.0.1"), []byte("127.0.0.2"), 1), peerAddresses[1]}, []byte(" "))
	job.Each(func(_ int, pe *transporttest.PE) { assert.NoError(t, pe.SetPeers(0, peerAddresses)) })
	job[0].Fetch(1, transporttest.Heap(0), transporttest.Add(5))
	assert.EqualValues(t, 5, job[1].Word(transporttest.Heap(0)))
}

func TestInterfacesSetting(t *testing.T) {
	lo, eth, ib := netip.MustParsePrefix("127.0.0.1/8"), netip.MustParsePrefix("10.1.0.5/16"), netip.MustParsePrefix("fd00::5/64")
	attached := []attachment{{"lo", lo}, {"eth0", eth}, {"ib0", ib}}
	for setting, want := range map[string][]netip.Prefix{
		"": {eth, ib}, "lo": {lo}, " IB0 , eth0,": {ib, eth}, "10.0.0.0/8": {eth}, "absent fd00::5 ib0": {ib},
	} {
		chosen, err := chooseNetworks(attached, setting)
		require.NoError(t, err, setting)
		assert.Equal(t, want, chosen, setting)
	}
	_, err := chooseNetworks(attached, "eth1")
	assert.ErrorContains(t, err, `"eth1" matches no interface that is up. Choose from [lo 127.0.0.1/8 eth0`)
	_, err = chooseNetworks(attached[:1], "")
	assert.ErrorContains(t, err, "SHMEM_INTERFACES=lo")
}

func TestAddressesOnOurNetworksComeFirst(t *testing.T) {
	addresses, err := parseAddresses([]byte("172.17.0.1:1 192.168.0.9:1 10.1.0.6:1"), transport.ReachNetwork)
	require.NoError(t, err)
	preferNear(addresses, []netip.Prefix{netip.MustParsePrefix("172.17.0.1/16"), netip.MustParsePrefix("10.1.0.5/16")})
	assert.Equal(t, "10.1.0.6:1 192.168.0.9:1 172.17.0.1:1", string(formatAddresses(addresses)))
}

func BenchmarkRoundTrip(b *testing.B) {
	job := transporttest.NewJob(b, Open, 2)
	for b.Loop() {
		job[0].Fetch(1, transporttest.Heap(0), transporttest.Add(1))
	}
}
