package bootstrap

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/pmi"
	"goshmem/impl/config"
)

// slurm serves one process until it finalises or aborts, and then lists its requests.
func slurm(t *testing.T, size string) (config.Environment, socket, chan []string) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(ends[1]) })
	requests := make(chan []string, 1)
	go func() {
		defer unix.Close(ends[0])
		var seen []string
		aborted := false
		server := pmi.NewServer("job", []int{0}, []int{0})
		server.Reply = func(_ int, line string) { _, _ = io.WriteString(socket(ends[0]), line) }
		server.Abort = func(int, int) { aborted = true }
		for lines := pmi.Lines(socket(ends[0])); !aborted && lines.Text() != "cmd=finalize" && lines.Scan(); {
			seen = append(seen, strings.Fields(lines.Text())[0])
			assert.NoError(t, server.Handle(0, lines.Text()))
		}
		requests <- seen
	}()
	return config.Environment{
		"PMI_FD": fmt.Sprint(ends[1]), "PMI_RANK": "0", "PMI_SIZE": size, "PMI_JOBID": "1.0", "SLURM_STEP_ID": "0",
	}, socket(ends[1]), requests
}

func TestSlurmIsGreetedBeforeAnAbort(t *testing.T) {
	env, _, requests := slurm(t, "2")
	Complain(env, 1, "")
	assert.Equal(t, []string{"cmd=init", "cmd=get_my_kvsname", "cmd=abort"}, receive(t, requests))
}

func TestSlurmIsGreetedOnceWhenMPIComesSecond(t *testing.T) {
	env, wire, requests := slurm(t, "1")
	_, err := Join(env, config.Launch{})
	require.NoError(t, err)
	second, err := pmi.Connect(wire, 0, 1)
	require.NoError(t, err)
	second.Finalize()
	assert.Equal(t, []string{"cmd=init", "cmd=get_my_kvsname", "cmd=get_my_kvsname", "cmd=finalize"}, receive(t, requests))
}
