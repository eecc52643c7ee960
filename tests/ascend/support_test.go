// Package ascend tests CANN's host interface as programs use it, on emulated devices.
package ascend

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func compile(t *testing.T, name string, flags ...string) string {
	t.Helper()
	return harness.Compile(t, filepath.Join("programs", name), append(flags, "--emulate-npu", "-g")...)
}

func run(t *testing.T, pes int, env []string, arguments ...string) harness.Result {
	t.Helper()
	return harness.Job(t, pes, env, append([]string{"--emulate-npu"}, arguments...)...).Run(t)
}

// pass runs a job in which every PE must get through its checks.
func pass(t *testing.T, pes int, env []string, arguments ...string) harness.Result {
	t.Helper()
	return requirePassed(t, pes, run(t, pes, env, arguments...))
}

func requirePassed(t *testing.T, pes int, result harness.Result) harness.Result {
	t.Helper()
	result.RequireSuccess(t)
	for pe := range pes {
		require.Contains(t, result.Stdout, fmt.Sprintf("PE %d of %d passed\n", pe, pes))
	}
	return result
}

// captures returns what the pattern's first group matches, each time.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func listen(t *testing.T, port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
}

// freePorts returns the first of some adjacent free ports, below those that the system hands out.
func freePorts(t *testing.T, count int) int {
	t.Helper()
	for {
		first, free := 10000+rand.IntN(20000), 0
		for ; free < count; free++ {
			listener, err := listen(t, first+free)
			if err != nil {
				require.ErrorIs(t, err, syscall.EADDRINUSE)
				break
			}
			listener.Close()
		}
		if free == count {
			return first
		}
	}
}

func freeAddress(t *testing.T) string { return fmt.Sprint("tcp://127.0.0.1:", freePorts(t, 1)) }
