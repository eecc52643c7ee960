package guest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// passUnder runs cases on 2 PEs, each after a line of ulimit commands.
func passUnder(t *testing.T, program, limits string, names ...string) {
	for _, name := range names {
		harness.Parallel(t, limits+" "+name, func(t *testing.T) {
			if inShell("set -e; "+limits, "true").Run(t).Status != 0 {
				harness.Skip(t, "hard limits that allow "+limits)
			}
			require.Empty(t, requirePass(t, inShell(limits, job(t, program, 2, nil, name).Args...), 2))
		})
	}
}

func TestStacks(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/stacks.c")
	for _, limits := range []string{"ulimit -s 8192", "ulimit -s 8192; ulimit -v 1000000", "ulimit -s 8192; ulimit -d 1000000"} {
		passUnder(t, program, limits, "handler_before_init 7000", "handler_after_init 7000", "handler_in_thread 20000", "many_callers")
	}
	passUnder(t, program, "ulimit -s 8192", "handler_without_signal_stack 1000", "handler_on_signal_stack 1000")
	passUnder(t, program, "ulimit -s unlimited", "handler_after_init 30000")
	passUnder(t, program, "ulimit -s 256", "handler_in_thread 3000")
	for _, env := range [][]string{nil, overTCP} {
		passSilently(t, program, 2, env, "migrating_fibers")
	}
}

func TestLargeThreadLocalStorage(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/stacks.c", "-DTLS_MIB=48")
	for _, limits := range []string{"ulimit -s 256", "ulimit -s 8192", "ulimit -s unlimited", "ulimit -s 4000000; ulimit -v 2000000"} {
		passUnder(t, program, limits, "large_tls")
	}
	harness.Parallel(t, "too large", func(t *testing.T) {
		result := inShell("ulimit -v 250000", job(t, program, 2, nil, "large_tls").Args...).Run(t)
		requireNamed(t, result, "-v")
	})
}
