package suite

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// endsWith runs the program in which one PE calls shmem_global_exit.
func (c Configuration) endsWith(t *testing.T, status int) {
	t.Helper()
	c.Env = append([]string{"EXIT_STATUS=" + strconv.Itoa(status)}, c.Env...)
	result := c.run(t, "global_exit", typed)
	require.Equal(t, status, result.Status, "%s", result)
	require.Equal(t, fmt.Sprintf("PE %d of %d ends the job", c.PEs-1, c.PEs), strings.TrimSpace(result.Stdout))
	require.Empty(t, result.Stderr)
}

func TestGlobalExit(t *testing.T) {
	for name, c := range map[string]Configuration{
		"alone":     {PEs: 1},
		"one host":  {PEs: 8},
		"start_pes": {PEs: 3, Env: []string{"USE_START_PES=1"}},
		"tcp":       {PEs: 6, Env: []string{"SHMEM_TRANSPORT=tcp"}},
		"ucx":       {PEs: 6, Env: []string{"SHMEM_TRANSPORT=ucx"}},
		"two hosts": {PEs: 6, Flags: []string{"--simulate-hosts", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "ucx" {
				harness.NeedUCX(t)
			}
			c.endsWith(t, 0)
			c.endsWith(t, 99)
		})
	}
}

func TestSymmetricSize(t *testing.T) {
	for settings, bytes := range map[string]int{
		"SHMEM_SYMMETRIC_SIZE=20971521":                    20<<20 + 1,
		"SHMEM_SYMMETRIC_SIZE=.5m":                         1 << 19,
		"SHMEM_SYMMETRIC_SIZE=3.1M":                        3250586,
		"SHMEM_SYMMETRIC_SIZE=9000kk":                      9000 << 10,
		"SHMEM_SYMMETRIC_SIZE=0.25GB":                      1 << 28,
		"SHMEM_SYMMETRIC_SIZE=0.0001t":                     109951163,
		"SMA_SYMMETRIC_SIZE=40m":                           40 << 20,
		"SMA_SYMMETRIC_SIZE=40m SHMEM_SYMMETRIC_SIZE=16m":  16 << 20,
		"SMA_SYMMETRIC_SIZE=junk SHMEM_SYMMETRIC_SIZE=16m": 16 << 20,
	} {
		t.Run(settings, func(t *testing.T) {
			Configuration{PEs: 2, Env: append(strings.Fields(settings), "WANTED_BYTES="+strconv.Itoa(bytes))}.pass(t, "heap_size", typed)
		})
	}
	for _, value := range []string{"lots", "-1m", "m"} {
		result := Configuration{PEs: 2, Env: []string{"SHMEM_SYMMETRIC_SIZE=" + value}}.run(t, "heap_size", typed)
		require.NotZero(t, result.Status, value)
		require.Contains(t, result.Stderr, "SHMEM_SYMMETRIC_SIZE")
		require.Empty(t, result.Stdout)
	}
}

func TestVariablesActWhenSetToAnything(t *testing.T) {
	for name, shown := range map[string]string{"VERSION": "goshmem", "INFO": "SHMEM_SYMMETRIC_SIZE", "DEBUG": "PE 1"} {
		for _, setting := range []string{"SHMEM_" + name + "=", "SHMEM_" + name + "=0", "SMA_" + name + "=yes"} {
			c := Configuration{PEs: 2, Env: []string{setting}}
			result := c.run(t, "contexts", typed).RequireSuccess(t)
			output := result.Stdout + result.Stderr
			for _, verdict := range c.verdicts() {
				require.Contains(t, output, verdict)
				output = strings.Replace(output, verdict, "", 1)
			}
			require.Contains(t, output, shown, setting)
		}
	}
}
