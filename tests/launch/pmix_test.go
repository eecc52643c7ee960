package launch

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/bootstrap/control"
	"goshmem/tests/harness"
)

// mpirun is a job of Open MPI's launcher that fills all hosts but the first, on which that runs. All PEs use TCP.
// They reach PE 0 over one network, so that it always appoints the same number of relays.
func (c cluster) mpirun(t testing.TB, perHost int, command ...string) harness.Command {
	var hosts []string
	for _, h := range c.hosts[1:] {
		hosts = append(hosts, fmt.Sprint(h.Name, ":", perHost))
	}
	words := slices.Concat([]string{harness.Need(t, openMPI.launcher, openMPI.debianPackage)}, strings.Fields(
		"--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp --mca odls_base_sigkill_timeout 0 "+
			"--mca mpi_yield_when_idle 1 --mca rtc ^hwloc -x SHMEM_TRANSPORT=tcp -x SHMEM_DEBUG=1 -x SHMEM_UID_SOCK_IFNAME=eth0"),
		[]string{"--mca", "plm_rsh_agent", c.ssh.Command, "--mca", "orte_tmpdir_base", t.TempDir(), "-H", strings.Join(hosts, ",")}, command)
	return harness.Command{Args: c.hosts[0].Command(words...)}
}

// needLastingPMIx skips a test where addresses go by PE 0, since the library would disconnect.
func needLastingPMIx(t *testing.T) {
	harness.NeedPackage(t, openMPI.debianPackage)
	program := harness.Compile(t, "testdata/pmix_version.c", "-l:libpmix.so.2")
	version := harness.Command{Args: []string{program}}.Run(t).RequireSuccess(t).Stdout
	var major int
	if _, err := fmt.Sscanf(version, "OpenPMIx %d.", &major); err == nil && major >= 5 {
		t.Skip("needs PMIx 4 or older")
	}
}

func TestAddressesGoByPMIx(t *testing.T) {
	t.Parallel()
	needLastingPMIx(t)
	const perHost, pes = 4, 8
	c := newCluster(t, 1+pes/perHost)
	t.Run("unless MPI comes first", func(t *testing.T) {
		hybrid := openMPI.compile(t, "testdata/hybrid.c")
		sentByPE0 := func(order string) int {
			r := c.mpirun(t, perHost, hybrid, order).Run(t)
			requireJob(t, pes, r)
			return trafficOf(t, r.Stderr, `PE 0\b`).sent
		}
		assert.Less(t, sentByPE0("smMS"), sentByPE0("msSM"), "the first has a round more, but no addresses")
	})
	program := compileJob(t)
	t.Run("cycles", func(t *testing.T) { requireJob(t, 2, c.mpirun(t, 1, program, "cycles").Run(t)) })
	t.Run("a PE has no address", func(t *testing.T) {
		r := c.mpirun(t, 1, "sh", "-c", `[ $PMIX_RANK = 0 ] || export SHMEM_INTERFACES=absent; exec "$0"`, program).Run(t)
		assert.NotZero(t, r.Status)
		assert.Regexp(t, `shmem_init: .*PE 1\b.*SHMEM_INTERFACES="absent"`, r.Stderr)
	})
}

func TestAFaultOfPMIxEndsTheJob(t *testing.T) {
	t.Parallel()
	needLastingPMIx(t)
	program, library := harness.Compile(t, "testdata/ask_last.c"), filepath.Join(t.TempDir(), "libfaulty.so")
	harness.Command{
		Args: []string{"gcc", "-shared", "-fPIC", "testdata/faulty_pmix.c", "-o", library, "-Wl,--no-as-needed", "-l:libpmix.so.2"},
	}.Run(t).RequireSuccess(t)
	faulty := func(t *testing.T, fault string, pes int) harness.Command {
		return openMPI.job(t, pes, "env", "SHMEM_TRANSPORT=tcp", "SHMEM_PMIX_LIBRARY="+library, "FAULT="+fault, program)
	}
	requireJob(t, control.PageSize+1, faulty(t, "none", control.PageSize+1).Run(t))
	t.Run("death", func(t *testing.T) {
		r := openMPI.requireFailureInFence(t, faulty(t, "death", 3), "PE 1 has died|signal 9")
		assert.Empty(t, r.Stdout)
	})
	for _, c := range []struct {
		fault   string
		pes     int
		message string
	}{
		{"put", 3, "the launcher lacks the address of PE 1"},
		{"get", control.PageSize + 1, "cannot get the address of PE 32"}, // the only one on its page
	} {
		t.Run(c.fault, func(t *testing.T) {
			r := faulty(t, c.fault, c.pes).Run(t)
			assert.NotZero(t, r.Status)
			assert.Regexp(t, c.message, r.Stderr)
			assert.Empty(t, r.Stdout)
		})
	}
}

// BenchmarkPMIx counts the bytes of PE 0 under Open MPI's launcher, for docs/launching.md.
func BenchmarkPMIx(b *testing.B) {
	program := compileJob(b)
	for _, hosts := range []int{4, 16} {
		pes := hosts * pesPerHost
		b.Run(fmt.Sprint(pes), func(b *testing.B) {
			job := newCluster(b, hosts+1).mpirun(b, pesPerHost, program)
			for b.Loop() {
				r := start(b, job).result(b)
				requireJob(b, pes, r)
				trafficOf(b, r.Stderr, `PE 0\b`).report(b, "first")
			}
		})
	}
}
