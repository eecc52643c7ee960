package rdma

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
	"goshmem/tests/rdma/guest"
)

func buildTransportTests(t *testing.T) string {
	t.Helper()
	executable := filepath.Join(t.TempDir(), "ucx.test")
	build := harness.Command{Args: []string{"go", "test", "-c", "-trimpath", "-buildvcs=false", "-o", executable, "goshmem/impl/transport/ucx"}}
	build.Run(t).RequireSuccess(t)
	return executable
}

// runTransportTests runs some Go tests of impl/transport/ucx on the device. Each has to exist and pass.
func runTransportTests(t *testing.T, executable string, names ...string) guest.Result {
	t.Helper()
	selection := "-test.run=^" + strings.Join(names, "$|^") + "$"
	command := guest.Command{Args: []string{executable, "-any-device", "-test.v", selection}, Deadline: 4 * time.Minute}
	result := command.Run(t).RequireSuccess(t)
	for _, name := range names {
		assert.Contains(t, result.Stdout, "--- PASS: "+name+" ")
	}
	return result
}

func TestTransport(t *testing.T) {
	executable := buildTransportTests(t)
	runWithOneSidedTraffic := func(t *testing.T, names ...string) {
		t.Helper()
		result := runTransportTests(t, executable, names...)
		assert.Positive(t, result.Traffic.Writes)
		assert.Positive(t, result.Traffic.Reads)
	}

	t.Run("one-sided", func(t *testing.T) {
		runWithOneSidedTraffic(t,
			"TestUCXIsGivenNoneOfGosMemory", "TestAPutFromReadOnlyMemoryArrives", "TestBuffersPastTheLimitTakeTheStream",
			"TestMoreSmallGetsThanBounceBuffersAllArrive", "TestAPutIsCompleteOnlyBehindAFlushAndARead",
			"TestKeysAreRevokedWhileTheRestOfTheirChunkIsInUse", "TestTransfersBecomeOneSidedAsTheHeapGrows")
	})
	// The contract's cases of failure do not suit a device: it serves a stopped peer's memory, and does not report a closed one.
	t.Run("contract", func(t *testing.T) {
		runWithOneSidedTraffic(t,
			"TestContract/contiguous", "TestContract/rows", "TestContract/atomics", "TestContract/signal_follows_data",
			"TestContract/fence", "TestContract/no_further_call", "TestContract/mutual_flood", "TestContract/threads",
			"TestContract/sleep", "TestContract/close_delivers", "TestContract/independent_channels", "TestContract/nothing_left")
	})
}
