package launch

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// mpi is an MPI installation, held to loopback.
type mpi struct {
	debianPackage, launcher   string
	compilerPackage, compiler string
	flags, env                []string
}

var (
	// MPICH's own MPI_Finalize can hang over UCX's TCP transport, which the harness chooses.
	mpich = mpi{"mpich", "mpiexec.hydra", "libmpich-dev", "mpicc.mpich",
		strings.Fields("-launcher fork -localhost 127.0.0.1 -hosts 127.0.0.1"), []string{"UCX_TLS=self,posix"}}
	openMPI = mpi{"openmpi-bin", "mpirun.openmpi", "libopenmpi-dev", "mpicc.openmpi", strings.Fields(
		"--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader --mca odls_base_sigkill_timeout 0"), nil}
)

func (m mpi) job(t *testing.T, pes int, command ...string) harness.Command {
	launcher := harness.Need(t, m.launcher, m.debianPackage)
	return harness.Command{
		Args: slices.Concat([]string{launcher}, m.flags, []string{"-np", fmt.Sprint(pes)}, command),
		Env:  append([]string{"OMPI_MCA_orte_tmpdir_base=" + t.TempDir()}, m.env...), // jobs that start together race for a shared one
	}
}

// requireFailureInFence runs a job that loses a PE while others wait for it in the launcher. PMIx 4.2.2 may then complete
// that fence twice, and Open MPI's launcher deadlock as it exits. It is killed, but only after the message and the end of all PEs.
func (m mpi) requireFailureInFence(t *testing.T, job harness.Command, message string) harness.Result {
	t.Helper()
	r := start(t, job)
	r.stderr.await(t, message, 1)
	if m.launcher == openMPI.launcher {
		eventually(t, func() bool { return !hasLiveChild(r.Process.Pid) }, "all PEs to end")
		defer time.AfterFunc(5*time.Second, func() { _ = r.Process.Kill() }).Stop()
	}
	result := r.result(t)
	assert.NotZero(t, result.Status)
	assert.NotRegexp(t, `PE \d+ of`, result.Stdout, "no PE gets through")
	require.NotRegexp(t, harness.Traceback, result.Stderr)
	return result
}

// compile puts MPI's wrapper under ours, as the manual recommends.
func (m mpi) compile(t *testing.T, source string) string {
	program := filepath.Join(t.TempDir(), "hybrid")
	harness.Command{
		Args: []string{harness.Built(t, "bin/shmemcc"), source, "-o", program},
		Env:  []string{"SHMEM_CC=" + harness.Need(t, m.compiler, m.compilerPackage)},
	}.Run(t).RequireSuccess(t)
	return program
}

func TestUnderMPILaunchers(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	for _, m := range []mpi{mpich, openMPI} {
		harness.Parallel(t, m.launcher, func(t *testing.T) {
			g := newStartFile(t)
			r := start(t, m.job(t, 3, program, "hold", string(g)))
			for _, pid := range r.holding(t, 3) {
				assert.Subset(t, ports(t, r.Process.Pid), ports(t, pid), "a PE has no port but what it inherits")
			}
			g.open(t)
			requireJob(t, 3, r.result(t))
			assert.Empty(t, r.stderr.String())

			requireJob(t, 1, m.job(t, 1, program).Run(t))
			requireJob(t, 2, m.job(t, 2, program, "cycles").Run(t))
			assert.ElementsMatch(t, append(each(2, "PE {pe} of 2"), "PE 0 of 1"), lines(m.job(t, 2, program, "child").Run(t).RequireSuccess(t).Stdout))
		})
		harness.Parallel(t, m.launcher+" endings", func(t *testing.T) {
			quiet := m.job(t, 3, program, "global-exit", "0").Run(t).RequireSuccess(t)
			assert.ElementsMatch(t, each(3, "buffered {pe}"), lines(quiet.Stdout+quiet.Stderr))
			assert.Equal(t, 42, m.job(t, 3, program, "global-exit", "42").Run(t).Status)
			assert.NotZero(t, m.job(t, 3, program, "raise", "9").Run(t).Status)
			oneBad := m.job(t, 1, program, ":", "-np", "1", "env", "SHMEM_SYMMETRIC_SIZE=lots", program)
			m.requireFailureInFence(t, oneBad, "SHMEM_SYMMETRIC_SIZE")
		})
		harness.Parallel(t, m.launcher+" hybrid", func(t *testing.T) {
			hybrid := m.compile(t, "testdata/hybrid.c")
			for _, order := range []string{"msSM", "msMS", "smSM", "smMS"} {
				requireJob(t, 2, m.job(t, 2, hybrid, order).Run(t))
				if m.launcher == mpich.launcher {
					requireJob(t, 3, harness.Job(t, 3, m.env, hybrid, order).Run(t))
				}
			}
		})
	}
	harness.Parallel(t, "no PMIx library", func(t *testing.T) {
		r := openMPI.job(t, 2, "env", "SHMEM_PMIX_LIBRARY=libabsent.so", program).Run(t)
		assert.NotZero(t, r.Status)
		assert.Contains(t, r.Stderr, "libpmix2")
		assert.Empty(t, r.Stdout)
	})
}

// startEach starts one process per PE, as a launcher that only sets variables does.
func startEach(t *testing.T, pes int, command func(pe int) harness.Command) (all []*running) {
	for pe := range pes {
		all = append(all, start(t, command(pe)))
	}
	return all
}

func requireJobOfEach(t *testing.T, all []*running) {
	t.Helper()
	var merged harness.Result
	for _, r := range all {
		merged.Stdout += r.result(t).RequireSuccess(t).Stdout
	}
	requireJob(t, len(all), merged)
}

func torchVariables(pe, pes int, master string, port int) []string {
	return strings.Fields(fmt.Sprintf("RANK=%d WORLD_SIZE=%d MASTER_ADDR=%s MASTER_PORT=%d", pe, pes, master, port))
}

func TestWithoutALauncher(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	torchrun := func(t *testing.T, arguments ...string) []*running {
		store, err := net.Listen("tcp", "127.0.0.1:0") // as torch's own does
		require.NoError(t, err)
		t.Cleanup(func() { store.Close() })
		return startEach(t, 3, func(pe int) harness.Command {
			env := torchVariables(pe, 3, "localhost", store.Addr().(*net.TCPAddr).Port)
			return harness.Command{Args: append([]string{program}, arguments...), Env: append(env, "LOCAL_WORLD_SIZE=3")}
		})
	}
	harness.Parallel(t, "torchrun's variables", func(t *testing.T) { requireJobOfEach(t, torchrun(t, "cycles")) })
	harness.Parallel(t, "shmem_global_exit", func(t *testing.T) {
		for pe, r := range torchrun(t, "global-exit", "42") {
			assert.Equal(t, harness.Result{Status: 42, Stdout: fmt.Sprintln("buffered", pe)}, r.result(t))
		}
	})
	harness.Parallel(t, "a dead PE", func(t *testing.T) {
		all := torchrun(t, "raise", "9")
		assert.Equal(t, []int{1, 1}, []int{all[0].result(t).Status, all[1].result(t).Status})
		assert.Contains(t, all[0].stderr.String(), "PE 2 ")
	})
	harness.Parallel(t, "a unique id", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "id")
		requireJobOfEach(t, startEach(t, 3, func(pe int) harness.Command {
			return harness.Command{Args: []string{program, "id", path, fmt.Sprint(pe), "3"}, Env: []string{"SHMEM_UID_SOCK_IFNAME=lo"}}
		}))
	})
	harness.Parallel(t, "shmemrun watches a job that joined by id", func(t *testing.T) {
		byID := func(rest string) harness.Command {
			return script(t, 3, fmt.Sprintf("SHMEM_UID_SOCK_IFNAME=lo exec %s id %s/id $PE 3 %s", program, t.TempDir(), rest))
		}
		requireOneLine(t, byID("raise 9").Run(t), 137, "PE 2 was killed")
		g := newStartFile(t)
		r := start(t, byID("hold "+string(g)))
		r.holding(t, 3)
		r.signal(t, syscall.SIGUSR1)
		r.stderr.await(t, `PEs? \S*2\b.*application code`, 1)
		assert.NotContains(t, r.stderr.String(), "before shmem_init")
		g.open(t)
		requireJob(t, 3, r.result(t))
	})
	harness.Parallel(t, "more PEs than PE 0 may open files", func(t *testing.T) {
		const pes = 24
		limited := func(flag string, pe int) harness.Command {
			env := append(torchVariables(pe, pes, "localhost", 1), fmt.Sprint("LOCAL_WORLD_SIZE=", pes), "TORCHELASTIC_RUN_ID="+program)
			return harness.Command{Args: []string{"sh", "-c", fmt.Sprint("ulimit ", flag, pes, "; exec ", program)}, Env: env}
		}
		requireOneLine(t, limited("-n ", 0).Run(t), 1, "Raise ulimit -Hn")
		requireJobOfEach(t, startEach(t, pes, func(pe int) harness.Command { return limited("-S -n ", pe) }))
	})
	harness.Parallel(t, "never PE 0 of 1", func(t *testing.T) {
		for variables, message := range map[string]string{
			"SLURM_STEP_NUM_TASKS=4":           "srun --mpi=pmi2",
			"PMI_RANK=0 PMI_SIZE=2 PMI_FD=200": "PMI_FD=200",
			"RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=1 SHMEM_BOOTSTRAP_TIMEOUT=0.1": "waiting for PE 1",
		} {
			r := harness.Command{Args: []string{program}, Env: strings.Fields(variables)}.Run(t)
			requireOneLine(t, r, 1, message)
			assert.Empty(t, r.Stdout)
		}
	})
}
