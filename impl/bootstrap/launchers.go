package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/mpi"
	"goshmem/impl/bootstrap/pmi"
	"goshmem/impl/bootstrap/pmix"
	"goshmem/impl/config"
)

// launcher joins a job of one kind. Release disconnects from the launcher itself.
type launcher func(config.Environment, config.Settings) (session Session, release func(), err error)

// chooseLauncher returns nil if there is none. Launchers nest, so those that are usually innermost come first.
func chooseLauncher(env config.Environment) launcher {
	_, _, noPMI := pmiSocket(env)
	other := claimant(env)
	switch {
	case env[control.SocketVariable] != "":
		return joinShmemrun
	case underTorchrun(env):
		return joinTorchrun
	case noPMI == nil:
		return joinPMI
	case env["PMIX_NAMESPACE"] != "" && env["PMIX_RANK"] != "":
		return joinPMIx
	case env["WORLD_SIZE"] != "" && number(env, "WORLD_SIZE") != 1:
		return joinTorchrun
	case env["PMI_FD"] != "" && env["PMI_SIZE"] != "1":
		return joinPMI
	case other != nil:
		return other.join
	case env["WORLD_SIZE"] != "": // a default of 1, as images and scripts set it, does not overrule a launcher
		return joinTorchrun
	}
	return nil
}

func underTorchrun(env config.Environment) bool {
	return env["TORCHELASTIC_RUN_ID"] != "" && env["WORLD_SIZE"] != ""
}

func slurmServesPMI(env config.Environment) bool {
	return env["PMI_JOBID"] != "" && env["SLURM_STEP_ID"] != ""
}

// abortLauncher is for a process that fails before it has joined. Hydra and Slurm would let the others wait for ever.
func abortLauncher(env config.Environment, status int) {
	wire, _, noPMI := pmiSocket(env)
	switch {
	case underTorchrun(env): // which ends or restarts its workers itself
	case noPMI == nil && slurmServesPMI(env):
		if !mpi.Find().Initialized() {
			_, _ = pmi.Connect(wire, 0, 0) // Slurm hears nothing before a greeting
		}
		pmi.Abort(wire, status)
		_, _ = wire.Read(make([]byte, 1)) // the PMI proxy needs this process alive to pass it on
	case noPMI == nil:
		pmi.Abort(wire, status)
	case env["PMIX_NAMESPACE"] != "" && env["SLURM_STEP_ID"] != "":
		settings, _ := config.Load(env) // another setting may be why the process fails
		if client, err := pmix.Connect(settings.PMIxLibrary, env["PMIX_NAMESPACE"]); err == nil {
			client.Abort(status)
		}
	}
}

func pmiSocket(env config.Environment) (wire socket, inode uint64, err error) {
	descriptor, err := strconv.Atoi(env["PMI_FD"])
	wire = socket(descriptor)
	inode = wire.inode()
	if err != nil || inode == 0 {
		return 0, 0, fmt.Errorf("the launcher's socket (PMI_FD=%s) is not open here. %s", env["PMI_FD"], keepDescriptors)
	}
	return wire, inode, nil
}

func joinPMI(env config.Environment, settings config.Settings) (Session, func(), error) {
	rank, size, err := place(env, "PMI_RANK", "PMI_SIZE")
	if err != nil {
		return nil, nil, err
	}
	// The connection serves one client. Once MPI has taken it, MPI carries the few bytes that are needed.
	library := mpi.Find()
	if world, err := library.Communicator(nil); err == nil && world.Size() == size {
		session, err := joinThrough(world, Options{Settings: settings})
		return session, func() {}, err
	} else if library.Finalized() {
		return nil, nil, errors.New("MPI_Finalize has closed the connection to the launcher. Call shmem_init before it")
	}
	wire, inode, err := pmiSocket(env)
	if err != nil {
		return nil, nil, err
	}
	if slurmServesPMI(env) {
		if wire, err = startPMIProxy(wire); err != nil {
			return nil, nil, err
		}
	}
	client, err := pmi.Connect(wire, rank, size)
	if err != nil {
		return nil, nil, err
	}
	session, err := joinThrough(client, Options{Settings: settings})
	return session, func() {
		if wire.inode() == inode && !mpi.Find().Initialized() {
			client.Finalize()
		}
	}, err
}

func joinPMIx(env config.Environment, settings config.Settings) (Session, func(), error) {
	// The connection is MPI's, which may use another copy of the library.
	if world, err := mpi.Find().Communicator(nil); err == nil && world.Size() > 1 {
		session, err := joinThrough(world, Options{Settings: settings})
		return session, func() {}, err
	}
	client, err := pmix.Connect(settings.PMIxLibrary, env["PMIX_NAMESPACE"])
	if err != nil {
		return nil, nil, err
	}
	session, err := joinThrough(client, Options{Settings: settings})
	if err != nil {
		return nil, nil, err
	}
	// MPI_Init may follow. Open MPI 5 fails if PMIx is already connected, and PMIx 4 if it has to connect again.
	if client.CanReconnect() {
		client.Finalize()
		session, err = publishThrough(nil, session)
		return session, func() {}, err
	}
	session, err = publishThrough(client, session)
	return session, client.Finalize, err
}

func joinTorchrun(env config.Environment, settings config.Settings) (Session, func(), error) {
	rank, size, err := place(env, "RANK", "WORLD_SIZE")
	if err != nil || size == 1 {
		return alone{}, func() {}, err
	}
	host := strings.Trim(env["MASTER_ADDR"], " \t\r[]")
	torchPort, err := strconv.ParseUint(strings.TrimSpace(env["MASTER_PORT"]), 10, 16)
	if host == "" || err != nil || torchPort == 0 {
		return nil, nil, fmt.Errorf("WORLD_SIZE=%d asks for a job, but MASTER_ADDR=%q and MASTER_PORT=%q do not say where it meets. "+
			"Set them to PE 0's host and a port", size, env["MASTER_ADDR"], env["MASTER_PORT"])
	}
	// Not the next port: that is where the user's next torch job listens.
	const distance = 1000
	port := int(torchPort) + distance
	if port > maxPort {
		port -= 2 * distance
	}
	port = cmp.Or(settings.BootstrapPort, port)
	if port == int(torchPort) {
		return nil, nil, fmt.Errorf("SHMEM_BOOTSTRAP_PORT=%d is also MASTER_PORT, where torch listens. Choose another", port)
	}
	at := socketAddress{network: "tcp", address: net.JoinHostPort(host, strconv.Itoa(port))}
	if strings.TrimSpace(env["LOCAL_WORLD_SIZE"]) == strconv.Itoa(size) {
		at = localAddress(fmt.Sprint(os.Geteuid(), at.address, env["TORCHELASTIC_RUN_ID"]))
	}
	session, err := at.rendezvous(Options{Rank: rank, Size: size, Settings: settings})
	return session, func() {}, err
}
