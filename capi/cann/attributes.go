package cann

/*
#include "../entry/cann.h"
*/
import "C"

import (
	"strconv"
	"strings"
	"time"
	"unsafe"

	"goshmem/ascend"
	"goshmem/capi/instance"
	"goshmem/impl/bootstrap"
)

// The limits of CANN SHMEM.
const (
	MaxPEs      = 16384
	MaxHeapSize = 40 << 30
)

// BootstrapMode is a mask of ways for PEs to find each other, with the values of aclshmemx_bootstrap_t.
type BootstrapMode uint32

// The modes. Where a mask has several, the highest counts.
const (
	ByDefault BootstrapMode = C.ACLSHMEMX_INIT_WITH_DEFAULT
	ByMPI     BootstrapMode = C.ACLSHMEMX_INIT_WITH_MPI
	ByID      BootstrapMode = C.ACLSHMEMX_INIT_WITH_UNIQUEID
)

// Attributes are one PE's arguments to aclshmemx_init_attr.
type Attributes struct {
	ascend.InstanceOptions
	Modes                       BootstrapMode
	Rank, PEs                   int
	Address                     string
	Arguments                   unsafe.Pointer // to a UniqueID or an MPI_Comm, or nil
	InitTimeout, ControlTimeout time.Duration
	Socket                      int
}

// UniqueID is an aclshmemx_uniqueid_t.
type UniqueID struct {
	Version   int32
	Rank, PEs int32 // unused
	Bytes     [bootstrap.IDSize]byte
}

// CheckJob refuses a place in a job, or a heap size, that CANN SHMEM refuses.
func CheckJob(rank, pes int, heapSize uint64) error {
	switch {
	case pes < 1 || pes > MaxPEs:
		return InvalidValue.Errorf("n_pes is %d. A job has 1 to %d PEs", pes, MaxPEs)
	case rank < 0:
		return InvalidValue.Errorf("my_pe is %d. PEs count from 0", rank)
	case rank >= pes:
		return InvalidParam.Errorf("my_pe is %d, and n_pes only %d. PEs count from 0", rank, pes)
	case heapSize == 0 || heapSize > MaxHeapSize:
		return InvalidValue.Errorf("local_mem_size is %d. A heap has from 1 byte to 40 GiB", int64(heapSize))
	}
	return nil
}

// Check refuses what cannot be right, before any other PE is involved.
func (a *Attributes) Check() error {
	const remedy = "In C, start the attributes from ACLSHMEMX_INIT_ATTR_INITIALIZER"
	switch err := CheckJob(a.Rank, a.PEs, a.Size); {
	case err != nil:
		return err
	case a.InitTimeout == 0 || a.ControlTimeout == 0:
		return InvalidValue.Errorf("shm_init_timeout or control_operation_timeout is 0, and must be at least a second. %s", remedy)
	case a.Engines == 0 || a.Engines > ascend.MTE|ascend.SDMA|ascend.RoCE|ascend.UDMA:
		return InvalidValue.Errorf("data_op_engine_type is %d, which is no mask of ACLSHMEM_DATA_OP_* values. %s", int32(a.Engines), remedy)
	case a.Modes&(ByDefault|ByMPI|ByID) == 0:
		return InvalidParam.Errorf("the flags %#x choose no way to start. Pass ACLSHMEMX_INIT_WITH_DEFAULT, _MPI or _UNIQUEID", uint32(a.Modes))
	}
	return nil
}

// ChoosePort gives an instance other than 0 its own port, if its address has port 0.
func (a *Attributes) ChoosePort(portRange string) error {
	host, open := strings.CutSuffix(strings.TrimSpace(a.Address), ":0")
	if !open || a.ID == 0 || a.Modes&(ByMPI|ByID) != 0 {
		return nil
	}
	from, to, _ := strings.Cut(portRange, ":")
	first, badFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, badLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	switch {
	case badFirst != nil || badLast != nil || last < first:
		return InvalidValue.Errorf("ip_port has port 0, and SHMEM_INSTANCE_PORT_RANGE=%q is no range to choose from. Write first:last", portRange)
	case a.ID > last-first:
		return InvalidValue.Errorf("SHMEM_INSTANCE_PORT_RANGE=%s has no port for instance %d. Widen it, or use a lower instance_id", portRange, a.ID)
	}
	a.Address = host + ":" + strconv.FormatUint(first+a.ID, 10)
	return nil
}

// Join joins the job that the attributes describe. The credentials may be nil.
func (a *Attributes) Join(j instance.Joining, credentials *bootstrap.Credentials) (session bootstrap.Session, err error) {
	options := j.Options
	options.Rank, options.Size = a.Rank, a.PEs
	options.Timeout, options.GatherTimeout = a.InitTimeout, a.ControlTimeout
	options.Socket = a.Socket
	if credentials != nil {
		if options.TLS, err = bootstrap.NewTLS(*credentials); err != nil {
			return nil, err
		}
	}
	id, source := (*UniqueID)(a.Arguments), "the MPI communicator"
	switch {
	case a.Modes&ByID == 0 && a.Modes&ByMPI != 0:
		session, err = bootstrap.JoinMPI(a.Arguments, options)
	case a.Modes&ByID == 0 && strings.TrimSpace(a.Address) != "":
		return bootstrap.Rendezvous(a.Address, options)
	case id != nil && (a.Modes&ByID != 0 || id.Bytes != UniqueID{}.Bytes):
		session, err = instance.IDs.JoinByID(id.Bytes[:], options)
	case a.Modes&ByID != 0:
		return nil, InvalidParam.Errorf("comm_args is NULL. Point it to a unique id with aclshmemx_set_attr_uniqueid_args")
	case a.ID != 0:
		return nil, InvalidValue.Errorf("instance %d has neither ip_port nor a unique id. Give it one", a.ID)
	default:
		session, err = instance.Launched(j)
		source = "the launcher's job, which serves when there is neither ip_port nor a unique id"
	}
	switch {
	case err != nil:
		return nil, BootstrapError.Errorf("%w", err)
	case session.Rank() != a.Rank || session.Size() != a.PEs:
		err = InvalidParam.Errorf("my_pe is %d and n_pes %d, but this process is number %d of %d in %s. Make them agree",
			a.Rank, a.PEs, session.Rank(), session.Size(), source)
	}
	return session, err
}
