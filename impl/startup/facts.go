package startup

import (
	"encoding/binary"
	"slices"

	"goshmem/impl/agree"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/heap"
	"goshmem/impl/transport"
	"goshmem/impl/transport/ucx"
)

// Facts is what follows from the PEs' descriptions of themselves.
type Facts struct {
	// These are the same on every PE.
	Sizes
	Hosts         []int  // by PE; those with the same number map each other
	Nodes         []int  // the same, had no network transport been forced
	Backing       uint64 // what each PE can allocate before the fullest machine runs out
	SharedGlobals bool   // no PE has to serve its globals to a neighbour
	Threaded      bool   // some PE has asked for SHMEM_THREAD_MULTIPLE
	PEsPerCPU     int    // on the fullest machine, rounded down
	reach         transport.Reach
	useUCX        bool
	secret        [32]byte

	Machine        []int  // the PEs that share this one's memory and cores
	Oversubscribed bool   // they outnumber those cores
	GlobalsSize    uint64 // 0 if they are not symmetric
	OtherPrograms  []int  // the PEs that run another executable
}

// NeedsNetwork reports whether some PE cannot map some other's memory.
func (f *Facts) NeedsNetwork() bool { return f.reach != transport.ReachSocket || !f.SharedGlobals }

// The numbers of which the second round finds the least. Each PE works out its own from the survey.
const (
	leastBacking              = iota
	leastAddresses            // for each PE that it maps
	leastAddressesWithGlobals // the same if it maps their globals too
	leastSharesGlobals        // 1 if its neighbours can map its globals, and it has room for theirs
	leastInvertedPEsPerCPU
	leastHasRDMA
)

// deriveFacts takes a round. Node lists the PEs that could map this one's memory, itself included.
func (j *Job) deriveFacts(s *survey, node []int) (Facts, error) {
	settings := j.options.Settings
	f := Facts{Machine: s.machine.PEs(), OtherPrograms: otherPrograms(s.descriptions, j.rank())}
	if settings.Globals != "none" {
		f.GlobalsSize = j.options.Program.Globals.Size
	}
	// Unlike the number of a node's first PE, the distance to it repeats from node to node, whether a launcher places PEs in
	// blocks or in turns.
	distance := binary.AppendUvarint(nil, uint64(j.rank()-node[0]))
	result, err := j.round(control.Contribution{Value: distance, Least: j.ownLimits(s, &f, len(node))}, nil)
	if err != nil {
		return Facts{}, err
	}
	if f.Nodes, err = numberNodes(result.Values, len(s.descriptions)); err != nil {
		return Facts{}, err
	}
	f.Hosts = slices.Clone(f.Nodes)
	if j.mapsNone() {
		for pe := range f.Hosts {
			f.Hosts[pe] = pe
		}
	}
	switch {
	case !s.oneNetwork:
		f.reach = transport.ReachNetwork
	case slices.Max(f.Hosts) > 0:
		f.reach = transport.ReachLoopback
	}
	copy(f.secret[:], s.descriptions[0].Secret)
	f.Threaded = slices.ContainsFunc(s.descriptions, func(d *description) bool { return d.Threaded })
	f.Oversubscribed = len(f.Machine) > s.countCPUs()
	f.PEsPerCPU = int(^result.Least[leastInvertedPEsPerCPU])
	f.useUCX = result.Least[leastHasRDMA] == 1 || settings.Transport == "ucx"
	f.SharedGlobals = result.Least[leastSharesGlobals] == 1
	f.Backing = result.Least[leastBacking]
	most := limits{backing: f.Backing, addresses: result.Least[leastAddresses], file: s.fileLimit}
	if f.SharedGlobals {
		most.addresses = result.Least[leastAddressesWithGlobals]
	}
	f.Sizes, err = chooseSizes(most, f.Hosts, settings)
	if s.heapSize != noHeap { // the heaps are there already, and the smallest bounds them all
		f.HeapSize = s.heapSize
	}
	return f, err
}

func (j *Job) ownLimits(s *survey, f *Facts, onNode int) []uint64 {
	mappers := uint64(onNode)
	if j.mapsNone() {
		mappers = 1
	}
	addresses, globals := heap.AddressSpace(), (mappers-1)*f.GlobalsSize
	return []uint64{
		leastBacking:              new(heap.Host).Memory(0).Total / uint64(len(f.Machine)),
		leastAddresses:            addresses / mappers,
		leastAddressesWithGlobals: (addresses - min(addresses, globals/2)) / mappers, // the other half comes out of the program's share
		leastSharesGlobals:        bit(globals == 0 || j.own.globals.Inode != 0 && globals <= addresses),
		leastInvertedPEsPerCPU:    ^uint64(len(f.Machine) / max(s.countCPUs(), 1)),
		// Looking for a device is slow where there is one, so only a job that could use it does.
		leastHasRDMA: bit(!j.mapsNone() && !s.oneNetwork && ucx.WorthTrying(j.options.Settings.Network)),
	}
}

// numberNodes gives each PE the rank of the first on its node.
func numberNodes(distances control.Table, size int) ([]int, error) {
	nodes := make([]int, size)
	for _, class := range distances {
		distance, used := binary.Uvarint(class.Value)
		if used <= 0 || distance > uint64(class.PEs[0]) {
			return nil, agree.Unintelligible(class.PEs[0])
		}
		for _, pe := range class.PEs {
			nodes[pe] = pe - int(distance)
		}
	}
	return nodes, nil
}
