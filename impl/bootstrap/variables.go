package bootstrap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"goshmem/impl/bootstrap/mpi"
	"goshmem/impl/config"
)

// numbering is how a launcher tells each process its place. A batch script has none of these sizes, and at most a rank 0.
type numbering struct {
	launcher   string
	rank, size string // variables; some launchers set no size
	remedy     string
}

const useHydra = "Use the mpiexec of MPICH or Intel MPI, without -pmi-port"

// Several launchers set PMI's variables beside their own, so those come last.
var numberings = []numbering{
	{"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "Use flux run -o pmi=simple"},
	{"Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "Let its PMIX_ variables reach the program"},
	{"MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "Use mpiexec.hydra"},
	{"MVAPICH's mpirun_rsh", "MPIRUN_RANK", "MPIRUN_NPROCS", "Use mpiexec.hydra"},
	{"horovodrun", "HOROVOD_RANK", "HOROVOD_SIZE", "Use horovodrun --mpi"},
	{"LSF's jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "Let its PMIX_ variables reach the program"},
	{"Slurm's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "Use srun --mpi=pmi2 or --mpi=pmix"},
	{"Cray's PALS", "PALS_RANKID", "", "Give mpiexec or aprun the flag --pmi=pmix"},
	{"Cray's ALPS", "ALPS_APP_PE", "", "Call MPI_Init before shmem_init"},
	{"IBM's poe", "MP_CHILD", "", "Call MPI_Init before shmem_init"},
	{"an MPI launcher", "PMI_RANK", "PMI_SIZE", useHydra},
	{"an MPI launcher", "PMI_PORT", "", useHydra}, // which stands for a rank that only the server there knows
	{"a PMIx launcher", "PMIX_RANK", "", "Let PMIX_NAMESPACE and its other PMIX_ variables reach the program"},
}

// number reads a variable that holds a rank or a size, or else gives 0.
func number(env config.Environment, name string) int {
	value, _ := strconv.Atoi(strings.TrimSpace(env[name]))
	return value
}

// claimant returns the launcher whose variables say that this process may be one of several, or nil.
func claimant(env config.Environment) *numbering {
	i := slices.IndexFunc(numberings, func(n numbering) bool {
		unbounded := n.size == "" && env[n.rank] != "" && !aloneOnCray(env, n.rank)
		return number(env, n.rank) > 0 || number(env, n.size) > 1 || unbounded
	})
	if i < 0 {
		return nil
	}
	return &numberings[i]
}

// aloneOnCray says that one of Cray's rank variables belongs to no larger job: another variable gives the size as 1, or
// a Flux batch script has inherited it from the instance's first broker.
func aloneOnCray(env config.Environment, rankName string) bool {
	if rankName != "PALS_RANKID" && rankName != "ALPS_APP_PE" || number(env, "PALS_LOCAL_SIZE") > 1 {
		return false
	}
	inFluxScript := env["FLUX_URI"] != "" && env["FLUX_TASK_RANK"] == ""
	return inFluxScript || slices.ContainsFunc(numberings, func(n numbering) bool { return number(env, n.size) == 1 })
}

// join serves a launcher whose protocol only the program's MPI speaks.
func (n *numbering) join(env config.Environment, settings config.Settings) (Session, func(), error) {
	world, err := mpi.Find().Communicator(nil)
	if err != nil || world.Size() == 1 {
		return nil, nil, n.refusal(env)
	}
	session, err := joinThrough(world, Options{Settings: settings})
	return session, func() {}, err
}

func (n *numbering) refusal(env config.Environment) error {
	var found []string
	for _, name := range []string{n.rank, n.size} {
		if value := strings.TrimSpace(env[name]); value != "" {
			found = append(found, fmt.Sprintf("%s=%.40s", name, value))
		}
	}
	return fmt.Errorf("%s started this process (%s), but offers neither PMI_FD nor PMIx to find the others. "+
		"%s, or start the job with shmemrun. For separate jobs of one PE, put shmemrun -np 1 before the program",
		n.launcher, strings.Join(found, ", "), n.remedy)
}
