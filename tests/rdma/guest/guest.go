// Package guest runs commands in a virtual machine that has a Soft-RoCE device, where UCX takes its verbs path and
// registers memory. The machine is emulated, sees the host's files read-only, and has no network outside itself.
package guest

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var (
	enabled   = flag.Bool("rdma", false, "run the tests that need the virtual machine")
	agentPort = flag.String("rdma.agent", "", "serve the host on this port (the guest's init passes it)")
)

// environment is all that a command inherits. UCX, its own ucx_perftest too, hangs on an IPv4 GID of this device.
var environment = []string{
	"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR=/dev/shm", "HOME=/dev/shm",
	"UCX_TLS=rc_verbs,ud_verbs,self", "UCX_NET_DEVICES=rxe0:1", "UCX_IB_GID_INDEX=0",
}

// shared is the machine of all tests. They take turns, so that the device's counters describe one command.
var shared struct {
	sync.Mutex
	machine *machine
	bootErr error
}

// Main runs the tests of a package that uses the guest, and returns their status.
// In the guest, the same executable is the agent.
func Main(run func() int) int {
	flag.Parse()
	if *agentPort != "" {
		fmt.Fprintln(os.Stderr, serve(*agentPort))
		return 1
	}
	if !*enabled {
		fmt.Println("skipped: make test-rdma runs these tests")
		return 0
	}
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if library := os.Getenv("SHMEM_UCX_LIBRARY"); library != "" {
		environment = append(environment, "SHMEM_UCX_LIBRARY="+library)
	}
	defer stopMachine()
	return run()
}

// Command is a process to run to its end in the guest, as an ordinary user, in the test's folder.
type Command struct {
	Args     []string
	Env      []string      // added to the environment, or replacing its entries
	AsRoot   bool          // root may change the device, and is exempt from ulimit -l
	Deadline time.Duration // two minutes if zero; passing it fails the test
}

// Result is what a command left, and what the device did meanwhile.
type Result struct {
	harness.Result
	Traffic Traffic
}

// Job is the command that runs arguments, which may begin with flags of shmemrun, on some PEs.
func Job(t testing.TB, pes int, env []string, arguments ...string) Command {
	t.Helper()
	return Command{Args: harness.Job(t, pes, env, arguments...).Args, Env: env}
}

// WithLockLimit returns the command under "ulimit -l kibibytes". Without it there is no limit.
func (c Command) WithLockLimit(kibibytes int) Command {
	c.Args = slices.Concat([]string{"prlimit", "--memlock=" + strconv.Itoa(kibibytes<<10)}, c.Args)
	return c
}

// Run runs the command, and fails the test if it cannot start, outlasts its deadline or prints a Go traceback.
// The first command boots the machine, and so does one that follows its crash.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	c.Env = slices.Concat(environment, c.Env)
	c.Deadline = cmp.Or(c.Deadline, 2*time.Minute)
	shared.Lock()
	defer shared.Unlock()
	if shared.machine == nil && shared.bootErr == nil {
		shared.machine, shared.bootErr = boot()
	}
	require.NoError(t, shared.bootErr)

	start := time.Now()
	var reply Reply
	err := shared.machine.call("Agent.Run", c, &reply, c.Deadline+time.Minute)
	if err != nil {
		shared.machine = nil
	}
	require.NoError(t, err, "%q", c.Args)
	t.Logf("%.1f s in the guest, %+v", time.Since(start).Seconds(), reply.Traffic)
	require.Empty(t, reply.Failure, "%q\n%s", c.Args, reply.Result)
	require.NotRegexp(t, harness.Traceback, reply.Stderr)
	return reply.Result
}

// RequireSuccess fails the test unless the status is 0, and returns the result.
func (r Result) RequireSuccess(t testing.TB) Result {
	t.Helper()
	r.Result.RequireSuccess(t)
	return r
}

func stopMachine() {
	if shared.machine != nil {
		shared.machine.stop()
	}
}
