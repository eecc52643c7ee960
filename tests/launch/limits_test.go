package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func under(limits string, c harness.Command) harness.Command {
	c.Args = append([]string{"bash", "-c", "ulimit " + limits + ` && exec "$@"`, "bash"}, c.Args...)
	return c
}

// limitedShell is mockShell for logins with these limits.
func limitedShell(t *testing.T, limits string) string {
	return "SHMEM_SSH=" + writeFile(t, filepath.Join(t.TempDir(), "ssh"), "#!/bin/bash\nulimit "+limits+` && exec sh -c "$2"`)
}

func TestUsualLimitsOnAllHosts(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	for _, limits := range []string{"-n 256", "-f 1000000", "-v 1000000", "-d 500000", "-s 256", "-s 4000000 -v 2000000"} {
		job := shmemrun(t, "-H", "localhost:2,n01:2", program)
		job.Env = []string{mockShell(t), "SHMEM_INTERFACES=lo"}
		requireJob(t, 4, under(limits, job).Run(t))
	}
}

// Each sweep starts where the system can just load the command, and ends with a value that is enough.
func TestLowLimitsAreNamed(t *testing.T) {
	t.Parallel()
	for flag, values := range map[string][]int{
		"-v": {40000, 60000, 80000, 100000, 400000},
		"-d": {40000, 50000, 70000, 200000},
		"-n": {6, 10, 13, 16, 25, 33, 40, 100},
	} {
		for place, limited := range map[string]func(string, harness.Command) harness.Command{
			"launcher": func(limits string, job harness.Command) harness.Command {
				job.Env = []string{mockShell(t)}
				return under(limits, job)
			},
			"agent": func(limits string, job harness.Command) harness.Command {
				job.Env = []string{limitedShell(t, limits)}
				return job
			},
		} {
			harness.Parallel(t, flag+" "+place, func(t *testing.T) {
				for i, value := range values {
					r := limited(fmt.Sprint(flag, " ", value), shmemrun(t, "-H", "localhost,n01:2,n02", "echo", "ran")).Run(t)
					if r.Status == 0 || i == len(values)-1 {
						require.Equal(t, each(4, "ran"), lines(r.RequireSuccess(t).Stdout))
						continue
					}
					require.Regexp(t, `^shmemrun: [^\n]*aise ulimit `+flag+`\.?\n$`, r.Stderr, value)
				}
			})
		}
	}
}

func TestFileSizeLimitIsNamed(t *testing.T) {
	t.Parallel()
	job := script(t, 1, "exec head -c 100000 /dev/zero >file")
	job.Dir = t.TempDir()
	requireOneLine(t, under("-f 8", job).Run(t), 153, "Raise ulimit -f")
	job.Args = []string{"sh", "-c", `"$0" -np 2 head -c 100000 /dev/zero >file`, job.Args[0]}
	requireOneLine(t, under("-f 8", job).Run(t), 1, "output: file too large. Raise ulimit -f")
}

func TestProcessLimitIsNamed(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Skip(t, "root, to be a user with no other process")
	}
	// The limit counts by the real user. The effective one stays, and with it access to the files.
	user := []string{harness.Need(t, "setpriv", "util-linux"), "--ruid=64999", "--bounding-set=-sys_admin,-sys_resource", "prlimit"}
	for _, limit := range []int{2, 5, 8, 30} {
		job := harness.Job(t, 40, nil, "sleep", "600")
		job.Args = append(append(user, fmt.Sprint("--nproc=", limit)), job.Args...)
		r := job.Run(t)
		require.NotZero(t, r.Status)
		require.Regexp(t, `^shmemrun: [^\n]*Raise ulimit -u[^\n]*\n$`, r.Stderr, limit)
	}
}
