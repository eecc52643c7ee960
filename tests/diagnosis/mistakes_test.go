package diagnosis

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const (
	exited     = "exited without calling shmem_finalize while other PEs still wait.*\n"
	unmatched  = "deadlock: PEs wait for each other, and none has made the send, receive or shmemx_team_create that the other needs.*\n"
	twoThreads = "PE 2: another thread is in a collective call on SHMEM_TEAM_WORLD.* Called at @."
)

// mistakes holds each case's message. An @ stands for the place of the case's last call.
var mistakes = map[string]string{
	"barrier_before_init":      "shmem_barrier_all: PE *: called before shmem_init. Call shmem_init first. Called at @.",
	"malloc_before_init":       "shmem_malloc: PE *: called before shmem_init.* Called at @.",
	"small_put_after_finalize": "shmem_putmem: PE *: called after shmem_finalize.*",
	"get_after_finalize":       "shmem_long_g: PE *: called after shmem_finalize.* Called at @.",

	"pe_too_high":       "shmem_long_g: PE 2: target PE 4 is outside 0..3.* Called at @.",
	"pe_negative":       "shmem_putmem_nbi: PE 2: target PE -3 is outside 0..3.* Called at @.",
	"deprecated_name":   "shmem_long_finc: PE 2: target PE 7 is outside 0..3.* Called at @.",
	"all_at_once":       "shmem_long_p: PE *: target PE 12 is outside 0..3.* Called at @.",
	"pe_outside_team":   "shmem_ctx_long_p: PE 2: target PE 3 is outside 0..1. On this context, PEs count within the team of PEs 2-3. Called at @.",
	"team_invalid":      "shmem_team_sync: PE 2: the team is SHMEM_TEAM_INVALID.* Called at @.",
	"team_destroyed":    "shmem_long_sum_reduce: PE 2: * is not a team: it was destroyed* Called at @.",
	"context_invalid":   "shmem_ctx_long_p: PE 2: the context is SHMEM_CTX_INVALID.* Called at @.",
	"context_destroyed": "shmem_ctx_quiet: PE 2: * is not a context: it or its team was destroyed* Called at @.",
	"comparison":        "shmem_long_test_any: PE 2: 99 is not a comparison.* Called at @.",
	"signal_operation":  "shmem_long_put_signal: PE 2: 55 is not a signal operation.* Called at @.",

	"stack_target":    "shmem_long_atomic_add: PE 2: the target is 0x*, which is not a symmetric address.* Called at @.",
	"stack_psync":     "shmem_barrier: PE 2: pSync is 0x*, which is not a symmetric address.* Called at @.",
	"null_psync":      "shmem_long_max_to_all: PE 2: pSync is NULL, which is not a symmetric address.* Called at @.",
	"null_source":     "shmem_long_put: PE 2: source is NULL, with 16 bytes to move.* Called at @.",
	"null_target":     "shmem_long_p: PE 2: dest is NULL, which is not a symmetric address. Check that its allocation succeeded. Called at @.",
	"constant_target": "shmem_long_p: PE 2: dest is 0x*, a constant,* Called at @.",
	"misaligned_wait": "shmem_int_wait_until: PE 2: ivar is 0x* (byte 2 of in), which is not aligned to 4 bytes.* Called at @.",
	"negative_count":  "shmem_long_get: PE 2: the count 18446744073709551614 (-2 as a signed number) * Called at @.",
	"beyond_the_heap": "shmem_putmem: PE 2: dest covers 1099511627776 bytes from * where symmetric memory ends * Called at @.",

	"alltoallv_in_place": "shmemx_long_alltoallv: PE 2: part 0 of dest overlaps part 0 of source.* Called at @.",
	"broadcast_overlap":  "shmem_long_broadcast: PE 2: dest and source overlap, 8 bytes apart.* Called at @.",

	"free_twice":     "shmem_free: PE *: * is not allocated: it was freed already* Called at @.",
	"free_inside":    "shmem_free: PE *: * is 16 bytes into a block of 64.* Called at @.",
	"free_private":   "shmem_free: PE *: * is not in a symmetric heap.* Called at @.",
	"free_different": "shmem_free: pointers differ: PE 2 passed *, PEs 0-1,3 passed * Called at @.",

	"unlock_free":       "shmem_clear_lock: PE 2: this PE does not hold the lock at &lock.* Called at @.",
	"unlock_of_another": "shmem_clear_lock: PE 2: this PE does not hold the lock at &lock.* Called at @.",
	"lock_not_zeroed":   "shmem_set_lock: PE 2: the lock at &lock holds a value that no lock routine wrote.* Called at @.",
	"lock_twice":        "shmem_set_lock: PE 2: this PE already holds the lock at &lock.* Called at @.",

	"sizes":                    "shmem_malloc: sizes differ: PE 2 asked for 100 bytes, PEs 0-1,3 * 200 bytes. Every PE must pass the same size. Called at @.",
	"alignments":               "shmem_align: alignments differ: PE 2 passed 128, PEs 0-1,3 passed 256.* Called at @.",
	"counts":                   "shmem_long_sum_reduce: counts differ: PE 2 passed 3, PEs 0-1,3 passed 5.* Called at @.",
	"counts_across_algorithms": "shmem_long_sum_reduce: counts differ: PE 2 passed 4096, PEs 0-1,3 passed 5.* Called at @.",
	"counts_on_active_set":     "shmem_long_max_to_all: counts differ: PE 2 passed 3, PEs 0-1,3 passed 5.* Called at @.",
	"roots":                    "shmem_long_broadcast: roots differ: PE 2 passed 1, PEs 0-1,3 passed 0.* Called at @.",
	"types":                    "*: types differ: PE 2 passed double, PEs 0-1,3 passed int64.* PEs 0-1,3 called shmem_long_sum_reduce (@).",
	"operations":               "*: collective calls differ on SHMEM_TEAM_WORLD: PE 2 called shmem_long_min_reduce *, PEs 0-1,3 called shmem_long_max_reduce (@).*",
	"kinds":                    "*: collective calls differ on SHMEM_TEAM_WORLD: PE 2 called shmem_long_fcollect *, PEs 0-1,3 called shmem_long_alltoall (@).*",
	"lone_malloc":              "*: collective calls differ on SHMEM_TEAM_WORLD: PE 2 called shmem_malloc (@), PEs 0-1,3 called shmem_barrier_all *",
	"early_finalize":           "*: collective calls differ on SHMEM_TEAM_WORLD: PE 2 called shmem_finalize (@), PEs 0-1,3 called shmem_barrier_all *",

	"negative_size":         "shmem_malloc: PE 0: returns NULL for 18446744073709551608 bytes: no memory holds that many.* Called at @.",
	"realloc_to_nothing":    "shmem_realloc: the call means one thing on PE 2 and another on the rest.* Called at @.",
	"one_init_more":         "shmem_finalize: the call means one thing on PE 2 and another on the rest.*shmem_init equally often. Called at @.",
	"finalize_under_a_wait": "shmem_finalize: PE 2: another thread is still in shmem_long_wait_until.* Called at @.",

	"threads_in_barriers":              "shmem_barrier_all: " + twoThreads,
	"threads_in_barrier_and_reduction": "shmem_long_sum_reduce: " + twoThreads,
	"threads_in_reduction_and_sync":    "shmem_sync_all: " + twoThreads,
	"uneven_thread_levels": "shmem_barrier: PE *: deadlock: PEs differ in their thread level,*\n" +
		"  PE 2: in shmem_barrier (@): on the active set of PEs 0-3 with pSync at &psync, *\n" +
		"  PEs 0-1,3: in shmem_barrier (@): *",

	"teams_in_other_order": "shmem_team_sync: PE *: deadlock: PEs wait for each other in different collective calls.*\n" +
		"  PE 2: in shmem_team_sync (@): on another team of PEs 0-3, where PEs 0-1,3 have not arrived\n" +
		"  PEs 0-1,3: in shmem_team_sync (@): on the team of PEs 0-3, where PE 2 has not arrived",
	"teams_in_a_ring": "shmem_team_sync: PE *: deadlock: PEs wait for each other in different collective calls.*\n" +
		"  PE 0: in shmem_team_sync (@): on the team of PEs 0-1, where PE 1 has not arrived\n" +
		"  PE 1: in shmem_team_sync (@): on the team of PEs 1-2, where PE 2 has not arrived\n" +
		"  PE 2: in shmem_team_sync (@): on the team of PEs 0,2, where PE 0 has not arrived\n" +
		"  PE 3: *",
	"lock_into_barrier": "*: deadlock: a PE holds a lock and waits for a PE that needs it.*\n" +
		"  PE 2: in shmem_barrier_all *, where PEs 0-1,3 have not arrived\n" +
		"  PEs 0-1,3: in shmem_set_lock (@): waiting for the lock at &lock, which PE 2 holds",
	"locks_in_other_order": "shmem_set_lock: PE *: deadlock: a PE holds a lock and waits for a PE that needs it.*\n" +
		"  PE 0: in shmem_set_lock (@): waiting for the lock at byte 8 of work, which PE 1 holds\n" +
		"  PE 1: in shmem_set_lock (@): waiting for the lock at &work, which PE 0 holds\n" +
		"  PEs 2-3: *",

	"large_sends_in_a_ring": "shmemx_send: PE *: " + unmatched +
		"  PE 0: in shmemx_send (@): waiting for PE 1 to receive a message of 32768 bytes with tag 7 on SHMEM_TEAM_WORLD\n" +
		"  PE 1: in shmemx_send *\n  PE 2: in shmemx_send *\n  PE 3: in shmemx_send *",
	"receive_with_other_tag": "*: " + unmatched +
		"  PE 2: in shmemx_recv (@): waiting for a message from PE 1 with tag 7 on SHMEM_TEAM_WORLD\n  PEs 0-1,3: in shmem_barrier_all *",
	"too_many_small_sends": "*: " + unmatched +
		"  PE 2: in shmemx_send (@): waiting for PE 1 to receive a message of 8 bytes *\n  PEs 0-1,3: in shmem_barrier_all *",
	"message_too_long": "shmemx_recv: PE 2: the message with tag 7 on SHMEM_TEAM_WORLD does not fit its receive, and is dropped: PE 1 sent 5 of " +
		"int64, and PE 2 expects up to 4 of int64.* Called at @.",
	"lists_in_other_order": "shmemx_team_create: PE 2: no team was made, * differ: PE 2 passed [2 3], PE 3 passed [3 2].* Called at @.",
	"lists_with_other_leaders": "shmemx_team_create: PE *: " + unmatched + "  PE 0: in shmem_barrier_all *\n" +
		"  PE 1: in shmemx_team_create (@): waiting for PE 2 to make a team of the members [3 2 1] with tag 0 on SHMEM_TEAM_WORLD\n" +
		"  PE 2: in shmemx_team_create (@): waiting for PE 3 to make a team of the members [3 2] with tag 0 on SHMEM_TEAM_WORLD\n" +
		"  PE 3: in shmemx_team_create (@): waiting for PE 1 *",

	"cancelled": "shmem_long_wait_until: PE 2: shmemx_cancel has cancelled the wait. Called at @.",

	"exit_before_barrier": "shmem: PE 2 " + exited + "  PE 2: exited\n  PEs 0-1,3: in shmem_barrier_all *, where PE 2 has not arrived",
	"exit_before_signal": "shmem: PEs 0-1,3 " + exited +
		"  PE 2: in shmem_long_wait_until (@): waiting for the value at &word to be == 1; it is 0\n  PEs 0-1,3: exited",
	"exit_with_lock": "shmem: PE 2 " + exited +
		"  PE 2: exited\n  PEs 0-1,3: in shmem_set_lock (@): waiting for the lock at &lock, which PE 2 holds",
}

// lastLine returns the number of a case's last line of code.
func lastLine(t *testing.T, lines []string, name string) int {
	t.Helper()
	first := slices.IndexFunc(lines, func(line string) bool {
		return strings.Contains(line, "CASE("+name+")") || strings.HasPrefix(line, "ON_2("+name+",")
	})
	require.Positive(t, first, name)
	if !strings.HasSuffix(lines[first], "{") {
		return first + 1
	}
	return first + slices.Index(lines[first:], "}")
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	program := compile(t, "mistakes.c")
	source, err := os.ReadFile("testdata/mistakes.c")
	require.NoError(t, err)
	for name, message := range mistakes {
		place := fmt.Sprint("mistakes.c:", lastLine(t, strings.Split(string(source), "\n"), name))
		onEachRoute(t, name, func(t *testing.T, r route) {
			requireMessage(t, r.run(t, program, name), strings.ReplaceAll(message, "@", place))
		})
	}
	for _, name := range []string{
		"slow_pe", "chain_of_teams", "stall_in_destroy", "slow_holders", "use_of_exited_pe", "exit_after_unlock", "equivalent_calls", "nothing_to_move",
		"interleaved_parts", "threads_after_nested_init",
	} {
		onEachRoute(t, "legal_"+name, func(t *testing.T, r route) { requireSilentSuccess(t, r.run(t, program, "legal_"+name)) })
	}
}

func TestPlaceOfTheCall(t *testing.T) {
	t.Parallel()
	const message = "shmem_long_p: PE 2: target PE 4 is outside 0..3. Check how it is computed."
	for flags, place := range map[string]string{"-g -O0": " Called at overload.cpp:7.", "-g -O2 -no-pie": " Called at overload.cpp:7.", "-s": ""} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			requireMessage(t, mapped.run(t, harness.Compile(t, "testdata/overload.cpp", strings.Fields(flags)...)), message+place)
		})
	}
}
