package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/tests/harness"
	"goshmem/tests/harness/netns"
)

// processesNamed returns the ids of a host's processes that have a name.
func processesNamed(h *netns.Host, name string) (pids []int) {
	for pid, found := range h.Processes() {
		if found == name {
			pids = append(pids, pid)
		}
	}
	return pids
}

// resetLogin resets a host's connections, and waits until a new relay runs beside its agent.
func resetLogin(t *testing.T, h *netns.Host) {
	t.Helper()
	before := h.Processes()
	h.ResetConnections(t)
	eventually(t, func() bool {
		pids := processesNamed(h, "shmemrun")
		return len(pids) == 2 && (before[pids[0]] == "" || before[pids[1]] == "")
	}, "a new login to %s", h.Name)
}

// With this limit, a case that waited for it would fail.
const patient = "SHMEM_PEER_TIMEOUT=3600"

// counting is a script that prints numbers until the start file in $0 appears, and then how many on its standard error.
const counting = `i=0; until [ -e "$0" ]; do seq $i $((i+99)); i=$((i+100)); sleep 0.01; done; echo $i >&2`

// requireCount ends a job that is counting, and checks that each number has arrived once.
func requireCount(t *testing.T, r *running, g startFile) {
	t.Helper()
	g.open(t)
	result := r.result(t).RequireSuccess(t)
	numbers := lines(result.Stdout)
	assert.Equal(t, fmt.Sprintln(len(numbers)), result.Stderr)
	for i, number := range numbers {
		require.Equal(t, fmt.Sprint(i), number)
	}
}

// TestLoggingInAgain runs its cases side by side, since they mostly wait. The launcher's host has no PE, so no case
// depends on the transport's own rerouting.
func TestLoggingInAgain(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	var cases sync.WaitGroup
	defer cases.Wait()
	run := func(name string, test func(*testing.T, cluster, startFile)) {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := newCluster(t, 3)
				test(t, c, newStartFile(t))
				awaitEmpty(t, c.hosts)
			})
		})
	}
	hold := func(t *testing.T, c cluster, g startFile, env ...string) *running {
		job := c.shmemrun(t, "-H", "node1,node2", program, "hold", string(g))
		job.Env = append(job.Env, env...)
		r := start(t, job)
		r.holding(t, 2)
		return r
	}
	finish := func(t *testing.T, r *running, g startFile) {
		g.open(t)
		result := r.result(t)
		requireJob(t, 2, result)
		assert.Empty(t, result.Stderr)
	}
	run("resets", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, "SHMEM_PEER_TIMEOUT=0")
		for range 3 {
			resetLogin(t, c.hosts[1])
		}
		c.hosts[0].ResetConnections(t)
		finish(t, r, g)
	})
	run("output arrives once across resets", func(t *testing.T, c cluster, g startFile) {
		r := start(t, c.shmemrun(t, "-H", "node1", "sh", "-c", counting, string(g)))
		r.stdout.await(t, "^0\n", 1)
		for range 3 {
			resetLogin(t, c.hosts[1])
		}
		requireCount(t, r, g)
	})
	run("a cut between the launcher and a host", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, limitSetting)
		c.hosts[0].Cut(t, c.hosts[2])
		time.Sleep(peerLimit + time.Second)
		finish(t, r, g)
	})
	run("no route from the start", func(t *testing.T, c cluster, g startFile) {
		c.hosts[0].RemoveRoutes(t, c.hosts[1])
		finish(t, hold(t, c, g), g)
	})
	run("a killed launcher dismisses its agents", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, patient)
		resetLogin(t, c.hosts[1])
		r.signal(t, unix.SIGUSR1) // the report shows that the new login carries the stream
		r.stderr.await(t, "PE 0: in shmem_barrier_all", 1)
		r.signal(t, unix.SIGKILL)
	})
	run("a stopped launcher that loses its login", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, limitSetting)
		r.signal(t, unix.SIGTSTP)
		eventually(t, func() bool {
			return strings.Contains(harness.Read(t, fmt.Sprintf("/proc/%d/status", r.Process.Pid)), "stopped")
		}, "shmemrun to stop")
		c.hosts[0].ResetConnections(t)
		awaitEmpty(t, c.hosts[1:])
		r.signal(t, unix.SIGKILL)
	})
	run("a remote shell that is not ssh fails", func(t *testing.T, c cluster, g startFile) {
		shell := filepath.Join(t.TempDir(), "shell")
		script := fmt.Sprintf("#!/bin/sh\n[ ! -e $0.gone ] || { echo no such container >&2; exit 1; }\nexec %s \"$@\"\n", c.ssh.Command)
		require.NoError(t, os.WriteFile(shell, []byte(script), 0o700))
		r := hold(t, c, g, "SHMEM_PEER_TIMEOUT=10", "SHMEM_SSH="+shell)
		writeFile(t, shell+".gone", "")
		c.hosts[2].ResetConnections(t)
		requireOneLine(t, r.result(t), 1, "refuses a new one: no such container")
	})
	run("a dead agent", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, patient)
		require.NoError(t, unix.Kill(processesNamed(c.hosts[2], "shmemrun")[0], unix.SIGKILL))
		requireOneLine(t, r.result(t), 1, "PE 1")
	})
	run("a host that refuses", func(t *testing.T, c cluster, g startFile) {
		r := hold(t, c, g, "SHMEM_PEER_TIMEOUT=10")
		writeFile(t, c.ssh.Home+"/user.pub", "")
		c.hosts[2].ResetConnections(t)
		requireOneLine(t, r.result(t), 1, "refuses a new one")
	})
}
