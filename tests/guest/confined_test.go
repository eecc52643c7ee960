package guest

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func needUserNamespaces(t *testing.T) {
	t.Helper()
	if (harness.Command{Args: []string{harness.Need(t, "unshare", "util-linux"), "-Urmpf", "--mount-proc", "true"}}).Run(t).Status != 0 {
		harness.Skip(t, "user namespaces")
	}
}

func TestAContainerForEachPE(t *testing.T) {
	t.Parallel()
	needUserNamespaces(t)
	program := harness.Compile(t, "testdata/confined.c")
	for name, container := range map[string][]string{
		"user":           {"unshare", "-Ur"},
		"user and pid":   {"unshare", "-Urpf", "--mount-proc"},
		"own host name":  {"unshare", "-Uru", "sh", "-c", `hostname "box$$" && exec "$@"`, "sh"},
		"an empty /proc": {"unshare", "-Urm", "sh", "-c", `mount -t tmpfs none /proc && exec "$@"`, "sh"},
	} {
		harness.Parallel(t, name, func(t *testing.T) {
			arguments := slices.Concat(container, []string{program, "3", "reach_neighbours"})
			require.Empty(t, requirePass(t, harness.Job(t, 3, nil, arguments...), 3))
		})
	}
}

func TestAProgramThatProcHides(t *testing.T) {
	t.Parallel()
	command := job(t, harness.Compile(t, "testdata/confined.c"), 3, nil, "reach_neighbours hidden")
	if os.Geteuid() == 0 {
		command.Args = append([]string{harness.Need(t, "setpriv", "util-linux"), "--bounding-set=-sys_ptrace"}, command.Args...)
	}
	require.Empty(t, requirePass(t, command, 3))
}

// The control group is a folder of files, of 1 GiB with 824 MiB in use, in the form of both versions.
func TestAllocatingUntilNull(t *testing.T) {
	t.Parallel()
	needUserNamespaces(t)
	command := inShell(`set -e; mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory; cd /sys/fs/cgroup
		echo 1073741824 | tee memory.max >memory/memory.limit_in_bytes
		echo 864026624 | tee memory.current >memory/memory.usage_in_bytes`,
		job(t, harness.Compile(t, "testdata/confined.c"), 2, nil, "until_null 200").Args...)
	command.Args = append([]string{"unshare", "-Urm"}, command.Args...)
	require.Regexp(t, `^(shmem_(m|re)alloc: PE \d: returns NULL [^\n]* raise the job's memory limit[^\n]*\n){6}$`, requirePass(t, command, 2))
}

func TestLittleRoomForSymmetricMemory(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/confined.c")
	// sh counts -f in blocks of 512 bytes.
	for limit, name := range map[string]string{"-f 200000": "heap_ends 60", "-v 1000000": "heap_ends 150"} {
		harness.Parallel(t, limit+" "+name, func(t *testing.T) {
			stderr := requirePass(t, inShell("ulimit "+limit, job(t, program, 2, nil, name).Args...), 2)
			require.Regexp(t, `^shmem_malloc: [^\n]* raise ulimit `+limit[:2]+`\b[^\n]*\n$`, stderr)
		})
	}
	harness.Parallel(t, "-f too low", func(t *testing.T) {
		requireNamed(t, inShell("ulimit -f 100", job(t, program, 2, nil, "reach_neighbours").Args...).Run(t), "-f")
	})
	for _, limit := range []string{"-f 200000", "-v 1000000"} {
		for _, hosts := range []string{"1", "2", "4"} {
			harness.Parallel(t, limit+" hundreds_of_groups on hosts: "+hosts, func(t *testing.T) {
				command := harness.Job(t, 4, nil, "--simulate-hosts", hosts, program, "4", "hundreds_of_groups")
				require.Empty(t, requirePass(t, inShell("ulimit "+limit, command.Args...), 4))
			})
		}
	}
	harness.Parallel(t, "set_after_all_teams", func(t *testing.T) {
		stderr := requirePass(t, inShell("ulimit -f 200000", job(t, program, 2, nil, "set_after_all_teams").Args...), 2)
		require.Equal(t, 1, strings.Count(stderr, "Destroy the teams that are done, or raise ulimit"), stderr)
	})
}
