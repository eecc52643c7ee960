// Package harness lets Go tests build C programs against the library and run them as jobs.
package harness

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Root is the top of the source tree.
var Root = sync.OnceValue(func() string {
	folder, _ := os.Getwd()
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
	}
	return folder
})

// UnmappedNPUs matches all that a job prints on stderr when it starts CANN's interface on PEs that do not map each other.
const UnmappedNPUs = `^(aclshmem: PE 0: warning: kernels on .* cannot reach every PE.*\n)+$`

// Built returns the path of something that make wrote, such as "bin/shmemrun".
func Built(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "build", name)
	_, err := os.Stat(path)
	require.NoError(t, err, "run make first")
	return path
}

// Parallel runs a subtest beside its siblings.
func Parallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// Read returns the text of the file whose path has these parts.
func Read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

// Exports returns the symbols that a shared library offers to programs.
func Exports(t testing.TB, path string) (names []string) {
	t.Helper()
	library, err := elf.Open(path)
	require.NoError(t, err)
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			names = append(names, symbol.Name)
		}
	}
	return names
}

// PublicExports leaves out the symbols that only libnvshmem_host calls, which comes from the same build.
func PublicExports(t testing.TB, path string) []string {
	t.Helper()
	return slices.DeleteFunc(Exports(t, path), func(name string) bool { return strings.HasPrefix(name, "goshmem_gpu_") })
}

// Compile builds a C or C++ source with the wrapper, with warnings as errors, and returns the program's path.
// The program lasts as long as the test and its subtests.
func Compile(t testing.TB, source string, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)))
	arguments := slices.Concat(compileCommand(t, source), []string{"-Wall", "-Wextra", "-Werror", "-pthread", "-o", program}, flags)
	Command{Args: arguments, Deadline: 5 * time.Minute}.Run(t).RequireSuccess(t)
	return runnable(t, program)
}

// Command is a process to run to its end.
type Command struct {
	Args     []string
	Env      []string // added to an environment that has none of the library's settings
	Dir      string
	Stdin    string
	Deadline time.Duration // two minutes if zero; passing it fails the test
}

// Job is the command that runs arguments, which may begin with flags of shmemrun, on some PEs.
func Job(t testing.TB, pes int, env []string, arguments ...string) Command {
	t.Helper()
	return Command{Args: append([]string{Built(t, "bin/shmemrun"), "-np", strconv.Itoa(pes)}, arguments...), Env: env}
}

// Result is what a command left.
type Result struct {
	Stdout, Stderr string
	Status         int // 128 plus the signal if one ended it
}

// Environment is this process's, without the library's settings, with UCX held to loopback, and with extra added.
func Environment(extra ...string) []string {
	// Inside a batch job, shmemrun would spread the tests' jobs over its hosts.
	dropped := []string{
		"SHMEM", "SMA_", "ASCEND_", "ACLEMU_", "NVSHMEM_", "GPUEMU_", "CUDA_VISIBLE_DEVICES=",
		"SLURM_JOB_NODELIST=", "SLURM_NODELIST=", "PBS_NODEFILE=", "LSB_", "PE_HOSTFILE=",
	}
	var env []string
	for _, entry := range os.Environ() {
		if !slices.ContainsFunc(dropped, func(prefix string) bool { return strings.HasPrefix(entry, prefix) }) {
			env = append(env, entry)
		}
	}
	if release, set := os.LookupEnv("ACLEMU_RELEASE"); set { // so that a run of the tests can choose one
		env = append(env, "ACLEMU_RELEASE="+release)
	}
	return append(append(env, "UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo"), extra...)
}

// Run runs the command, and fails the test if it cannot start, outlasts its deadline or prints a Go traceback.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	if c.Deadline == 0 {
		c.Deadline = 2 * time.Minute
	}
	ctx, cancel := context.WithTimeout(t.Context(), c.Deadline)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = Environment(c.Env...), c.Dir, 5*time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String()}
	require.NoError(t, ctx.Err(), "%q did not end\n%s", c.Args, result)
	result.Status, err = Status(err)
	require.NoError(t, err, "%q", c.Args)
	require.NotRegexp(t, Traceback, result.Stderr)
	return result
}

// Traceback matches what Go's runtime prints on a crash.
const Traceback = `(?m)^(goroutine \d+|panic:|fatal error:)`

// Status turns the outcome of a process into the status of a Result. Any other error comes back.
func Status(outcome error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](outcome)
	if !ok {
		return 0, outcome
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

// RequireSuccess fails the test unless the status is 0, and returns the result.
func (r Result) RequireSuccess(t testing.TB) Result {
	t.Helper()
	require.Zero(t, r.Status, "%s", r)
	return r
}

// RequireFailureAtInit checks that a job printed one message, from shmem_init, which matches a pattern.
func (r Result) RequireFailureAtInit(t testing.TB, message string) {
	t.Helper()
	require.NotZero(t, r.Status)
	require.Regexp(t, "shmem_init: .*"+message, r.Stderr)
	require.Equal(t, 1, strings.Count(r.Stderr, "shmem_init"), r.Stderr)
	require.Empty(t, r.Stdout, "UCX logs there")
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout:\n%s\nstderr:\n%s", r.Status, r.Stdout, r.Stderr)
}
