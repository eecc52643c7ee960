package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
	"goshmem/tests/harness/netns"
)

// cue returns a shell command that has the test perform an action, and waits until it has.
func cue(t *testing.T, action func()) string {
	path := filepath.Join(t.TempDir(), "cue")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	go func() {
		if pipe, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			defer pipe.Close()
			action()
		}
	}()
	return "cat " + path
}

// across puts a PE on each of two hosts. The launcher reaches them without a network, so only a transport can
// notice a fault.
func across(t *testing.T, hosts []*netns.Host, env []string, arguments ...string) harness.Command {
	enter := fmt.Sprintf(`[ $PMI_RANK = 0 ] && exec %s "$@"; exec %s "$@"`,
		strings.Join(hosts[0].Command(), " "), strings.Join(hosts[1].Command(), " "))
	env = append(env, "UCX_NET_DEVICES=eth0")
	return harness.Job(t, 2, env, append([]string{"--simulate-hosts", "2", "sh", "-c", enter, "sh"}, arguments...)...)
}

// overSSH does the same as a user would, from the first host.
func overSSH(t *testing.T, hosts []*netns.Host, env []string, arguments ...string) harness.Command {
	env = append(env, "SHMEM_SSH="+netns.ServeSSH(t, hosts).Command)
	job := harness.Job(t, 2, env, append([]string{"--host", "node0:1,node1:1"}, arguments...)...)
	job.Args = hosts[0].Command(job.Args...)
	return job
}

func requireNothingLeft(t *testing.T, hosts []*netns.Host) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, host := range hosts {
			assert.Empty(t, host.Processes(), host.Name)
		}
	}, time.Minute, 20*time.Millisecond)
}

func TestAMillionOperationsSurviveResetsAndALinkFailure(t *testing.T) {
	program := compile(t, "survive")
	check := func(t *testing.T, job harness.Command) {
		lines := strings.Split(strings.TrimSpace(job.Run(t).RequireSuccess(t).Stdout), "\n")
		assert.ElementsMatch(t, []string{"PE 0: 1000200 operations, 50 resets", "PE 1: 1000200 operations, 50 resets"}, lines)
	}
	t.Run("resets on loopback", func(t *testing.T) { check(t, harness.Job(t, 2, []string{"SHMEM_TRANSPORT=tcp"}, program)) })
	t.Run("both between hosts", func(t *testing.T) {
		hosts := netns.New(t, 2)
		check(t, overSSH(t, hosts, []string{"SHMEM_PEER_TIMEOUT=9"}, program, cue(t, func() { hosts[1].Unplug(t, 0) })))
	})
}

func TestADeadPEEndsTheJob(t *testing.T) {
	program := compile(t, "vanish")
	overEach(t, func(t *testing.T, transport string) {
		result := harness.Job(t, 2, []string{transport}, program, "kill -KILL $PPID").Run(t)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, "PE 1")
		for pid := range strings.FieldsSeq(result.Stdout) {
			assert.NoDirExists(t, "/proc/"+pid)
		}
	})
}

func TestAPartitionEndsTheJob(t *testing.T) {
	program := compile(t, "vanish")
	overEach(t, func(t *testing.T, transport string) {
		t.Parallel()
		hosts := netns.New(t, 2)
		result := across(t, hosts, []string{transport, "SHMEM_PEER_TIMEOUT=3"}, program, cue(t, func() { hosts[1].Unplug(t, 0, 1) })).Run(t)
		assert.NotZero(t, result.Status)
		assert.Regexp(t, `PE [01] has been unreachable for 3s`, result.Stderr)
		requireNothingLeft(t, hosts)
	})
}

func TestADeadHostEndsTheJob(t *testing.T) {
	program, hosts := compile(t, "vanish"), netns.New(t, 2)
	powerOff := cue(t, func() {
		hosts[1].Unplug(t, 0, 1)
		for pid := range hosts[1].Processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone with its parent
		}
	})
	result := overSSH(t, hosts, []string{"SHMEM_PEER_TIMEOUT=3"}, program, powerOff).Run(t)
	assert.NotZero(t, result.Status)
	assert.Regexp(t, `PE 1\b|node1`, result.Stderr)
	requireNothingLeft(t, hosts)
}
