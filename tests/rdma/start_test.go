package rdma

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/rdma/guest"
)

func ucxWith(variables ...string) []string { return slices.Concat(overUCX, variables) }

// onTwoHosts is a job of 2 PEs that chooses its own transport. PE 1 has some more variables.
func onTwoHosts(t *testing.T, onlyPE1 ...string) guest.Command {
	enter := fmt.Sprintf(`[ $PMI_RANK = 0 ] && exec "$@"; exec nsenter --net="$SECOND_HOST" env %s "$@"`, strings.Join(onlyPE1, " "))
	job := guest.Job(t, 2, []string{"SHMEM_INTERFACES=10.9.0.0/24"}, "sh", "-c", enter, "sh", compile(t, "exchange"), "256")
	job.Args = slices.Concat([]string{"sh", "testdata/two-hosts.sh"}, job.Args)
	job.AsRoot = true
	return job
}

// deadAddress gives the device an IPv4 GID, on which UCX starts and then hears nothing, and returns the variable that chooses it.
func deadAddress(t *testing.T) string {
	change := func(verb string) {
		guest.Command{Args: []string{"ip", "address", verb, "10.8.0.1/24", "dev", "near"}, AsRoot: true}.Run(t).RequireSuccess(t)
	}
	change("add")
	t.Cleanup(func() { change("delete") })
	return "UCX_IB_GID_INDEX=1"
}

func assertFallsBack(t *testing.T, result guest.Result, cause string) {
	t.Helper()
	assertPassed(t, result, 2)
	assert.Regexp(t, "^shmem: PE 0: warning: the hosts use TCP instead of RDMA: .*"+cause+".*\n$", result.Stderr)
	assert.Zero(t, result.Traffic.Writes)
}

func TestALowLockLimitStillAllowsOneSidedTransfers(t *testing.T) {
	result := guest.Job(t, 4, overUCX, compile(t, "exchange"), "128").WithLockLimit(8192).Run(t)
	assertPassed(t, result, 4)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Writes)
	assert.Positive(t, result.Traffic.Reads)
}

func TestTransfersLargerThanTheLockLimit(t *testing.T) {
	result := guest.Job(t, 2, overUCX, compile(t, "exchange"), "10240").WithLockLimit(8192).Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Sends)
}

func TestPEsWithDifferentLockLimits(t *testing.T) {
	const limitPE1 = `[ $PMI_RANK = 0 ] || ulimit -l 8192; exec "$@"`
	result := guest.Job(t, 2, overUCX, "sh", "-c", limitPE1, "sh", compile(t, "exchange"), "2048").Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
}

func TestALockLimitThatIsTooLowIsNamed(t *testing.T) {
	result := guest.Job(t, 2, overUCX, compile(t, "exchange"), "16").WithLockLimit(64).Run(t)
	result.RequireFailureAtInit(t, "too little locked memory.*ulimit -l is only 64 KiB")
}

func TestQueuesThatExceedTheLockLimitNameIt(t *testing.T) {
	job := guest.Job(t, 2, ucxWith("UCX_IB_RX_QUEUE_LEN=4096"), compile(t, "exchange"), "16")
	job.WithLockLimit(8192).Run(t).RequireFailureAtInit(t, "UCX_IB_RX_QUEUE_LEN=4096 needs more than .*ulimit -l is only 8192 KiB")
}

// Under these limits, UCX's own sizes for the other direction do not fit beside the user's.
func TestAQueueThatTheUserSizesLeavesTheOtherSmall(t *testing.T) {
	for size, limit := range map[string]int{"UCX_IB_RX_QUEUE_LEN=1024": 24 << 10, "UCX_IB_TX_QUEUE_LEN=128": 8 << 10} {
		t.Run(size, func(t *testing.T) {
			result := guest.Job(t, 2, ucxWith(size), compile(t, "exchange"), "16").WithLockLimit(limit).Run(t)
			assertPassed(t, result, 2)
			assert.Empty(t, result.Stderr)
			assert.Positive(t, result.Traffic.Sends)
		})
	}
}

func TestHostsWithRDMAChooseUCX(t *testing.T) {
	result := onTwoHosts(t).Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Writes)
}

func TestHostsFallBackToTCP(t *testing.T) {
	t.Run("no library", func(t *testing.T) {
		assertFallsBack(t, onTwoHosts(t, "SHMEM_UCX_LIBRARY=libucp-absent.so").Run(t), "on PE 1, cannot load UCX")
	})
	t.Run("no address", func(t *testing.T) {
		assertFallsBack(t, onTwoHosts(t, "UCX_IB_GID_INDEX=200").Run(t), "UCX cannot connect to PE 1")
	})
	t.Run("no delivery", func(t *testing.T) {
		job := onTwoHosts(t)
		job.Env = append(job.Env, deadAddress(t))
		assertFallsBack(t, job.Run(t), "UCX has delivered nothing from PE 1")
	})
	t.Run("no locked memory", func(t *testing.T) {
		assertFallsBack(t, onTwoHosts(t).WithLockLimit(64).Run(t), "ulimit -l is only 64 KiB")
	})
}

func TestOneHostCanRuleUCXOutQuietly(t *testing.T) {
	result := onTwoHosts(t, "SHMEM_UCX_LIBRARY=none").Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Zero(t, result.Traffic)
}

func TestUCXThatWasAskedForIsNotReplaced(t *testing.T) {
	result := guest.Job(t, 2, ucxWith("UCX_IB_GID_INDEX=200"), compile(t, "exchange"), "16").Run(t)
	result.RequireFailureAtInit(t, "UCX cannot connect to PE .*UCX_IB_GID_INDEX")
}

func TestAPEOfAnotherJobGetsNoEffectAndNoKey(t *testing.T) {
	result := runTransportTests(t, buildTransportTests(t), t.Name())
	assert.Positive(t, result.Traffic.Sends)
	assert.Zero(t, result.Traffic.Writes)
}

func TestUCXOpensNoTCPPortBesideRDMA(t *testing.T) {
	program := compile(t, "no_ports")
	assertPassed(t, guest.Job(t, 2, ucxWith("UCX_TLS=all", "UCX_NET_DEVICES=rxe0:1,lo"), program).Run(t), 2)

	named := guest.Job(t, 2, ucxWith("UCX_TLS=rc,tcp", "UCX_NET_DEVICES=rxe0:1,lo"), program).Run(t)
	assert.Contains(t, named.Stderr, "TCP_LISTEN", "the program has to notice a port that the user has asked for")
}

func TestOneSidedTransfersCanBeTurnedOff(t *testing.T) {
	result := guest.Job(t, 2, ucxWith("SHMEM_UCX_ONE_SIDED=0"), compile(t, "exchange"), "1024").Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Sends)
	assert.Zero(t, result.Traffic.Writes)
	assert.Zero(t, result.Traffic.Reads)
}
