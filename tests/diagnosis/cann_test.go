package diagnosis

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const emulate = "--emulate-npu"

// runOnNPUs leaves out the warning that a job over TCP has to print.
func (r route) runOnNPUs(t *testing.T, arguments ...string) harness.Result {
	t.Helper()
	result := r.run(t, append([]string{emulate}, arguments...)...)
	if r.name == tcp.name {
		lines := slices.Collect(strings.Lines(result.Stderr))
		warning := slices.IndexFunc(lines, regexp.MustCompile(harness.UnmappedNPUs).MatchString)
		require.GreaterOrEqual(t, warning, 0, result.Stderr)
		result.Stderr = strings.Join(slices.Delete(lines, warning, warning+1), "")
	}
	return result
}

func TestCANN(t *testing.T) {
	t.Parallel()
	program := compile(t, "cann.c", emulate)
	for name, routine := range map[string]string{"overrun": "aclshmem_int32_put", "overrun_on_stream": "aclshmemx_putmem_on_stream"} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			requireMessage(t, r.runOnNPUs(t, "--check", program, name),
				routine+": PE 2: dest covers 36 bytes from byte 32 of an allocation of 64 bytes,* Called at cann.c:*.")
		})
	}
	onEachRoute(t, "order", func(t *testing.T, r route) {
		require.Equal(t, wrongResult, r.runOnNPUs(t, "--check", program, "unfinished_get").Status)
		requireSilentSuccess(t, r.runOnNPUs(t, "--check", program, "legal_order"))
	})
	onEachRoute(t, "profile", func(t *testing.T, r route) {
		folder := t.TempDir()
		r.runOnNPUs(t, "--profile", folder, program, "traffic").RequireSuccess(t)
		require.Equal(t, ring(3*4+20), heatMap(t, folder, "transfers"))
		require.Contains(t, harness.Read(t, folder, "profile.html"), "aclshmemx_putmem_on_stream")
	})
	onEachRoute(t, "stuck", func(t *testing.T, r route) {
		requireMessage(t, r.with("SHMEM_TIMEOUT=2").runOnNPUs(t, program, "never_signalled"), "aclshmem_*SHMEM_TIMEOUT=2 seconds.\n"+
			"  PE 2: in aclshmem_signal_wait_until (cann.c:*): waiting for the value at * of the device heap to be == 3; it is 0\n"+
			"  PEs 0-1,3: in aclshmem_barrier_all (cann.c:*): *, where PE 2 has not arrived")
	})
}
