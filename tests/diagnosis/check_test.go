package diagnosis

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckExposesLuck(t *testing.T) {
	t.Parallel()
	program := compile(t, "luck.c")
	for _, name := range []string{
		"quiet_before_sync", "quiet_after_get", "quiet_after_fetch", "quiet_before_reuse", "quiet_of_context", "quiet_for_third_pe",
		"fence_before_flag", "fence_before_signal", "wait_for_signal",
	} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			if r.name == mapped.name {
				requireSilentSuccess(t, r.run(t, program, name))
			}
			result := r.run(t, "--check", program, name)
			require.Equal(t, wrongResult, result.Status, "%s", result)
			requireSilentSuccess(t, r.with("FIXED=1").run(t, "--check-seed", "7", program, name))
		})
	}
}

func TestCheckFindsStrayAddresses(t *testing.T) {
	t.Parallel()
	program := compile(t, "bounds.c")
	for name, message := range map[string]string{
		"put_too_long":          "shmem_long_put: PE 2: dest covers 48 bytes from byte 0 of an allocation of 40 bytes, and so runs 8 past its end.",
		"index_past_end":        "shmem_long_p: PE 2: dest covers 8 bytes from byte 64 of an allocation of 64 bytes,",
		"get_into_small_buffer": "shmem_long_get: PE 2: dest covers 56 bytes from byte 0 of an allocation of 40 bytes,",
		"stride_too_wide":       "shmem_long_iput: PE 2: dest covers 80 bytes from byte 0 of an allocation of 64 bytes,",
		"global_too_small":      "shmem_long_put: PE 2: dest covers 72 bytes from byte 0 of the variable table of 64 bytes,",
		"atomic_after_free":     "shmem_long_atomic_inc: PE 2: the target is at byte 8 of a block of 64 bytes that was freed",
		"get_after_realloc":     "shmem_long_g: PE 2: source is at byte 0 of a block of 64 bytes that was freed",
		"wait_too_long":         "shmem_long_wait_until_all: PE 2: ivar covers 32 bytes from byte 0 of an allocation of 24 bytes,",
		"reduce_too_long":       "shmem_long_sum_reduce: PE *: dest covers 48 bytes from byte 0 of an allocation of 40 bytes,",
		"collect_too_long":      "shmem_long_collect: PE *: dest covers 48 bytes from byte 0 of an allocation of 40 bytes,",
	} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			requireMessage(t, r.run(t, "--check", program, name), message+"* Called at bounds.c:*.")
		})
	}
	for _, name := range []string{"edges", "whole_heap", "polling_without_calls", "store_after_fence", "fetch_after_fence", "long_relay", "flood"} {
		onEachRoute(t, "legal_"+name, func(t *testing.T, r route) {
			requireSilentSuccess(t, r.with("SHMEM_SYMMETRIC_SIZE=4m").run(t, "--check", program, "legal_"+name))
		})
	}
}
