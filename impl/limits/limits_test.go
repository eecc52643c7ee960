package limits

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The test runs itself again, as a process whose runtime wants threads after the limit has been reached.
func TestThreadsRunOutLater(t *testing.T) {
	const child = "LIMITS_TEST_CHILD"
	if os.Getenv(child) == "" {
		command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), child+"=1")
		output, _ := command.CombinedOutput()
		require.Regexp(t, `^limits.test: cannot start a thread: the limit of 1 [^\n]*pids.max[^\n]*ulimit -u.\n$`, string(output))
		require.Equal(t, 1, command.ProcessState.ExitCode())
		return
	}
	if os.Geteuid() == 0 {
		require.NoError(t, syscall.Setuid(65534)) // the limit spares root
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: 1, Max: 1}))
	var locked sync.WaitGroup
	for range 1000 {
		locked.Add(1)
		go func() {
			runtime.LockOSThread()
			locked.Done()
			<-t.Context().Done()
		}()
	}
	locked.Wait()
}
