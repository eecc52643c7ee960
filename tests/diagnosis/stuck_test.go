package diagnosis

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const (
	heading   = "shmemrun: the state of the job:\n"
	inBarrier = "  PE 3: in shmem_barrier_all (cases.h:*): on SHMEM_TEAM_WORLD, where PEs 0-2 have not arrived"
)

var reports = map[string]string{
	"everywhere": "  PE 0: in application code\n" +
		"  PE 1: in shmem_set_lock (stuck.c:*): waiting for the lock at &lock, which PE 0 holds\n" +
		"  PE 2: in shmem_long_wait_until (stuck.c:*): waiting for the value at byte 8 of flags to be >= 9; it is 5\n" + inBarrier,
	"in_line": "  PE 0: in application code\n" +
		"  PEs 1-3: in shmem_set_lock (stuck.c:*): waiting for the lock at &lock, which PE 0 holds",
	"in_a_team": "  PE 0: in application code\n" +
		"  PE 3: in shmem_long_wait_until_any (stuck.c:*): waiting for any of 3 elements at offset * of the heap; element 0 is to be != 0; it is 0\n" +
		"  PEs 1-2: in shmem_long_sum_reduce (stuck.c:*): on the team of PEs 0-2, where PE 0 has not arrived",
	"testing": "  PE 0: polling with shmem_long_test (stuck.c:*): waiting for the value at byte 8 of flags to be >= 9; it is 0\n" +
		"  PE 1: polling with shmem_test_lock (stuck.c:*): waiting for the lock at &lock\n" +
		"  PE 2: polling with shmem_long_test_any (stuck.c:*): waiting for any of 4 elements at &flags*\n" + inBarrier,
	"fetching": "  PE 0: polling with shmem_long_atomic_fetch (stuck.c:*): the value at byte 8 of flags on PE 1 does not change\n" +
		"  PE 1: polling with shmem_long_g (stuck.c:*): the value at byte 16 of flags on PE 2 does not change\n" +
		"  PE 2: polling with shmem_signal_fetch (stuck.c:*): the value at &signal_word on PE 2 does not change\n" + inBarrier,
	"fetching_otherwise": "  PE 0: polling with shmem_long_atomic_fetch_nbi (stuck.c:*): the value at byte 8 of flags on PE 1 does not change\n" +
		"  PE 1: polling with shmem_long_get_nbi (stuck.c:*): the value at byte 16 of flags on PE 2 does not change\n" +
		"  PE 2: polling with shmem_long_get (stuck.c:*): the value at &flags on PE 0 does not change\n" + inBarrier,
	"working": "  PE 1: polling with shmem_long_atomic_compare_swap (stuck.c:*): the value at byte 8 of flags on PE 2 does not change\n" +
		inBarrier + "\n  PEs 0,2: in application code",
}

// stoppedPeer holds how PE 1 waits for a PE that is stopped.
var stoppedPeer = map[string]struct{ routine, wait string }{
	"stopped":    {"shmem_long_g", "an answer from PE 3 over the network"},
	"full_queue": {"shmem_putmem", "PE 3 to make room in its queue on the network"},
	"large_put":  {"shmem_putmem", "PE 3 to take a put from the network"},
}

func TestStuckJobs(t *testing.T) {
	t.Parallel()
	program := compile(t, "stuck.c")
	for name, report := range reports {
		onEachRoute(t, "SHMEM_TIMEOUT/"+name, func(t *testing.T, r route) {
			requireMessage(t, r.with("SHMEM_TIMEOUT=1.5").run(t, program, name), "shmem_*: PE * has waited longer than SHMEM_TIMEOUT=1.5 seconds.\n"+report)
		})
	}
	t.Run("SHMEM_TIMEOUT/legal_many_waits", func(t *testing.T) {
		t.Parallel()
		requireSilentSuccess(t, mapped.with("SHMEM_TIMEOUT=2").run(t, program, "legal_many_waits"))
	})
	for name, c := range stoppedPeer {
		harness.Parallel(t, "SHMEM_TIMEOUT/"+name, func(t *testing.T) {
			requireMessage(t, tcp.with("SHMEM_TIMEOUT=1.5").run(t, program, name), c.routine+": PE 1 has waited longer than SHMEM_TIMEOUT=1.5 seconds.\n"+
				"  PE 1: in "+c.routine+" (stuck.c:*): waiting for "+c.wait+"\n  PE 3: no answer\n  PEs 0,2: in application code")
		})
	}
	t.Run("--timeout", func(t *testing.T) {
		t.Parallel()
		requireMessage(t, mapped.run(t, "--timeout", "4", program, "everywhere"), heading+reports["everywhere"]+"\nshmemrun: *--timeout*")
	})
	onEachRoute(t, "SIGUSR1", func(t *testing.T, r route) { askAndRelease(t, harness.Job(t, pes, r.env, program, "everywhere")) })
}

// askAndRelease asks for reports until all PEs have settled, and then lets the job end.
func askAndRelease(t *testing.T, job harness.Command) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, job.Args[0], job.Args[1:]...)
	cmd.Env = harness.Environment(job.Env...)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	require.Equal(t, "stuck", lines.Text())
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	go func() {
		for asking.Err() == nil && cmd.Process.Signal(syscall.SIGUSR1) == nil {
			time.Sleep(200 * time.Millisecond)
		}
	}()
	settled, report := regexp.MustCompile(pattern(heading+reports["everywhere"])), ""
	for !settled.MatchString(report) {
		require.True(t, lines.Scan(), "the last report was\n%s", report)
		if report += lines.Text() + "\n"; lines.Text()+"\n" == heading {
			report = heading
		}
	}
	stopAsking()
	_, err = fmt.Fprintln(stdin, "go on")
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
}
