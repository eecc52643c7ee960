package impl

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
	"goshmem/impl/transport"
	"goshmem/impl/transport/shm"
	"goshmem/impl/transport/ucx"
	"goshmem/impl/version"
)

// portrait is what a PE tells the others when the job starts.
type portrait struct {
	Terms                 string // what must be the same on all PEs
	Kernel, Network, Host uint64
	CPUs                  []uint64
	RAM, AddressSpace     uint64
	Memory, Globals       shm.Handle
	GlobalsSize           uint64
	RDMA, Threaded        bool
	Secret                []byte `json:",omitempty"`
}

// jobFacts is what follows from all portraits. But for crowded, neighbours and machineRank, it is the same on every PE.
type jobFacts struct {
	hosts                 []int // by PE; those with the same number map each other
	hostCount             int
	crowded               bool
	neighbours            uint64 // the PEs that share this machine's memory
	machineRank           int
	backing               uint64 // what each PE can allocate before the fullest machine runs out
	controlSize, heapSize uint64
	margins               uint64 // what the checking mode adds to the heap, so that a program which fits still does
	globalsSize           uint64 // 0 if the PEs run different programs
	sharedGlobals         bool
	threaded              bool
	layout                collective.Layout
	reach                 transport.Reach
	useUCX                bool
	secret                [32]byte
}

func digest(text string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(text))
	return sum.Sum64()
}

func (pe *PE) introduce(trouble error) ([]portrait, error) {
	settings, program := &pe.options.Settings, pe.options.Program
	place := shm.Here(settings.HostID)
	mine := portrait{
		Terms: fmt.Sprintf("version=%s SHMEM_TRANSPORT=%s SHMEM_SYMMETRIC_SIZE=%d SHMEM_COLLECTIVE_ALGORITHM=%s SHMEM_COLLECTIVE_CELL=%d "+
			"SHMEM_CHECK=%t SHMEM_PROFILE=%s",
			version.Release, settings.Transport, settings.SymmetricSize, settings.Algorithm, settings.CellSize,
			settings.Check, map[bool]string{true: "set", false: "unset"}[settings.Profile != ""]),
		Kernel: digest(place.Kernel), Network: digest(place.Network), Host: digest(place.Host),
		CPUs: allowedCPUs(), RAM: heap.HostMemory().Total, AddressSpace: heap.AddressSpace(),
		Memory: shm.Offer(pe.file.Descriptor), Globals: shm.Offer(program.File), GlobalsSize: program.Globals.Size,
		Threaded: pe.options.Threaded,
	}
	if pe.rank == 0 {
		mine.Secret = make([]byte, 32)
		rand.Read(mine.Secret)
	}
	message, _ := json.Marshal(mine)
	messages, err := pe.agree(message, trouble)
	if err != nil {
		return nil, err
	}
	portraits := make([]portrait, pe.size)
	for rank := range portraits {
		if json.Unmarshal(messages[rank], &portraits[rank]) != nil {
			return nil, fmt.Errorf("PE %d runs another library or version. Use the same on all hosts", rank)
		}
	}
	// Looking for a device is slow where there is one, so only a job that could use it does.
	if settings.Transport == "auto" && slices.ContainsFunc(portraits, func(p portrait) bool { return p.Network != mine.Network }) {
		answers, err := pe.agree(fmt.Append(nil, ucx.HasRDMADevice(settings.Network)), nil)
		if err != nil {
			return nil, err
		}
		for rank := range portraits {
			portraits[rank].RDMA = string(answers[rank]) == "true"
		}
	}
	return portraits, nil
}

func allowedCPUs() (words []uint64) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // without a mask the PE counts as crowded, which is safe
	for _, word := range allowed {
		words = append(words, uint64(word))
	}
	for len(words) > 0 && words[len(words)-1] == 0 {
		words = words[:len(words)-1]
	}
	return words
}

func conclude(portraits []portrait, rank int, settings *config.Settings) (jobFacts, error) {
	first, mine := portraits[0], portraits[rank]
	if err := sameTerms(portraits); err != nil {
		return jobFacts{}, err
	}
	job := jobFacts{backing: math.MaxUint64, globalsSize: first.GlobalsSize, sharedGlobals: true, useUCX: true}
	copy(job.secret[:], first.Secret)
	onKernel, onHost, hostNumbers := map[uint64]uint64{}, map[int]uint64{}, map[uint64]int{}
	var cpus [len(unix.CPUSet{})]uint64
	for pe, p := range portraits {
		host, seen := hostNumbers[p.Host]
		if !seen || settings.Transport != "auto" {
			host, hostNumbers[p.Host] = pe, pe
		}
		job.hosts = append(job.hosts, host)
		if pe == rank {
			job.machineRank = int(onKernel[p.Kernel])
		}
		onKernel[p.Kernel]++
		onHost[host]++
		for i := 0; p.Kernel == mine.Kernel && i < min(len(p.CPUs), len(cpus)); i++ {
			cpus[i] |= p.CPUs[i]
		}
	}
	job.hostCount, job.neighbours = len(onHost), onKernel[mine.Kernel]
	if job.hostCount > 1 {
		job.reach = transport.ReachLoopback
	}
	var room uint64 = math.MaxUint64 // of address space, for each PE that another maps
	for pe, p := range portraits {
		job.backing, room = min(job.backing, p.RAM/onKernel[p.Kernel]), min(room, p.AddressSpace/onHost[job.hosts[pe]])
		job.threaded, job.useUCX = job.threaded || p.Threaded, job.useUCX && p.RDMA
		if p.GlobalsSize != first.GlobalsSize {
			job.globalsSize = 0
		}
		if p.Globals.Inode == 0 && onHost[job.hosts[pe]] > 1 {
			job.sharedGlobals = false
		}
		if p.Network != first.Network {
			job.reach = transport.ReachNetwork
		}
	}
	job.sharedGlobals = job.sharedGlobals || job.globalsSize == 0
	job.useUCX = job.useUCX || settings.Transport == "ucx"
	cores := 0
	for _, word := range cpus {
		cores += bits.OnesCount64(word)
	}
	job.crowded = job.neighbours > uint64(cores)

	var recordSize uint64
	if settings.Profile != "" {
		recordSize = memory.AlignUp(profile.RecordLimit(len(portraits)), heap.Step)
	}
	job.layout = collective.NewLayout(recordAt+recordSize, room/8, job.hosts)
	job.controlSize = memory.AlignUp(job.layout.End(), heap.Step)
	// Twice what can be backed leaves room for the gaps between blocks.
	job.heapSize = max(2*min(job.backing, room/8*3)&^(heap.Step-1), heap.Step)
	if settings.SymmetricSize > 0 {
		job.heapSize = memory.AlignUp(uint64(settings.SymmetricSize), heap.Step)
		if settings.Check {
			job.margins = job.heapSize
		}
	}
	return job, nil
}

func sameTerms(portraits []portrait) error {
	if !slices.ContainsFunc(portraits, func(p portrait) bool { return p.Terms != portraits[0].Terms }) {
		return nil
	}
	for i := range strings.Fields(portraits[0].Terms) {
		var tally diag.Tally
		for pe, p := range portraits {
			if terms := strings.Fields(p.Terms); i < len(terms) {
				tally.Add(pe, terms[i])
			}
		}
		if tally.Differs() {
			return fmt.Errorf("settings differ: %s. Every PE must have the same", tally.Join(" with ", ", "))
		}
	}
	return nil
}
