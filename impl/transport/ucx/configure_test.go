package ucx

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

func TestOpenTransportsStayOnlyIfNamed(t *testing.T) {
	for given, want := range map[string]string{"all": "^tcp,sm", "^ud": "^ud,tcp,sm", "^sm,tcp": "^sm,tcp", "rc,tcp": "rc,tcp", "ib": "ib"} {
		assert.Equal(t, want, withoutOpenTransports(parseList(given)))
	}
}

func TestUsablePorts(t *testing.T) {
	for _, c := range []struct {
		transports, devices string
		want                int
	}{
		{"all", "all", 3}, {"rc_x,sm", "all", 3}, {`\ud_verbs:aux`, "all", 3}, {"^tcp", "mlx5_1:1,eth0", 1}, {"all", "^mlx5_1:1", 2},
		{"self,tcp", "all", 0}, {"^ib", "all", 0}, {"all", "eth0", 0}, {"rocm", "all", 0},
	} {
		assert.Equal(t, c.want, usablePorts([]string{"mlx5_0:1", "mlx5_0:2", "mlx5_1:1"}, parseList(c.transports), parseList(c.devices)), "%+v", c)
	}
}

func TestLockableMemoryGoesToUCXFirst(t *testing.T) {
	for _, c := range []struct {
		room, ours uint64
		ports      int
		shrink     bool
	}{
		{8 << 20, 2 << 20, 1, true}, {8 << 20, 0, 2, true}, {64 << 20, 58 << 20, 1, true},
		{1 << 30, 767 << 20, 1, false}, {1 << 30, 983 << 20, 8, true},
	} {
		ours, shrink := divideLockable(c.room, c.ports, 16)
		assert.Equal(t, c.ours, ours, "%+v", c)
		assert.Equal(t, c.shrink, shrink, "%+v", c)
	}
}

func TestOnlyAReceiveQueueThatCannotFitIsRefused(t *testing.T) {
	assert.NoError(t, checkReceiveQueue(0), "the user has set no length")
	t.Setenv("UCX_IB_RX_QUEUE_LEN", "4096")
	assert.NoError(t, checkReceiveQueue(16<<20))
	assert.ErrorIs(t, checkReceiveQueue(16<<20-1), errLockedMemory)
	for _, smaller := range []string{"UCX_RC_VERBS_RX_QUEUE_LEN", "UCX_IB_SEG_SIZE", "UCX_IB_RX_MAX_BUFS"} {
		t.Run(smaller, func(t *testing.T) {
			t.Setenv(smaller, "512")
			assert.NoError(t, checkReceiveQueue(8<<20))
		})
	}
}

func TestARefusalInTheLogEndsTheWaitForGreetings(t *testing.T) {
	b := backendOf(transporttest.StartJob(t, opener(t), 1)[0])
	defer HoldLog(b.config.Settings)()
	holdLine(logLine{text: "ibv_reg_mr failed; see ulimit -l", isError: true})
	_, err := b.AwaitGreetings(time.Minute, false)
	assert.ErrorContains(t, err, "too little locked memory (UCX says: ibv_reg_mr failed; see ulimit -l)")
}

func TestWithoutOneSidedTransfersNothingIsRegistered(t *testing.T) {
	open := opener(t)
	job := transporttest.NewJob(t, func(config transport.Config) (transport.Transport, error) {
		config.Settings.UCXOneSided = false
		return open(config)
	}, 2)
	for round := range uint64(3) {
		job.Each(func(rank int, pe *transporttest.PE) {
			source, back := transporttest.Fill(pe.Local[:1<<20], round), pe.Local[1<<20:2<<20]
			pe.Put(1-rank, transporttest.Heap(0), source)
			pe.Quiet(pe.Channel)
			pe.Get(1-rank, transporttest.Heap(0), back)
			assert.True(t, bytes.Equal(source, back))
		})
	}
	for _, pe := range job {
		b := backendOf(pe)
		b.Lock()
		assert.Empty(t, b.chunks)
		assert.Empty(t, b.slab.data)
		b.Unlock()
	}
}

func TestAFailureQuotesTheHeldLog(t *testing.T) {
	open := opener(t)
	pe := transporttest.StartJob(t, open, 1)[0]
	t.Setenv("UCX_TLS", "absent")
	release := HoldLog(backendOf(pe).config.Settings)
	_, err := open(transport.Config{Size: 2})
	require.NotEmpty(t, release())
	assert.ErrorContains(t, err, "(UCX says: no usable transports/devices")
}
