package config

import "time"

// Launch holds the settings by which PEs find each other.
type Launch struct {
	BootstrapTimeout time.Duration `env:"SHMEM_BOOTSTRAP_TIMEOUT" default:"120" help:"Seconds to wait for the other PEs at a rendezvous. With 0 there is no limit."`
	HostID           string        `env:"SHMEM_HOST_ID" help:"PEs of one machine share memory only if this is the same for both. shmemrun --simulate-hosts sets it."`
	BootstrapSecret  Secret        `env:"SHMEM_BOOTSTRAP_SECRET" help:"A password that every PE must know to join a rendezvous by address (ip_port, or torchrun's variables). Unset, anyone who reaches the port while the job starts can join."`
	BootstrapPort    int           `env:"SHMEM_BOOTSTRAP_PORT" range:"1 65535" help:"The port on MASTER_ADDR where PE 0 waits when the job starts from torchrun's variables. Unset, it is MASTER_PORT + 1000, or 1000 below MASTER_PORT if that is too high."`
	PMIxLibrary      string        `env:"SHMEM_PMIX_LIBRARY" default:"libpmix.so.2" help:"The PMIx library to open under Open MPI's mpirun and srun --mpi=pmix, as a name for the loader or a path."`
	IDAddress        string        `env:"SHMEM_UID_SESSION_ID" help:"The address that a unique id leads to, as ip:port, [ip6]:port or name:port. Unset, a free port is chosen."`
	IDInterface      string        `env:"SHMEM_UID_SOCK_IFNAME" help:"The network interface that a unique id leads to, as name, name:inet4 or name:inet6. Unset, the id lists the host's addresses."`
	RemoteShell      string        `env:"SHMEM_SSH" default:"ssh" help:"The command, with options split at spaces, by which shmemrun reaches other hosts."`
	FanOut           int           `env:"SHMEM_SSH_FANOUT" default:"16" range:"0 1048576" help:"The most hosts that shmemrun logs in to. They log in to the rest in the same way, as a tree. With 0, shmemrun logs in to all."`
	CC               string        `env:"SHMEM_CC" default:"gcc" help:"The C compiler that shmemcc runs, with options split at spaces."`
	CXX              string        `env:"SHMEM_CXX" default:"g++" help:"The C++ compiler that shmemc++ runs, with options split at spaces."`
	NVCC             string        `env:"SHMEM_NVCC" help:"The CUDA compiler that shmemcc runs, with options split at spaces. Unset, it is the nvcc in CUDA_HOME, in PATH or in /usr/local/cuda."`
}

// Secret is a setting that listings do not show.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "(hidden)"
}
