package ucx

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
	"goshmem/tests/harness"
)

var anyDevice = flag.Bool("any-device", false, "obey UCX_TLS and UCX_NET_DEVICES, instead of using TCP on loopback")

func TestMain(m *testing.M) {
	flag.Parse()
	if !*anyDevice {
		os.Setenv("UCX_TLS", "self,tcp")
		os.Setenv("UCX_NET_DEVICES", "lo")
	}
	os.Exit(m.Run())
}

// opener starts engines on the system's UCX, or on the one that SHMEM_UCX_LIBRARY names.
func opener(t testing.TB) transporttest.Open {
	settings, _ := config.Load(config.Environment{"SHMEM_UCX_LIBRARY": os.Getenv("SHMEM_UCX_LIBRARY")})
	if _, err := load(settings.UCXLibrary); err != nil {
		harness.Skip(t, "the package libucx0")
	}
	return func(config transport.Config) (transport.Transport, error) {
		config.Settings.UCXLibrary = settings.UCXLibrary
		return Open(config)
	}
}

func TestContract(t *testing.T) {
	transporttest.Contract(t, opener(t), transporttest.Traits{OneSided: true})
}

func TestMissingLibraryNamesThePackage(t *testing.T) {
	for library, message := range map[string]string{"libucp-absent.so.0": "Install the package libucx0", "libm.so.6": "libm.so.6 lacks ucp_"} {
		_, err := Open(transport.Config{Size: 2, Settings: config.Network{UCXLibrary: library}})
		assert.ErrorContains(t, err, message)
	}
}

func TestNoUsableTransportIsAnError(t *testing.T) {
	open := opener(t)
	t.Setenv("UCX_TLS", "absent")
	_, err := open(transport.Config{Size: 2})
	assert.ErrorContains(t, err, "Check UCX_TLS and UCX_NET_DEVICES")
}

func TestSegmentSizesMustAgree(t *testing.T) {
	open := opener(t)
	if len(activePorts(portClass, deviceNodes)) > 0 || isSet("TX_SEG_SIZE", "TCP_") || isSet("RX_SEG_SIZE", "TCP_") {
		t.Skip("an RDMA port or a variable has decided the size for both PEs")
	}
	var engines []transport.Transport
	var peerAddresses [][]byte
	for rank := range 2 {
		engine, err := open(transport.Config{Rank: rank, Size: 2})
		require.NoError(t, err)
		defer engine.Close(func() error { return nil })
		engines, peerAddresses = append(engines, engine), append(peerAddresses, engine.Address())
		t.Setenv("UCX_TCP_TX_SEG_SIZE", "8k")
	}
	for _, engine := range engines {
		assert.ErrorContains(t, engine.SetPeers(0, peerAddresses), "PE 0 and PE 1 differ in the segment size")
	}
}

func TestOnlyAnActivePortWithADeviceNodeCounts(t *testing.T) {
	class, nodes := t.TempDir(), t.TempDir()
	port := filepath.Join(class, "mlx5_0/ports/1")
	require.NoError(t, os.MkdirAll(port, 0o700))
	require.NoError(t, os.WriteFile(port+"/state", []byte("4: ACTIVE\n"), 0o600))
	assert.Empty(t, activePorts(class, nodes))
	require.NoError(t, os.WriteFile(nodes+"/uverbs0", nil, 0o600))
	assert.Equal(t, []string{"mlx5_0:1"}, activePorts(class, nodes))
	require.NoError(t, os.WriteFile(port+"/state", []byte("1: DOWN\n"), 0o600))
	assert.Empty(t, activePorts(class, nodes))
}

// growing is memory whose heap is partly in use, and which counts the accesses that go through its owner.
type growing struct {
	transport.Target
	extent, views atomic.Uint64
}

func (g *growing) InUse(memory.Segment) uint64 { return g.extent.Load() }

func (g *growing) View(at memory.Address, n uint64) ([]byte, error) {
	g.views.Add(1)
	return g.Target.View(at, n)
}

func TestTransfersBecomeOneSidedAsTheHeapGrows(t *testing.T) {
	open, heap := opener(t), new(growing)
	job := transporttest.NewJob(t, func(config transport.Config) (transport.Transport, error) {
		if config.Rank == 1 {
			heap.Target, config.Target = config.Target, heap
		}
		return open(config)
	}, 2)
	a, b := job[0], job[1]
	for _, extent := range []uint64{2 << 20, 4 << 20, 32 << 20, 34 << 20} {
		heap.extent.Store(extent)
		// All but the first straddle the end of an earlier region.
		n := min(extent, 3<<20)
		at, source, back := transporttest.Heap(extent-n), a.Local[:n], a.Local[4<<20:][:n]
		a.Get(1, at, back)
		views := heap.views.Load()
		a.Put(1, at, transporttest.Fill(source, extent))
		a.Quiet(a.Channel)
		require.True(t, bytes.Equal(source, b.Segments[memory.Heap][at.Offset:][:n]))
		a.Get(1, at, back)
		require.True(t, bytes.Equal(source, back))
		require.Equal(t, views, heap.views.Load(), "with a heap of %d bytes", extent)
	}
}

// addPacket is a packet from PE 0 whose one frame adds to the first word of PE 1's heap.
func addPacket(proof [proofBytes]byte, position, addend uint64) []byte {
	const atomicFrame = 5
	b := append(binary.LittleEndian.AppendUint64(make([]byte, 8), position), proof[:]...)
	b = append(b, atomicFrame, byte(memory.Heap), byte(memory.Add), 8)
	return append(binary.LittleEndian.AppendUint64(append(b, make([]byte, 12)...), addend), make([]byte, 8)...)
}

func TestPacketsNeedTheSecretAndApplyOnceInOrder(t *testing.T) {
	b := transporttest.StartJob(t, opener(t), 2)[1]
	c := b.Transport.(*backend)
	c.Lock()
	defer c.Unlock()
	for _, garbage := range [][]byte{nil, {1}, bytes.Repeat([]byte{0xff}, 999), addPacket(c.proof(1, 0), 0, 1)} {
		c.receive(garbage)
	}
	assert.Empty(t, c.endpoints)
	proof := c.proof(0, 1)
	c.receive(addPacket(proof, 32, 10))
	assert.Zero(t, b.Word(transporttest.Heap(0)))
	for range 2 {
		c.receive(addPacket(proof, 0, 100))
		assert.EqualValues(t, 110, b.Word(transporttest.Heap(0)))
	}
}

func TestASilentPeerIsGivenUp(t *testing.T) {
	open := opener(t)
	job := transporttest.NewJob(t, func(config transport.Config) (transport.Transport, error) {
		if config.Rank == 0 {
			config.Settings.PeerTimeout = time.Second
		}
		return open(config)
	}, 2)
	job[1].MayFail()
	job[0].Fetch(1, transporttest.Heap(0), transporttest.Add(1))
	silent := job[1].Transport.(*backend)
	silent.Lock()
	defer silent.Unlock()
	assert.ErrorContains(t, job[0].Fault(), "PE 1 has been unreachable for 1s")
}
