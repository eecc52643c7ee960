// Package startup takes a process from its place in a job to a connected PE: it has the PEs describe themselves to each
// other, lays out and maps their memory, and opens the network. Each step fails on all PEs or on none.
package startup

import (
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
	File  *heap.File // this PE's control area and heap
	Bases Bases
	Kept  heap.Kept

	options   Options
	transport string // see TransportName
	mappings  shm.Mappings
	seenPeers []peerInfo // see SeesPeers
}

// Start maps the job's memory, on all PEs together. Failure is the caller's own, if it has had one, which all then share.
func Start(options Options, failure error) (*Job, error) {
	file, err := heap.NewFile()
	if err != nil {
		file, failure = &heap.File{Descriptor: -1}, err
	}
	j := &Job{File: file, options: options}
	if err := j.start(failure); err != nil {
		j.Close()
		return nil, j.reword(err)
	}
	return j, nil
}

func (j *Job) start(failure error) error {
	peers, err := j.exchangePeerInfo(failure)
	if err != nil {
		return err
	}
	err = j.layOut(peers)
	if !errors.Is(err, errInaccessible) {
		return err
	}
	for rank := range peers {
		peers[rank].Host = uint64(rank) // so the network carries everything
	}
	return j.layOut(peers)
}

// layOut places the PEs on their hosts, and maps their memory.
func (j *Job) layOut(peers []peerInfo) (err error) {
	if j.Facts, err = deriveFacts(peers, j.rank(), j.options.Settings); err != nil {
		return err
	}
	return j.mapMemory(peers)
}

// Close unmaps the job's memory, but for what is kept.
func (j *Job) Close() {
	for _, mapping := range append(j.mappings, j.File.Heap) {
		j.Kept.UnmapOthers(mapping)
	}
	j.mappings, j.File.Heap = nil, nil
	j.File.Close()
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
