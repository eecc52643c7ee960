// Package startup takes a process from its place in a job to a connected PE: it has the PEs describe themselves to each
// other, lays out and maps their memory, and opens the network. Each step fails on all PEs or on none.
package startup

import (
	"cmp"
	"errors"

	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/heap"
	"goshmem/impl/membership"
	"goshmem/impl/transport/shm"
)

// Options is what a process brings to a job.
type Options struct {
	World    *membership.World
	Settings *config.Settings
	Program  executable.Program
	Threaded bool                                  // threads may call at the same time
	Debug    func(format string, arguments ...any) // logs a line for SHMEM_DEBUG
	Warn     func(message string)
}

// Job is a started job as one PE holds it.
type Job struct {
	Facts
	File *heap.File // this PE's heap
	// ControlFile has its control area. That is File, except in an elastic job, where each world has its own.
	ControlFile *heap.File
	Bases       Bases
	Kept        *heap.Kept

	options     Options
	transport   string                  // see TransportName
	mappings    map[shm.Identity][]byte // of its neighbours' files
	deferred    deferredMappings
	own         files
	neighbours  encodedFiles          // of the PEs on its host
	onMachine   encodedFiles          // only in an elastic job
	seesPeers   bool                  // see SeesPeers
	directory   *membership.Directory // of the transport's addresses
	predecessor *Job                  // whose heap and mappings it shares while it may still be discarded
}

// Start maps the job's memory, on all PEs together. Failure is the caller's own, if it has had one, which all then share.
func Start(options Options, failure error) (*Job, error) {
	file, err := newFile()
	j := &Job{File: file, Kept: new(heap.Kept), options: options}
	return j.startOrClose(cmp.Or(err, failure))
}

// newFile returns a file that can be closed, even if it fails.
func newFile() (*heap.File, error) {
	file, err := heap.NewFile()
	if err != nil {
		file = &heap.File{Descriptor: -1}
	}
	return file, err
}

func (j *Job) startOrClose(failure error) (*Job, error) {
	if err := j.start(failure); err != nil {
		j.Close()
		return nil, j.reword(err)
	}
	return j, nil
}

func (j *Job) start(failure error) error {
	j.mappings = map[shm.Identity][]byte{}
	j.ControlFile = j.File
	if j.options.World.IsElastic() {
		var err error
		j.ControlFile, err = newFile()
		failure = cmp.Or(failure, err)
	}
	j.own = j.offerFiles()
	s, err := j.takeSurvey(failure)
	if err != nil {
		return err
	}
	if err := j.identifyPrograms(s.descriptions); err != nil {
		return err
	}
	j.neighbours, j.onMachine = filesIn(s.host), filesIn(s.processes)
	err = j.layOut(s, s.host.PEs())
	if !errors.Is(err, errInaccessible) {
		return err
	}
	return j.layOut(s, []int{j.rank()}) // so the network carries everything
}

// layOut places the PEs on their hosts, and maps their memory.
func (j *Job) layOut(s *survey, node []int) (err error) {
	if j.Facts, err = j.deriveFacts(s, node); err != nil {
		return err
	}
	return j.mapMemory()
}

// Close unmaps the job's memory, but for what is kept and what a predecessor still has.
func (j *Job) Close() {
	j.closeExcept(j.predecessor)
}

// closeExcept leaves what the job shares with another, which may be nil.
func (j *Job) closeExcept(other *Job) {
	j.directory.Close()
	j.unmapNeighbours(other)
	if j.ControlFile != j.File {
		j.ControlFile.Close()
	}
	if other == nil {
		j.Kept.UnmapOthers(j.File.Heap)
		j.File.Heap = nil
		j.File.Close()
	}
}

func (j *Job) rank() int { return j.options.World.Rank() }

// reword names the PE at fault only on the others, since a message begins with the PE that shows it.
func (j *Job) reword(err error) error {
	failure, agreed := errors.AsType[*agree.Failure](err)
	switch {
	case !agreed:
		return err
	case failure.PE == j.rank():
		return failure.Cause()
	}
	return diag.CodeOf(err).Errorf("on PE %d, %s", failure.PE, failure.Text)
}
