package diagnosis

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func TestCANN(t *testing.T) {
	t.Parallel()
	const emulate = "--emulate-npu"
	program := compile(t, "cann.c", emulate)
	onEachRoute := func(t *testing.T, name string, test func(*testing.T, route)) {
		onEachRoute(t, name, func(t *testing.T, r route) {
			if r.name == tcp.name { // there init warns that kernels cannot reach the peers
				r = r.with("SHMEM_LOG_LEVEL=error")
			}
			test(t, r)
		})
	}
	for name, routine := range map[string]string{"overrun": "aclshmem_int32_put", "overrun_on_stream": "aclshmemx_putmem_on_stream"} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			requireMessage(t, r.run(t, emulate, "--check", program, name),
				routine+": PE 2: dest covers 36 bytes from byte 32 of an allocation of 64 bytes,* Called at cann.c:*.")
		})
	}
	onEachRoute(t, "order", func(t *testing.T, r route) {
		require.Equal(t, wrongResult, r.run(t, emulate, "--check", program, "unfinished_get").Status)
		requireSilentSuccess(t, r.run(t, emulate, "--check", program, "legal_order"))
	})
	onEachRoute(t, "profile", func(t *testing.T, r route) {
		folder := t.TempDir()
		r.run(t, emulate, "--profile", folder, program, "traffic").RequireSuccess(t)
		require.Equal(t, ring(3*4+20), heatMap(t, folder, "transfers"))
		require.Contains(t, harness.Read(t, folder, "profile.html"), "aclshmemx_putmem_on_stream")
	})
	onEachRoute(t, "stuck", func(t *testing.T, r route) {
		requireMessage(t, r.with("SHMEM_TIMEOUT=2").run(t, emulate, program, "never_signalled"), "aclshmem_*SHMEM_TIMEOUT=2 seconds.\n"+
			"  PE 2: in aclshmem_signal_wait_until (cann.c:*): waiting for the value at * of the device heap to be == 3; it is 0\n"+
			"  PEs 0-1,3: in aclshmem_barrier_all (cann.c:*): *, where PE 2 has not arrived")
	})
}
