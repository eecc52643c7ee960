package launch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

const (
	palsTask = "PALS_APID=7f3a PALS_NODEID=0 PALS_LOCAL_RANKID=0 PALS_LOCAL_SIZE=1 "
	fluxTask = "FLUX_URI=local:///absent FLUX_JOB_ID=f2d "
)

func TestLaunchersThatCannotBeJoined(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	for variables, message := range map[string]string{
		palsTask + "PALS_RANKID=0":                               `Cray's PALS .*\(PALS_RANKID=0\).*--pmi=pmix`,
		palsTask + "PALS_RANKID=3":                               `Cray's PALS .*\(PALS_RANKID=3\)`,
		palsTask + "PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=4":         `Cray's PALS `,
		palsTask + "PALS_RANKID=0 WORLD_SIZE=1 RANK=0":           `Cray's PALS `,
		"PALS_RANKID=0 PALS_LOCAL_SIZE=2 SLURM_STEP_NUM_TASKS=1": `Cray's PALS `,
		"ALPS_APP_PE=0": `Cray's ALPS .*\(ALPS_APP_PE=0\).*MPI_Init`,
		fluxTask + "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2":                 `Flux .*\(FLUX_TASK_RANK=0, FLUX_JOB_SIZE=2\).*-o pmi=simple`,
		fluxTask + "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2 PALS_RANKID=0":   `Flux `,
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=6":                   `jsrun .*JSM_NAMESPACE_SIZE=6.*PMIX_`,
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 WORLD_SIZE=1 RANK=0":   `srun .*SLURM_STEP_NUM_TASKS=2.*--mpi=pmix`,
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 PALS_RANKID=0":         `Slurm's srun `,
		"SLURM_PROCID=1 SLURM_NTASKS=2":                               `srun .*SLURM_PROCID=1`,
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2":               `Open MPI.*OMPI_COMM_WORLD_SIZE=2`,
		"MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2 PMI_PORT=a:1":    `MVAPICH.*MV2_COMM_WORLD_SIZE=2.*mpiexec.hydra`,
		"MPIRUN_RANK=0 MPIRUN_NPROCS=2":                               `MVAPICH.*MPIRUN_NPROCS=2`,
		"HOROVOD_RANK=0 HOROVOD_SIZE=2":                               `horovodrun .*HOROVOD_SIZE=2.*--mpi`,
		"MP_CHILD=0 MP_PROCS=2":                                       `poe .*MP_CHILD=0`,
		"PMI_RANK=1":                                                  `PMI_RANK=1.*Intel MPI`,
		"PMI_ID=0 PMI_PORT=a:1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1": `PMI_PORT=a:1.*without -pmi-port`,
		"PMIX_RANK=0": `PMIX_RANK=0.*PMIX_NAMESPACE`,
	} {
		r := harness.Command{Args: []string{program}, Env: strings.Fields(variables)}.Run(t)
		requireOneLine(t, r, 1, "shmemrun -np 1")
		assert.Regexp(t, message, r.Stderr, variables)
		assert.Empty(t, r.Stdout, variables)
	}
}

func TestOnePEWhereNothingLaunchedMore(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	for place, variables := range map[string]string{
		"sbatch":               "SLURM_JOB_ID=1 SLURM_NTASKS=8 SLURM_NPROCS=8 SLURM_PROCID=0 SLURM_LOCALID=0",
		"qsub on a Cray":       "PBS_JOBID=1.a PBS_NP=8 PBS_TASKNUM=1 PBS_VNODENUM=0 PALS_PMI=pmix PALS_TRANSFER=0",
		"bsub":                 "LSB_JOBID=1 LSB_DJOB_NUMPROC=8",
		"Grid Engine":          "JOB_ID=1 NSLOTS=8 SGE_TASK_ID=3",
		"LoadLeveler":          "MP_PROCS=8",
		"flux batch on a Cray": "FLUX_URI=local:///absent PALS_APID=1 PALS_RANKID=0",
		"flux run -n1":         fluxTask + "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1 PALS_RANKID=0",
		"srun -n1 on a Cray":   "SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PALS_RANKID=0",
		"PALS with a size":     palsTask + "PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=1",
		"jsrun -n1":            "JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=1",
		"torch's defaults":     "RANK=0 WORLD_SIZE=1",
	} {
		t.Run(place, func(t *testing.T) {
			requireJob(t, 1, harness.Command{Args: []string{program}, Env: strings.Fields(variables)}.Run(t))
		})
	}
}

func TestRemediesUnderAnotherLauncher(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	harness.Parallel(t, "shmemrun", func(t *testing.T) {
		pals := strings.Fields(palsTask + "PALS_RANKID=3")
		requireJob(t, 1, harness.Job(t, 1, pals, program).Run(t))
		r := harness.Job(t, 2, pals, program, "child").Run(t).RequireSuccess(t)
		assert.ElementsMatch(t, append(each(2, "PE {pe} of 2"), "PE 0 of 1"), lines(r.Stdout))
	})
	// With -pmi-port, Hydra speaks a protocol that MPICH knows and the library does not, as Cray's launchers do.
	harness.Parallel(t, "MPI_Init first", func(t *testing.T) {
		byPort := mpich
		byPort.flags = append([]string{"-pmi-port"}, mpich.flags...)
		hybrid := mpich.compile(t, "testdata/hybrid.c")
		requireJob(t, 3, byPort.job(t, 3, hybrid, "msSM").Run(t))

		// An MPI that does not know the launcher either makes a world of one.
		r := harness.Command{Args: []string{hybrid, "msSM"}, Env: append([]string{"ALPS_APP_PE=0"}, mpich.env...)}.Run(t)
		requireOneLine(t, r, 1, "Cray's ALPS")
	})
}
