package guest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var forkCases = []string{
	"handlers", "system_call", "threads", "no_file_size", "no_descriptors", "static_stack", "peers_heap", "peers_globals", "programs",
}

func TestForkedChildHasItsOwnMemory(t *testing.T) {
	t.Parallel()
	harness.Parallel(t, "linked", func(t *testing.T) {
		program := harness.Compile(t, "testdata/forks.c", "-ldl", "-Wl,--no-as-needed")
		passSilently(t, program, 2, nil, forkCases...)
		passSilently(t, program, 2, overTCP, "handlers")
	})
	harness.Parallel(t, "opened", func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "forks")
		compile := []string{"gcc", "-pthread", "-I" + harness.Built(t, "include"), "testdata/forks.c", "-ldl", "-o", program}
		harness.Command{Args: compile}.Run(t).RequireSuccess(t)
		env := []string{"LIBRARY=" + harness.Built(t, "lib/libshmem.so")}
		for _, name := range append([]string{"threaded_host"}, forkCases...) {
			harness.Parallel(t, name, func(t *testing.T) { require.Empty(t, requirePass(t, job(t, program, 2, env, name), 2)) })
		}
	})
	harness.Parallel(t, "_Fork", func(t *testing.T) {
		probe := harness.Command{Args: []string{"gcc", "-D_GNU_SOURCE", "-fsyntax-only", "-xc", "-"}, Stdin: "#include <unistd.h>\nvoid *p = _Fork;"}
		if probe.Run(t).Status != 0 {
			harness.Skip(t, "glibc 2.34")
		}
		passSilently(t, harness.Compile(t, "testdata/forks.c", "-DBARE_FORK", "-ldl", "-Wl,--no-as-needed"), 2, nil, "bare")
	})
}

func TestForkWaitsForAStartingThread(t *testing.T) {
	t.Parallel()
	passSilently(t, harness.Compile(t, "testdata/starting_threads.c", "-ldl"), 2, nil, "fork_during_creation")
}

func TestPythonParentForksItsWorkers(t *testing.T) {
	t.Parallel()
	parent := func(arguments ...string) harness.Command {
		start := []string{harness.Need(t, "python3", "python3"), "testdata/workers.py", harness.Built(t, "lib/libshmem.so")}
		return harness.Command{Args: append(start, arguments...), Env: []string{"SHMEM_UID_SOCK_IFNAME=lo"}}
	}
	require.Empty(t, requirePass(t, parent("3"), 3))

	result := parent("1", "aclshmemx_get_uniqueid").Run(t)
	require.Equal(t, 1, result.Status)
	require.Regexp(t, `^shmemx_get_uniqueid: .*fork.*parent had called aclshmemx_get_uniqueid\. Fork first.*\n$`, result.Stderr)
}
