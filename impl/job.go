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

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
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
	FileLimit             uint64
	Memory, Globals       shm.Handle
	GlobalsSize           uint64
	Program               []byte // see identifyPrograms
	RDMA, Threaded        bool
	Secret                []byte `json:",omitempty"`
}

// jobFacts is what follows from all portraits.
type jobFacts struct {
	// These are the same on every PE.
	sizes
	hosts         []int // by PE; those with the same number map each other
	hostCount     int
	backing       uint64 // what each PE can allocate before the fullest machine runs out
	sharedGlobals bool   // no PE has to serve its globals to a neighbour
	threaded      bool
	reach         transport.Reach
	useUCX        bool
	secret        [32]byte

	machine       []int // the PEs that share this one's memory and cores
	crowded       bool
	globalsSize   uint64 // 0 if they are not symmetric
	otherPrograms []int  // the PEs that run another executable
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
			"SHMEM_GLOBALS=%s SHMEM_CHECK=%t SHMEM_PROFILE=%s",
			version.Release, settings.Transport, settings.SymmetricSize, settings.Algorithm, settings.CellSize,
			settings.Globals, settings.Check, map[bool]string{true: "set", false: "unset"}[settings.Profile != ""]),
		Kernel: digest(place.Kernel), Network: digest(place.Network), Host: digest(place.Host),
		CPUs: allowedCPUs(), RAM: pe.budget.host.Memory(0).Total, AddressSpace: heap.AddressSpace(), FileLimit: heap.FileLimit(),
		Memory: shm.Offer(pe.file.Descriptor), GlobalsSize: program.Globals.Size, Program: program.image().BuildID(),
		Threaded: pe.options.Threaded,
	}
	if settings.Globals == "shared" {
		mine.Globals = shm.Offer(program.File)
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
	return portraits, pe.identifyPrograms(portraits)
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
	if err := sameTerms(portraits); err != nil {
		return jobFacts{}, err
	}
	first, mine := portraits[0], portraits[rank]
	job := jobFacts{sharedGlobals: true, useUCX: true, otherPrograms: otherPrograms(portraits, rank)}
	copy(job.secret[:], first.Secret)
	onKernel, onHost, hostNumbers := map[uint64]uint64{}, map[int]uint64{}, map[uint64]int{}
	for pe, p := range portraits {
		host, seen := hostNumbers[p.Host]
		if !seen || settings.Transport != "auto" {
			host, hostNumbers[p.Host] = pe, pe
		}
		job.hosts = append(job.hosts, host)
		if p.Kernel == mine.Kernel {
			job.machine = append(job.machine, pe)
		}
		onKernel[p.Kernel]++
		onHost[host]++
	}
	if job.hostCount = len(onHost); job.hostCount > 1 {
		job.reach = transport.ReachLoopback
	}
	most := allowance{math.MaxUint64, math.MaxUint64, math.MaxUint64}
	for pe, p := range portraits {
		most.backing = min(most.backing, p.RAM/onKernel[p.Kernel])
		most.file = min(most.file, p.FileLimit)
		job.threaded = job.threaded || p.Threaded
		job.useUCX = job.useUCX && p.RDMA
		if settings.Globals != "none" && !p.canShareGlobals(onHost[job.hosts[pe]]-1) {
			job.sharedGlobals = false
		}
		if p.Network != first.Network {
			job.reach = transport.ReachNetwork
		}
	}
	if settings.Globals != "none" {
		job.globalsSize = mine.GlobalsSize
	}
	for pe, p := range portraits {
		pes, addresses := onHost[job.hosts[pe]], p.AddressSpace
		if job.sharedGlobals && settings.Globals != "none" {
			addresses -= (pes - 1) * p.GlobalsSize / 2 // the other half comes out of the program's share
		}
		most.addresses = min(most.addresses, addresses/pes)
	}
	job.backing = most.backing
	job.useUCX = job.useUCX || settings.Transport == "ucx"
	job.crowded = len(job.machine) > countCPUs(portraits, job.machine)
	var err error
	job.sizes, err = chooseSizes(most, job.hosts, settings)
	return job, err
}

// canShareGlobals reports whether some neighbours can map the PE's globals, and the PE has room for theirs.
func (p portrait) canShareGlobals(neighbours uint64) bool {
	mapped := neighbours * p.GlobalsSize
	return mapped == 0 || p.Globals.Inode != 0 && mapped <= p.AddressSpace
}

// countCPUs returns how many CPUs some PEs of one machine may run on together.
func countCPUs(portraits []portrait, pes []int) (count int) {
	var cpus [len(unix.CPUSet{})]uint64
	for _, pe := range pes {
		for i := range min(len(portraits[pe].CPUs), len(cpus)) {
			cpus[i] |= portraits[pe].CPUs[i]
		}
	}
	for _, word := range cpus {
		count += bits.OnesCount64(word)
	}
	return count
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
