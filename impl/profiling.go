package impl

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"goshmem/impl/collective"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
	"goshmem/impl/route"
)

// recordAt is where a PE leaves its profile, after its length, for PE 0 to fetch. Only a profiled job has that room.
const recordAt = fabricAt

// prepareProfile gives each of a process's jobs after the first a folder of its own.
func (pe *PE) prepareProfile() (err error) {
	folder := pe.options.Settings.Profile
	if folder == "" || pe.rank != 0 {
		return nil
	}
	if pe.options.Earlier > 0 {
		folder += fmt.Sprintf("/job-%d", pe.options.Earlier+1)
	}
	pe.profileFolder, err = profile.Prepare(folder)
	return err
}

func (pe *PE) startProfile() {
	if pe.options.Settings.Profile != "" {
		pe.recorder = profile.NewRecorder(pe.rank, pe.size)
	}
}

// offerProfile ends the recording.
func (pe *PE) offerProfile() {
	if pe.recorder != nil {
		text, _ := json.Marshal(pe.recorder.Record())
		room := pe.file.Control[recordAt:][:profile.RecordLimit(pe.size)]
		binary.LittleEndian.PutUint64(room, uint64(copy(room[8:], text)))
	}
}

// writeProfile has PE 0 fetch what all have offered, since hosts need not share a file system. The others wait, or
// their exit might end the job. A profile that cannot be written is no reason to fail a job that has done its work.
func (pe *PE) writeProfile() {
	if pe.recorder == nil || pe.barrier() != nil {
		return
	}
	if pe.rank == 0 {
		if err := pe.collectProfile(); err != nil {
			pe.options.Print(fmt.Sprintf("shmem: cannot write the profile to %q: %v", pe.profileFolder, err))
		}
	}
	_ = pe.barrier() // a PE that has gone is the launcher's to report
}

func (pe *PE) collectProfile() error {
	fetch := func(rank int, offset, n uint64) []byte {
		bytes := make([]byte, n)
		pe.service.Get(rank, memory.Address{Offset: recordAt + offset}, memory.Pointer(bytes), memory.Contiguous(n), route.Blocking)
		return bytes
	}
	records := make([]profile.Record, pe.size)
	for rank := range records {
		if err := json.Unmarshal(fetch(rank, 8, binary.LittleEndian.Uint64(fetch(rank, 0, 8))), &records[rank]); err != nil {
			return fmt.Errorf("the record of PE %d: %w", rank, err)
		}
	}
	command, _ := os.ReadFile("/proc/self/cmdline") // the program may have changed os.Args, or loaded the library late
	summary, err := profile.Write(pe.profileFolder, strings.Split(strings.TrimSuffix(string(command), "\x00"), "\x00"), records)
	pe.options.Print(summary)
	return err
}

// endTransfer records a put or get.
func endTransfer(span profile.Span, p passage, t *Transfer, reading bool) {
	span.EndTransfer(profile.Move{
		PE: p.pe, Bytes: p.shape.Bytes(), Reading: reading, Blocking: t.Completion == route.Blocking,
		Addresses: uint64(uintptr(t.Dest) | uintptr(t.Source)),
	})
}

// endCollective records a collective call by the bytes that it owes each member, whatever way the algorithm sends them.
func endCollective(span profile.Span, group *collective.Group, c *collective.Call) {
	if c.Kind == collective.Sync {
		span.End(profile.Barrier)
		return
	}
	rank, block := group.Rank(), c.Count*c.Width
	share := func(member int) uint64 {
		switch {
		case c.Kind == collective.AllToAllV:
			return c.Varied.SourceCounts[member] * c.Width
		case c.Kind == collective.Broadcast && (rank != c.Root || (c.SpareRoot && member == rank)),
			c.Kind == collective.InclusiveScan && member < rank, c.Kind == collective.ExclusiveScan && member <= rank:
			return 0
		}
		return block
	}
	var input uint64
	for member := range group.Members() {
		if c.Kind == collective.AllToAll || c.Kind == collective.AllToAllV || c.Kind == collective.ReduceScatter {
			input += share(member)
		} else {
			input = max(input, share(member))
		}
	}
	span.EndCollective(input, group.Members(), share)
}
