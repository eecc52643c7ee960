// Package launch tests the commands as users run them, and jobs under other launchers.
package launch

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// patience is far more than anything needs, since the machine may be loaded.
const patience = 45 * time.Second

// patienceOf allows for a benchmark's thousand PEs on a few cores.
func patienceOf(t testing.TB) time.Duration {
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		return 4 * patience
	}
	return patience
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// each fills in {pe} and {n} for each PE.
func each(pes int, format string) (all []string) {
	for pe := range pes {
		all = append(all, strings.NewReplacer("{pe}", strconv.Itoa(pe), "{n}", strconv.Itoa(pes)).Replace(format))
	}
	return all
}

func requireJob(t testing.TB, pes int, r harness.Result) {
	t.Helper()
	r.RequireSuccess(t)
	require.ElementsMatch(t, each(pes, "PE {pe} of {n}"), regexp.MustCompile(`(?m)^PE .*`).FindAllString(r.Stdout, -1), "%s", r)
}

func requireOneLine(t *testing.T, r harness.Result, status int, message string) {
	t.Helper()
	require.Equal(t, status, r.Status, "%s", r)
	require.Len(t, lines(r.Stderr), 1, "%s", r)
	require.Contains(t, r.Stderr, message)
}

func compileJob(t testing.TB) string { return harness.Compile(t, "testdata/job.c") }

// script is a job whose PEs run shell code, with their number in $PE.
func script(t *testing.T, pes int, code string, flags ...string) harness.Command {
	return harness.Job(t, pes, nil, append(flags, "sh", "-c", "PE=$SHMEMRUN_RANK; "+code)...)
}

func writeFile(t testing.TB, path, content string) string {
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

type transcript struct{ harness.Transcript }

// await returns the matches of a pattern once there are enough.
func (tr *transcript) await(t testing.TB, pattern string, count int) (matches [][]string) {
	t.Helper()
	eventually(t, func() bool {
		matches = regexp.MustCompile(pattern).FindAllStringSubmatch(tr.String(), -1)
		return len(matches) >= count
	}, "%d times %q in %s", count, pattern, tr)
	return matches
}

func eventually(t testing.TB, condition func() bool, awaited ...any) {
	t.Helper()
	for deadline := time.Now().Add(patienceOf(t)); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.Fail(t, "waited in vain", awaited...)
		}
	}
}

// running is a command in the background.
type running struct {
	*exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

func start(t testing.TB, c harness.Command, adjust ...func(*exec.Cmd)) *running {
	r := &running{Cmd: exec.CommandContext(t.Context(), c.Args[0], c.Args[1:]...), done: make(chan struct{})}
	r.Env, r.Dir, r.Stdout, r.Stderr, r.WaitDelay = harness.Environment(c.Env...), c.Dir, &r.stdout, &r.stderr, time.Second
	for _, change := range adjust {
		change(r.Cmd)
	}
	require.NoError(t, r.Start())
	go func() {
		defer close(r.done)
		_ = r.Wait() // result has the status
	}()
	return r
}

func (r *running) signal(t *testing.T, s syscall.Signal) { require.NoError(t, r.Process.Signal(s)) }

func (r *running) result(t testing.TB) harness.Result {
	t.Helper()
	select {
	case <-r.done:
	case <-time.After(patienceOf(t)):
		require.Fail(t, "it did not end", "%q\n%s\n%s", r.Args, &r.stdout, &r.stderr)
	}
	return harness.Result{Stdout: r.stdout.String(), Stderr: r.stderr.String(), Status: r.ProcessState.ExitCode()}
}

// holding returns the process ids by PE, once count have printed "holding PE PID".
func (r *running) holding(t testing.TB, count int) map[int]int {
	t.Helper()
	return r.stdout.pids(t, count)
}

func (tr *transcript) pids(t testing.TB, count int) map[int]int {
	t.Helper()
	pids := map[int]int{}
	for _, match := range tr.await(t, `holding (\d+) (\d+)\r?\n`, count) {
		pe, _ := strconv.Atoi(match[1])
		pids[pe], _ = strconv.Atoi(match[2])
	}
	return pids
}

// startFile is the file that a job in its hold mode waits for.
type startFile string

func newStartFile(t testing.TB) startFile { return startFile(filepath.Join(t.TempDir(), "startFile")) }
func (g startFile) open(t testing.TB)     { writeFile(t, string(g), "") }

// state is the kernel's letter for a process. One that is gone counts as a zombie.
func state(pid int) byte {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 'Z'
	}
	return stat[bytes.LastIndexByte(stat, ')')+2]
}

func hasLiveChild(parent int) bool {
	liveChild := regexp.MustCompile(fmt.Sprintf(`\) [^Z] %d `, parent))
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	return slices.ContainsFunc(paths, func(path string) bool {
		stat, _ := os.ReadFile(path) // the process may have gone
		return liveChild.Match(stat)
	})
}

func awaitState(t *testing.T, pids map[int]int, letter byte) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, func() bool { return state(pid) == letter }, "process %d to be in state %c", pid, letter)
	}
}

// ports returns the addresses of a process's TCP sockets that listen.
func ports(t *testing.T, pid int) (addresses []string) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NotEmpty(t, descriptors)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		open[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for _, line := range lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > 9 && fields[3] == "0A" && open["socket:["+fields[9]+"]"] {
				addresses = append(addresses, fields[1])
			}
		}
	}
	return addresses
}
