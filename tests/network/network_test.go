// Package network runs small jobs over the network transports, with and without faults.
package network

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// overEach runs a subtest for each transport, given the variable that selects it.
func overEach(t *testing.T, run func(t *testing.T, transport string)) {
	t.Run("tcp", func(t *testing.T) { run(t, "SHMEM_TRANSPORT=tcp") })
	t.Run("ucx", func(t *testing.T) {
		harness.NeedUCX(t)
		run(t, "SHMEM_TRANSPORT=ucx")
	})
}

func compile(t *testing.T, name string) string { return harness.Compile(t, "testdata/"+name+".c") }

func succeed(t *testing.T, program string, env ...string) string {
	t.Helper()
	result := harness.Job(t, 2, env, program).Run(t).RequireSuccess(t)
	assert.Empty(t, result.Stderr)
	return result.Stdout
}

func TestOperationsCompleteOutsideTheLibrary(t *testing.T) {
	program := compile(t, "absent")
	overEach(t, func(t *testing.T, transport string) { succeed(t, program, transport) })
}

func TestAFloodStaysBounded(t *testing.T) {
	program := compile(t, "flood")
	overEach(t, func(t *testing.T, transport string) { succeed(t, program, transport) })
	t.Run("a stopped PE is not unreachable over tcp", func(t *testing.T) {
		succeed(t, program, "SHMEM_TRANSPORT=tcp", "SHMEM_PEER_TIMEOUT=0.7")
	})
}

func TestFloodsOfSmallWrites(t *testing.T) {
	program := harness.Compile(t, "testdata/small_writes.c", "-pthread")
	overEach(t, func(t *testing.T, transport string) {
		assert.Empty(t, harness.Job(t, 3, []string{transport}, program).Run(t).RequireSuccess(t).Stderr)
	})
	for mistake, message := range map[string]string{
		"pe": "shmem_long_p: PE 0: target PE 3 is outside", "address": "shmem_long_p: PE 0: dest is .* not .*symmetric",
		"alignment": "shmem_long_atomic_add: PE 0: .*align", "source": "shmem_putmem: PE 0: source is NULL",
	} {
		t.Run("a wrong "+mistake, func(t *testing.T) {
			result := harness.Job(t, 3, []string{"SHMEM_TRANSPORT=tcp"}, program, mistake).Run(t)
			assert.Equal(t, 1, result.Status)
			assert.Regexp(t, message, result.Stderr)
		})
	}
}

// About one signal in twenty lands while the thread holds the batch.
func TestAnExitDuringAFloodEndsTheJob(t *testing.T) {
	program := compile(t, "interrupted")
	for range 30 {
		result := harness.Job(t, 2, []string{"SHMEM_TRANSPORT=tcp"}, program).Run(t)
		assert.Equal(t, "2 PEs\n", result.Stdout)
		if result.Status != 0 {
			assert.Regexp(t, "PE 0 (exited|has ended) without", result.Stderr)
		}
	}
}

func TestCyclesLeakNothing(t *testing.T) {
	program := compile(t, "cycles")
	overEach(t, func(t *testing.T, transport string) { assert.Empty(t, succeed(t, program, transport)) })
}

func TestWaitingDoesNotSpin(t *testing.T) {
	program := compile(t, "idle")
	overEach(t, func(t *testing.T, transport string) {
		shares := strings.Fields(succeed(t, program, transport))
		require.Len(t, shares, 2)
		for _, share := range shares {
			percent, err := strconv.ParseFloat(share, 64)
			require.NoError(t, err)
			assert.Less(t, percent, 15.0)
		}
	})
}

func TestPorts(t *testing.T) {
	program := compile(t, "unauthenticated")
	assert.Equal(t, strings.Repeat("0 ports, no network socket\n", 2), succeed(t, program))
	assert.Equal(t, strings.Repeat("1 ports, network sockets\n", 2), succeed(t, program, "SHMEM_TRANSPORT=tcp"))
}

func TestAbsentUCXNamesThePackage(t *testing.T) {
	result := harness.Job(t, 2, []string{"SHMEM_TRANSPORT=ucx", "SHMEM_UCX_LIBRARY=libucp-absent.so"}, compile(t, "idle")).Run(t)
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "libucx0")
}
