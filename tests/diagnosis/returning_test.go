package diagnosis

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/diag"
	"goshmem/tests/harness"
)

func TestErrorsThatReturn(t *testing.T) {
	t.Parallel()
	program := compile(t, "returning.c")
	cases := regexp.MustCompile(`(?m)^(?:CASE|BARE_CASE|BAD_ARGUMENT|MISMATCH)\((\w+)`).FindAllStringSubmatch(harness.Read(t, "testdata/returning.c"), -1)
	require.Greater(t, len(cases), 30)
	for _, match := range cases {
		name := match[1]
		onEachRoute(t, name, func(t *testing.T, r route) {
			if strings.HasPrefix(name, "timed_") {
				r = r.with("SHMEM_TIMEOUT=2")
			}
			requireSilentSuccess(t, r.with("SHMEM_UID_SOCK_IFNAME=lo").run(t, program, name))
		})
	}
	// The checking mode's allocator has more state that the PEs must keep alike.
	for _, name := range []string{"lone_malloc", "malloc_sizes_differ", "no_memory"} {
		harness.Parallel(t, name+"/checked", func(t *testing.T) { requireSilentSuccess(t, mapped.run(t, "--check", program, name)) })
	}
}

// These mistakes leave the PEs with calls that differ, or with a wait that never ends, so a program cannot just go on.
var needsRepair = []string{
	"barrier_before_init", "malloc_before_init", "get_after_finalize", "alltoallv_in_place", "broadcast_overlap", "lone_malloc", "early_finalize",
	"one_init_more", "finalize_under_a_wait", "negative_size", "realloc_to_nothing", "cancelled",
}

func TestTheMessageIsTheSameInBothModes(t *testing.T) {
	t.Parallel()
	program, source := compile(t, "mistakes.c"), strings.Split(harness.Read(t, "testdata/mistakes.c"), "\n")
	for name, message := range mistakes {
		if slices.Contains(needsRepair, name) || strings.Contains(message, "\n") || strings.HasPrefix(name, "threads_") {
			continue
		}
		code := diag.Argument
		if strings.Contains(message, " differ") || strings.Contains(message, " does not fit its receive") {
			code = diag.Mismatch
		}
		place := fmt.Sprint("mistakes.c:", lastLine(t, source, name))
		harness.Parallel(t, name, func(t *testing.T) {
			result := mapped.with("SHOW_ERROR=1").run(t, program, name)
			requireSilentSuccess(t, result)
			require.Regexp(t, pattern(fmt.Sprint(code, " ", strings.ReplaceAll(message, "@", place))), result.Stdout)
		})
	}
}
