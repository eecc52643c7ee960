// Package lifecycle tests the start and end of PEs that outlive each other.
package lifecycle

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
	"goshmem/tests/harness/netns"
)

var (
	mapped = []string{"HOST=localhost"}
	tcp    = []string{"SHMEM_TRANSPORT=tcp", "SHMEM_UID_SOCK_IFNAME=lo"}
)

func TestLifecycle(t *testing.T) {
	program := harness.Compile(t, "testdata/cases.c")
	run := func(t *testing.T, arguments string, env []string) harness.Result {
		return harness.Command{Args: append([]string{program}, strings.Fields(arguments)...), Env: env}.Run(t).RequireSuccess(t)
	}
	emulatedGPU := []string{"HOST=localhost", "LD_LIBRARY_PATH=" + harness.Built(t, "lib/goshmem/gpu-emulator/lib")}
	// The cases mostly sleep, so more run at once than t.Parallel would allow.
	var running sync.WaitGroup
	defer running.Wait()
	start := func(name string, test func(*testing.T)) { running.Go(func() { t.Run(name, test) }) }

	for _, c := range []struct {
		arguments string
		env       []string
		statuses  string
	}{
		{"death 2 kill", mapped, "0 0 137 0"},
		{"death 0 crash", mapped, "139 0 0 0"},
		{"death 3 status", tcp, "0 0 0 1"},
		{"death 0 kill", tcp, "137 0 0 0"},
		{"early_exit 0 alone", mapped, "0 0 0 0"},
		{"early_exit 3 alone", mapped, "0 0 0 0"},
		{"early_exit 0", tcp, "0 0 0 0"},
		{"early_exit 3", tcp, "0 0 0 0"},
		{"death_after_first_exit 0 kill", mapped, "0 0 137 0"},
		{"only_tests 0 kill", mapped, "0 0 137 0"},
		{"pending_destroys 3", mapped, "0 0 0 0"},
		{"all_wait_for_exited 3", mapped, "0 0 0 0"},
		{"exit_at_once 0", mapped, "0 0 0 0"},
		{"exit_at_once 2", tcp, "0 0 0 0"},
		{"exit_with_device_heap 1", emulatedGPU, "0 0 0 0"},
		{"messages 0", mapped, "0 0 0 0"},
		{"messages 0", tcp, "0 0 0 0"},
		{"cycles", mapped, "0 0 0 0"},
		{"cycles", tcp, "0 0 0 0"},
		{"mistakes", mapped, "0 0 0 0"},
		{"signals", mapped, "0 0 0 0"},
	} {
		start(c.arguments+" "+c.env[0], func(t *testing.T) {
			result := run(t, c.arguments, c.env)
			assert.Empty(t, result.Stderr)
			assert.Equal(t, c.statuses+"\n", result.Stdout)
		})
	}

	start("two hosts", func(t *testing.T) {
		hosts := netns.New(t, 2)
		env := []string{"HOST=" + hosts[0].Addresses[0], "SECOND_HOST=" + hosts[1].NetworkNamespace()}
		for arguments, statuses := range map[string]string{"death 0 kill": "137 0 0 0", "death 3 kill": "0 0 0 137", "early_exit 0": "0 0 0 0"} {
			words := hosts[0].Command(append([]string{program}, strings.Fields(arguments)...)...)
			result := harness.Command{Args: words, Env: env}.Run(t)
			assert.Equal(t, harness.Result{Stdout: statuses + "\n"}, result, arguments)
		}
	})

	start("a death ends a job without the flag", func(t *testing.T) {
		result := run(t, "without_the_flag 2 kill", mapped)
		assert.Equal(t, "1 1 137 1\n", result.Stdout)
		assert.Equal(t, "shmem: PE 2 has died or cannot be reached, so the job ends.\n", result.Stderr)
	})

	start("the profile is written after an early exit", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "profile")
		result := run(t, "early_exit 0", append([]string{"SHMEM_PROFILE=" + folder}, mapped...))
		assert.Equal(t, "0 0 0 0\n", result.Stdout, result)
		assert.Contains(t, result.Stderr, "profile of a job of 4")
		files, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.NotEmpty(t, files)
	})
}
