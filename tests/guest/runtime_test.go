package guest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// Go ignores an unknown GODEBUG key, and the linkers an -X or --wrap of a missing symbol. So these test the effects.
func TestRuntime(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/runtime.c")
	alone := func(name string) harness.Command { return inShell("ulimit -s 8192", program, "1", name) }
	for _, name := range []string{"no_huge_pages", "threads_block_signals", "runtime_starts_late", "monitor_seldom_wakes"} {
		harness.Parallel(t, name, func(t *testing.T) { require.Empty(t, requirePass(t, alone(name), 1)) })
	}
	harness.Parallel(t, "heap_is_low", func(t *testing.T) {
		for range 5 { // a random address would pass one run in 85
			require.Empty(t, requirePass(t, alone("heap_is_low"), 1))
		}
	})
	for _, name := range []string{"stack_stays_large", "no_preemption_signals"} {
		harness.Parallel(t, name, func(t *testing.T) {
			command := alone(name)
			command.Env = []string{"GOGC=10", "GODEBUG=gctrace=1"}
			trace := requirePass(t, command, 1)
			require.Greater(t, strings.Count(trace, "\ngc "), 5, "the case proves nothing without collections")
		})
	}
}

// On aarch64 this needs the edits in capi/guest/patch/aarch64.go.
func TestSignalAtAnyInstruction(t *testing.T) {
	t.Parallel()
	passSilently(t, harness.Compile(t, "testdata/signals.c"), 1, nil, "frequent_signals")
}
