package impl

import (
	"time"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/ivar"
	"goshmem/impl/message"
	"goshmem/impl/profile"
	"goshmem/impl/route"
	"goshmem/impl/symheap"
)

// profiled tells the profile what each operation was and moved. Transfers and collectives that fail
// are left out, since their sizes may be nonsense.
type profiled struct {
	Operations
	pe       *PE
	recorder *profile.Recorder
	folder   string // on PE 0
}

// crowdedSize is the size beyond which PEs that share cores would be slowed by each other's samplers.
const crowdedSize = 16

func addProfiling(pe *PE, folder string) {
	crowded := pe.job.Oversubscribed && pe.Size() > crowdedSize
	p := &profiled{Operations: pe.Operations, pe: pe, recorder: profile.NewRecorder(pe.Rank(), pe.Size(), crowded), folder: folder}
	pe.Operations = p
	pe.strategy.stopRecording, pe.strategy.writeRecords = p.offer, p.write
}

// IsProfiled reports whether the PE makes a profile.
func (pe *PE) IsProfiled() bool {
	_, is := pe.Operations.(*profiled)
	return is
}

// Watch gives a profiled PE the watcher of its calls, or with nil takes that away.
func (pe *PE) Watch(w profile.Watcher) {
	if p, is := pe.Operations.(*profiled); is {
		p.recorder.Follow(w)
	}
}

// NoteCollective adds to a profile a call that was made without the PE.
func (pe *PE) NoteCollective(group *collective.Group, call *collective.Call) {
	if p, is := pe.Operations.(*profiled); is {
		p.noteCollective(group, call)
	}
}

func (p *profiled) Transfer(call diag.Call, context *Context, t Transfer) error {
	err := p.Operations.Transfer(call, context, t)
	if err == nil {
		p.recorder.NoteTransfer(call, detailOf(context, &t))
	}
	return err
}

func (p *profiled) TransferOnStream(call diag.Call, stream device.Stream, t Transfer) (bool, error) {
	done, err := p.Operations.TransferOnStream(call, stream, t)
	if done {
		t.Completion = route.Nonblocking
		p.recorder.NoteTransfer(call, detailOf(p.pe.defaultContext, &t))
	}
	return done, err
}

func detailOf(context *Context, t *Transfer) profile.Detail {
	return profile.Detail{
		PE:        context.team.Members()[t.PE],
		Bytes:     t.Width * t.Block * t.Blocks,
		Reading:   t.Direction == Get,
		Blocking:  t.Completion == route.Blocking,
		Addresses: uint64(uintptr(t.Dest) | uintptr(t.Source)),
	}
}

func (p *profiled) Atomic(call diag.Call, context *Context, a Atomic) error {
	err := p.Operations.Atomic(call, context, a)
	if err == nil {
		p.recorder.NoteAtomic(call, context.team.Members()[a.PE])
	}
	return err
}

func (p *profiled) Collective(group *collective.Group, call collective.Call) error {
	err := p.Operations.Collective(group, call)
	if err == nil {
		p.noteCollective(group, &call)
	}
	return err
}

func (p *profiled) Exchange(group *collective.Group, x collective.Exchange) error {
	if err := p.Operations.Exchange(group, x); err != nil {
		return err
	}
	if x.Pattern == collective.TeamSync {
		p.recorder.Note(x.Call, profile.Barrier)
		return nil
	}
	rank, size := group.Rank(), len(group.Members())
	p.recorder.NoteCollective(x.Call, x.Input(rank, size), group.Members(), func(member int) uint64 { return x.Owed(rank, member, size) })
	return nil
}

// noteCollective records a collective call by the bytes that it owes each member, whatever way the algorithm sends them.
func (p *profiled) noteCollective(group *collective.Group, c *collective.Call) {
	if c.Kind == collective.Sync {
		p.recorder.Note(c.Call, profile.Barrier)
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
	p.recorder.NoteCollective(c.Call, input, group.Members(), share)
}

func (p *profiled) Message(call diag.Call, team *Team, o message.Operation) (Status, error) {
	status, err := p.Operations.Message(call, team, o)
	switch {
	case err != nil:
	case o.Receive:
		p.recorder.NoteReceive(call, profile.Signal, status.Count*o.Element.Size())
	default:
		p.recorder.NoteSend(call, profile.Signal, team.Members()[o.PE], o.Count*o.Element.Size())
	}
	return status, err
}

func (p *profiled) StartMessage(call diag.Call, team *Team, o message.Operation, after device.Stream) (Request, error) {
	request, err := p.Operations.StartMessage(call, team, o, after)
	switch {
	case err != nil:
	case o.Receive:
		p.recorder.NoteReceive(call, profile.Transfer, o.Count*o.Element.Size())
	default:
		p.recorder.NoteSend(call, profile.Transfer, team.Members()[o.PE], o.Count*o.Element.Size())
	}
	return request, err
}

func (p *profiled) Fence(call diag.Call, context *Context) error {
	p.recorder.NoteCompletion(call, false)
	return p.Operations.Fence(call, context)
}

func (p *profiled) Quiet(call diag.Call, context *Context, members []int32) error {
	p.recorder.NoteCompletion(call, true)
	return p.Operations.Quiet(call, context, members)
}

func (p *profiled) Await(call diag.Call, condition ivar.Condition) (ivar.Result, error) {
	result, err := p.Operations.Await(call, condition)
	missed := result.Value == 0
	if condition.Quorum == ivar.Any {
		missed = result.Value == ivar.NoIndex
	}
	p.recorder.NoteTest(call, condition.Completion == route.Blocking || !missed)
	return result, err
}

func (p *profiled) AwaitRequest(call diag.Call, request Request, limit time.Duration) (bool, error) {
	ended, err := p.Operations.AwaitRequest(call, request, limit)
	p.recorder.NoteTest(call, ended)
	return ended, err
}

func (p *profiled) Lock(call diag.Call, word unsafe.Pointer, completion route.Completion) (bool, error) {
	p.recorder.Note(call, profile.Lock)
	return p.Operations.Lock(call, word, completion)
}

func (p *profiled) Unlock(call diag.Call, word unsafe.Pointer) error {
	p.recorder.Note(call, profile.Lock)
	return p.Operations.Unlock(call, word)
}

func (p *profiled) Allocate(call diag.Call, request symheap.Request) (unsafe.Pointer, error) {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Allocate(call, request)
}

func (p *profiled) Reallocate(call diag.Call, block unsafe.Pointer, size uint64) (unsafe.Pointer, error) {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Reallocate(call, block, size)
}

func (p *profiled) Free(call diag.Call, block unsafe.Pointer) error {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Free(call, block)
}

func (p *profiled) FreeLeniently(call diag.Call, block unsafe.Pointer) error {
	p.recorder.Note(call, profile.Management)
	return p.Operations.FreeLeniently(call, block)
}

func (p *profiled) Split(call diag.Call, parent *Team, members Triplet) (*Team, error) {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Split(call, parent, members)
}

func (p *profiled) Split2D(call diag.Call, parent *Team, rowLength int) (row, column *Team, err error) {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Split2D(call, parent, rowLength)
}

func (p *profiled) Create(call diag.Call, parent *Team, members []int, tag int) (*Team, error) {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Create(call, parent, members, tag)
}

func (p *profiled) Destroy(call diag.Call, team *Team) error {
	p.recorder.Note(call, profile.Management)
	return p.Operations.Destroy(call, team)
}

func (p *profiled) Commit(call diag.Call, leaving bool) (bool, error) {
	p.recorder.Note(call, profile.Barrier)
	return p.Operations.Commit(call, leaving)
}

func (p *profiled) Finalize(call diag.Call) error {
	p.recorder.Note(call, profile.Barrier)
	return p.Operations.Finalize(call)
}
