package guest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// requireNamed checks that a command failed with one message, which names a limit by its flag.
func requireNamed(t *testing.T, result harness.Result, flag string) {
	t.Helper()
	require.Contains(t, []int{1, 126}, result.Status, "%s", result)
	require.Regexp(t, `^shmem[^\n]* ulimit -H?`+flag[1:]+`\b[^\n]*\n$`, result.Stderr)
}

func TestUsualLimits(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/limits.c")
	for _, limits := range []string{"ulimit -v 400000", "ulimit -d 200000", "ulimit -s 64", "ulimit -s 4000000; ulimit -v 400000", "ulimit -n 64"} {
		passUnder(t, program, limits, "small_job")
	}
	passUnder(t, program, "ulimit -v 1000000", "room_left 300")
	passUnder(t, program, "ulimit -d 1000000", "room_left 800")
	passUnder(t, program, "ulimit -n 64", "descriptors_run_out")
}

// Each sweep starts where the system can just load the program, and ends with a value that is enough.
func TestLowLimits(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/limits.c")
	commands := map[string][]string{
		"alone":      {program, "1", "small_job"},
		"job":        job(t, program, 2, nil, "small_job").Args,
		"tcp":        append([]string{"env", overTCP[0]}, job(t, program, 2, nil, "small_job").Args...),
		"shmemcc":    {harness.Built(t, "bin/shmemcc"), "--version"},
		"shmem-info": {harness.Built(t, "bin/shmem-info"), "--version"},
	}
	for flag, values := range map[string][]int{
		"-v": {56000, 75000, 95000, 115000, 170000, 400000},
		"-d": {40000, 70000, 80000, 200000},
		"-n": {5, 8, 12, 20, 30, 100},
	} {
		for name, command := range commands {
			harness.Parallel(t, flag+" "+name, func(t *testing.T) {
				for i, value := range values {
					result := inShell(fmt.Sprint("ulimit ", flag, " ", value), command...).Run(t)
					if i == len(values)-1 {
						result.RequireSuccess(t)
					} else if result.Status != 0 {
						requireNamed(t, result, flag)
					}
				}
			})
		}
	}
}

// The limit is the PEs' alone, so that the launcher is not the first to meet it. It rises until it is enough, which
// differs between machines: the Go runtime keeps up to two files of the control group open.
func TestFewDescriptorsOverTCP(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/limits.c")
	var lastMessage string
	for limit := 10; limit <= 20; limit++ {
		limited := inShell(fmt.Sprint("ulimit -n ", limit), program, "3", "small_job").Args
		result := harness.Job(t, 3, []string{overTCP[0], "SHMEM_PEER_TIMEOUT=1"}, limited...).Run(t)
		if result.Status == 0 {
			requireLines(t, result, 3, "passed")
			require.Regexp(t, "cannot be reached|cannot accept connections", lastMessage, "connections open last")
			return
		}
		requireNamed(t, result, "-n")
		lastMessage = result.Stderr
	}
	require.Fail(t, "no limit was enough", lastMessage)
}

func TestNoThreadCanStart(t *testing.T) {
	t.Parallel()
	limited := []string{harness.Need(t, "prlimit", "util-linux"), "--nproc=1"}
	if os.Geteuid() == 0 {
		// The limit spares real user 0 and some capabilities. The effective user stays, and with it access to the files.
		limited = append([]string{harness.Need(t, "setpriv", "util-linux"), "--ruid=65534", "--bounding-set=-sys_admin,-sys_resource"}, limited...)
	}
	program := harness.Compile(t, "testdata/limits.c")
	for _, command := range []string{program + " 1 small_job", harness.Built(t, "bin/shmemrun"), harness.Built(t, "bin/shmemcc"), harness.Built(t, "bin/shmem-info")} {
		requireNamed(t, harness.Command{Args: append(limited, strings.Fields(command)...)}.Run(t), "-u")
	}
}

func TestMemoryRunsOutLater(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/limits.c")
	for _, flag := range []string{"-v", "-d"} {
		harness.Parallel(t, flag, func(t *testing.T) {
			requireNamed(t, inShell("ulimit "+flag+" 1000000", job(t, program, 2, nil, "memory_runs_out").Args...).Run(t), flag)
		})
	}
}
