package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func TestSeveralPrograms(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	requireJob(t, 4, shmemrun(t, "-np", "1", program, ":", "-np", "3", "env", program).Run(t))
	requireJob(t, 4, shmemrun(t, "--simulate-hosts", "2", "-n", "3", program, ":", "-n", "1", program).Run(t))

	const show = `echo "$SHMEMRUN_RANK/$SHMEMRUN_SIZE $0 $A $B $PWD"`
	job := shmemrun(t, "-genv", "A", "all", "-np", "1", "-x", "B=b", "sh", "-c", show, ":",
		":", "-wdir", "/usr", "-env", "A", "own", "-n", "2", "sh", "-c", show, "second")
	job.Dir = "/"
	assert.ElementsMatch(t, []string{"0/3 : all b /", "1/3 second own  /usr", "2/3 second own  /usr"}, lines(job.Run(t).RequireSuccess(t).Stdout))

	requireOneLine(t, shmemrun(t, "-np", "1", program, ":", "-np", "1", "./absent").Run(t), 127, `"./absent"`)
	requireOneLine(t, shmemrun(t, "-np", "1", "true", ":", program).Run(t), 0, "is passed to true as arguments")
}

func TestOtherLaunchersFlags(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	for _, flags := range []string{
		"-n 2 -ppn 2", "-N 2", "--npernode 2", "-np 2 --map-by node", "--map-by ppr:2:node", "-np 2 --bind-to socket",
		"-n2 -N2 -cc none", "-n 2 --ppn 2 --cpu-bind=none", "-np 2 -wdir / --timeout 00:10:00",
	} {
		requireJob(t, 2, shmemrun(t, append(strings.Fields(flags), program)...).Run(t))
	}
	harness.Parallel(t, "the report gives the PEs' real CPUs", func(t *testing.T) {
		for _, pes := range []int{runtime.NumCPU(), runtime.NumCPU() + 1} {
			r := script(t, pes, `echo $PE $(grep Cpus_allowed_list /proc/self/status | cut -f2)`, "--report-bindings").Run(t).RequireSuccess(t)
			reported := regexp.MustCompile(`shmemrun: PE (\d+) on \S+ is bound to CPUs (\S*\d).*`).ReplaceAllString(r.Stderr, "$1 $2")
			require.Len(t, lines(r.Stdout), pes)
			assert.ElementsMatch(t, lines(r.Stdout), lines(reported))
		}
	})
	harness.Parallel(t, "-wdir finds a program in either folder", func(t *testing.T) {
		job := shmemrun(t, "-np", "2", "-wdir", "/usr", "./job")
		job.Dir = filepath.Dir(program)
		requireJob(t, 2, job.Run(t))
		requireJob(t, 2, shmemrun(t, "-np", "2", "-wdir", job.Dir, "./job").Run(t))
		requireOneLine(t, shmemrun(t, "-wdir", "/absent", program).Run(t), 1, `-wdir "/absent": no such file`)
	})
	harness.Parallel(t, "--stdin and -genvnone", func(t *testing.T) {
		job := script(t, 2, `echo "$PE $A $B $(cat)"`, "--stdin", "1", "-genvnone", "-genvlist", "B")
		job.Stdin, job.Env = "text", []string{"A=a", "B=b"}
		assert.ElementsMatch(t, []string{"0  b ", "1  b text"}, lines(job.Run(t).RequireSuccess(t).Stdout))
	})
}

// mockShell is a setting that runs every host's PEs here, in a login's small environment with the host's name in $MOCK.
func mockShell(t *testing.T) string {
	return "SHMEM_SSH=" + writeFile(t, filepath.Join(t.TempDir(), "ssh"), "#!/bin/sh\n"+`exec env -i PATH="$PATH" MOCK="$1" sh -c "$2"`)
}

func TestAllocations(t *testing.T) {
	t.Parallel()
	program, shell, folder := compileJob(t), mockShell(t), t.TempDir()
	name, err := os.Hostname()
	require.NoError(t, err)
	for system, env := range map[string][]string{
		"Slurm":       {fmt.Sprintf("SLURM_JOB_NODELIST=%s,n[01-02]", name), "SLURM_TASKS_PER_NODE=1,2,1", "SLURM_PROCID=0"},
		"PBS":         {"PBS_NODEFILE=" + writeFile(t, folder+"/pbs", name+"\nn01\nn01\nn02\n")},
		"LSF":         {"LSB_MCPU_HOSTS=" + name + " 1 n01 2 n02 1"},
		"Grid Engine": {"PE_HOSTFILE=" + writeFile(t, folder+"/sge", name+" 1 q UNDEFINED\nn01 2 q UNDEFINED\nn02 1 q UNDEFINED\n")},
	} {
		job := shmemrun(t, "sh", "-c", `echo "$SHMEMRUN_RANK $MOCK $MODULE" >&2; exec "$0"`, program)
		job.Env = append(env, shell, "MODULE=loaded", "SHMEM_INTERFACES=lo")
		r := job.Run(t)
		requireJob(t, 4, r)
		assert.ElementsMatch(t, []string{"0  loaded", "1 n01 loaded", "2 n01 loaded", "3 n02 loaded"}, lines(r.Stderr), system)
	}
}
