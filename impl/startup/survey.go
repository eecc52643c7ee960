package startup

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"

	"golang.org/x/sys/unix"

	"goshmem/impl/agree"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/heap"
	"goshmem/impl/transport/shm"
)

// description is what a PE tells all others. It is usually the same on all but PE 0, and then travels once.
type description struct {
	Settings    string // those that must be the same on all PEs
	Program     []byte // see identifyPrograms
	GlobalsSize uint64
	Threaded    bool   `json:",omitempty"`
	Secret      []byte `json:",omitempty"`
}

// survey is what a PE learns of the job in the first round. Only its own host and machine come in detail.
type survey struct {
	descriptions []*description // by PE
	host         control.Table  // the files of the PEs that could map each other
	machine      control.Table  // the CPUs of those under this kernel
	processes    control.Table  // and their files, in an elastic job
	oneNetwork   bool           // all PEs are in one network namespace
	fileLimit    uint64         // the least
	heapSize     uint64         // the least of those from an earlier world, or noHeap
}

const noHeap = math.MaxUint64

// The numbers of which the first round finds the least.
const (
	leastNetwork = iota
	leastInvertedNetwork
	leastFileLimit
	leastHeapSize
)

// takeSurvey fails unless the PEs have the same settings.
func (j *Job) takeSurvey(failure error) (*survey, error) {
	place := shm.Here(j.options.Settings.HostID)
	host, machine, processes := group('h', place.Host), group('m', place.Kernel), group('p', place.Kernel)
	network, heapSize := digest(place.Network), uint64(noHeap)
	if j.predecessor != nil {
		heapSize = j.predecessor.HeapSize
	}
	mine := control.Contribution{
		Value:  j.describeSelf(),
		Least:  []uint64{leastNetwork: network, leastInvertedNetwork: ^network, leastFileLimit: heap.FileLimit(), leastHeapSize: heapSize},
		Groups: map[string][]byte{host: nil, machine: allowedCPUs()},
	}
	if !j.mapsNone() {
		mine.Groups[host] = j.own.encode()
	}
	if j.options.World.IsElastic() {
		mine.Groups[processes] = j.own.encode()
	}
	result, err := j.round(mine, failure)
	if err != nil {
		return nil, err
	}
	s := &survey{
		host: result.Groups[host], machine: result.Groups[machine], processes: result.Groups[processes],
		oneNetwork: result.Least[leastNetwork] == ^result.Least[leastInvertedNetwork],
		fileLimit:  result.Least[leastFileLimit], heapSize: result.Least[leastHeapSize],
	}
	if s.descriptions, err = readDescriptions(result.Values, j.options.World.Size()); err != nil {
		return nil, err
	}
	return s, requireSameSettings(s.descriptions)
}

// mapsNone reports whether a network transport has been forced.
func (j *Job) mapsNone() bool { return j.options.Settings.Transport != "auto" }

func (j *Job) describeSelf() []byte {
	settings, program := j.options.Settings, j.options.Program
	mine := description{
		Settings:    CommonSettings(settings) + fmt.Sprintf(" SHMEMX_INIT_REPORT_FAILURES=%t", j.options.World.ReportsFailures()),
		Program:     program.Image().BuildID(),
		GlobalsSize: program.Globals.Size,
		Threaded:    j.options.Threaded,
	}
	if j.rank() == 0 {
		mine.Secret = make([]byte, 32)
		rand.Read(mine.Secret)
	}
	encoded, _ := json.Marshal(mine) // it holds only numbers and text
	return encoded
}

func readDescriptions(values control.Table, size int) ([]*description, error) {
	descriptions := make([]*description, size)
	for _, class := range values {
		shared := new(description)
		if json.Unmarshal(class.Value, shared) != nil {
			return nil, agree.Unintelligible(class.PEs[0])
		}
		for _, pe := range class.PEs {
			descriptions[pe] = shared
		}
	}
	return descriptions, nil
}

// group names the PEs of one place, for one purpose.
func group(purpose byte, place string) string {
	return string(binary.LittleEndian.AppendUint64([]byte{purpose}, digest(place)))
}

func digest(text string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(text))
	return sum.Sum64()
}

// allowedCPUs returns a mask with a bit for each.
func allowedCPUs() (mask []byte) {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // without a mask the PE counts as oversubscribed, which is safe
	for _, word := range allowed {
		mask = binary.LittleEndian.AppendUint64(mask, uint64(word))
	}
	return bytes.TrimRight(mask, "\x00")
}

// countCPUs returns how many CPUs the machine's PEs may run on together.
func (s *survey) countCPUs() (count int) {
	var union []byte
	for _, class := range s.machine {
		union = append(union, class.Value[min(len(union), len(class.Value)):]...)
		for i, cpus := range class.Value {
			union[i] |= cpus
		}
	}
	for _, cpus := range union {
		count += bits.OnesCount8(cpus)
	}
	return count
}
