// Package guest tests that the library, and the Go runtime inside it, leave the program around them unharmed.
package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var overTCP = []string{"SHMEM_TRANSPORT=tcp"}

// job runs one case of a program: its name, then a variant if it has any.
func job(t *testing.T, program string, pes int, env []string, name string) harness.Command {
	t.Helper()
	return harness.Job(t, pes, env, append([]string{program, strconv.Itoa(pes)}, strings.Fields(name)...)...)
}

func requireLines(t *testing.T, result harness.Result, pes int, verb string, others ...string) {
	t.Helper()
	for pe := range pes {
		others = append(others, fmt.Sprintf("PE %d of %d %s\n", pe, pes, verb))
	}
	require.ElementsMatch(t, others, slices.Collect(strings.Lines(result.Stdout)), "%s", result)
}

func requirePass(t *testing.T, command harness.Command, pes int) (stderr string) {
	t.Helper()
	result := command.Run(t).RequireSuccess(t)
	requireLines(t, result, pes, "passed")
	return result.Stderr
}

func passSilently(t *testing.T, program string, pes int, env []string, names ...string) {
	for _, name := range names {
		harness.Parallel(t, strings.Join(append([]string{name}, env...), " "), func(t *testing.T) {
			require.Empty(t, requirePass(t, job(t, program, pes, env, name), pes))
		})
	}
}

// inShell runs a command after a line of shell that changes what it inherits.
func inShell(line string, command ...string) harness.Command {
	return harness.Command{Args: append([]string{"sh", "-c", line + `; exec "$@"`, "sh"}, command...)}
}

func TestMemory(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/memory.c", "-fPIE", "-pie")
	passSilently(t, program, 8, nil, "mapped", "gigabyte", "idle")
	passSilently(t, program, 1, nil, "million_blocks")
	passSilently(t, program, 2, []string{"SHMEM_SYMMETRIC_SIZE=1m"}, "setting_made_before_init")
	for _, env := range [][]string{nil, overTCP} {
		passSilently(t, program, 2, env, "writes_during_init", "writes_during_init before_load", "cycles")
		passSilently(t, program, 4, env, "long_wait")
	}
	harness.Parallel(t, "too_much", func(t *testing.T) {
		require.Regexp(t, `^shmem_malloc: [^\n]+\n$`, requirePass(t, job(t, program, 4, nil, "too_much"), 4))
	})
}

func TestWaysToLink(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"-fno-PIE -no-pie", "-O2 -Wl,-z,relro,-z,now", "-fsanitize=address"} {
		harness.Parallel(t, flags, func(t *testing.T) {
			if flags == "-fsanitize=address" {
				harness.NeedPackage(t, "libasan")
			}
			passSilently(t, harness.Compile(t, "testdata/memory.c", strings.Fields(flags)...), 3, nil, "mapped", "writes_during_init")
			// The sanitizer remarks on every child of a threaded process, so only the verdict counts here.
			requirePass(t, job(t, harness.Compile(t, "testdata/process.c", strings.Fields(flags)...), 2, nil, "forks"), 2)
		})
	}
}

func TestSignals(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/signals.c")
	for _, env := range [][]string{nil, overTCP} {
		passSilently(t, program, 2, env, "timers before", "timers after", "handlers before", "handlers after",
			"own_fault_handler before", "own_fault_handler after", "blocked", "ignored_pipe")
	}
	harness.Parallel(t, "ignored_pipe inherited", func(t *testing.T) {
		require.Empty(t, requirePass(t, inShell(`trap "" PIPE`, program, "1", "ignored_pipe", "inherited"), 1))
	})
	for _, name := range []string{"exit_from_handler", "exit_from_handler busy"} {
		harness.Parallel(t, name, func(t *testing.T) {
			require.Equal(t, harness.Result{Stdout: "PE 2 of 3 gives up\n", Status: int(syscall.SIGALRM)}, job(t, program, 3, nil, name).Run(t))
		})
	}
	for cause, signal := range map[string]syscall.Signal{
		"null": syscall.SIGSEGV, "overflow": syscall.SIGSEGV, "bus": syscall.SIGBUS, "abort": syscall.SIGABRT,
		"arithmetic": syscall.SIGFPE, "pipe": syscall.SIGPIPE, "quit": syscall.SIGQUIT, "terminate": syscall.SIGTERM,
	} {
		harness.Parallel(t, "crash "+cause, func(t *testing.T) {
			for _, name := range []string{"crash_before_init", "crash", "crash_in_thread"} {
				require.Equal(t, harness.Result{Status: 128 + int(signal)}, harness.Command{Args: []string{program, "1", name, cause}}.Run(t), name)
			}
			result := job(t, program, 3, nil, "crash "+cause).Run(t)
			require.Equal(t, 128+int(signal), result.Status, "%s", result)
			require.Contains(t, result.Stderr, "PE 2")
		})
	}
}

func TestGlobalExitNeedsNoGoroutine(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/stuck.c")
	for name, status := range map[string]int{"global_exit success": 0, "global_exit failure": 5} {
		harness.Parallel(t, name, func(t *testing.T) {
			require.Equal(t, harness.Result{Stdout: "PE 2 of 3 gives up\n", Status: status}, job(t, program, 3, nil, name).Run(t))
		})
	}
}

func TestProcess(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/process.c")
	for _, env := range [][]string{nil, overTCP} {
		passSilently(t, program, 3, env, "forks", "forks start_pes", "commands", "in_fibres", "in_small_threads",
			"main_thread_leaves", "main_thread_leaves start_pes", "main_thread_leaves before_init")
	}
	harness.Parallel(t, "closed_streams", func(t *testing.T) {
		require.Equal(t, harness.Result{}, inShell("exec <&- >&-", program, "1", "closed_streams").Run(t))
	})
	harness.Parallel(t, "call_in_child", func(t *testing.T) {
		require.Regexp(t, `^shmem_malloc: [^\n]*fork[^\n]*\n$`, requirePass(t, job(t, program, 2, nil, "call_in_child"), 2))
	})
	harness.Parallel(t, "descriptor_limit", func(t *testing.T) {
		require.Empty(t, requirePass(t, inShell("ulimit -Sn 300", program, "1", "descriptor_limit", "300"), 1))
		require.Empty(t, requirePass(t, inShell("ulimit -Sn 300", job(t, program, 2, nil, "descriptor_limit 300").Args...), 2))
	})
	harness.Parallel(t, "flush_at_global_exit", func(t *testing.T) {
		command := job(t, program, 3, nil, "flush_at_global_exit")
		command.Dir = t.TempDir()
		result := command.Run(t)
		require.Equal(t, 3, result.Status, "%s", result)
		requireLines(t, result, 3, "printed", "PE 0 ran its exit handler\n")
		for pe := range 3 {
			text, err := os.ReadFile(filepath.Join(command.Dir, strconv.Itoa(pe)))
			require.NoError(t, err)
			require.Equal(t, fmt.Sprintf("written by PE %d", pe), string(text))
		}
	})
}

func TestDlopen(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "loader")
	harness.Command{Args: []string{"gcc", "-Wall", "-Wextra", "-Werror", "-I" + harness.Built(t, "include"), "testdata/loader.c", "-ldl", "-o", program}}.Run(t).RequireSuccess(t)
	require.Empty(t, requirePass(t, harness.Job(t, 3, nil, program, "3", harness.Built(t, "lib/libshmem.so")), 3))
}

func TestPython(t *testing.T) {
	t.Parallel()
	python := harness.Need(t, "python3", "python3")
	require.Empty(t, requirePass(t, harness.Job(t, 3, nil, python, "testdata/guest.py", "3", harness.Built(t, "lib/libshmem.so")), 3))
}
