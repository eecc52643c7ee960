package stream

import (
	"bytes"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
	_ "goshmem/tests/harness/seeded"
)

// byHand is a backend that leaves moving the bytes to the test.
type byHand struct{}

func (byHand) Send(*Endpoint)            {}
func (byHand) Poll() bool                { return false }
func (byHand) Arm() (int, time.Duration) { return -1, Never }
func (byHand) RunTimers()                {}
func (byHand) Disconnect(*Endpoint)      {}
func (byHand) Release()                  {}

func newEngine(target transport.Target, fail func(error)) *Engine {
	return New(transport.Config{Size: 2, Target: target, Fail: fail}, byHand{})
}

// deliver moves up to n bytes, through Feed or in place, and reports whether there were any.
func deliver(from, to *Endpoint, n int, inPlace bool) bool {
	piece := from.Unsent(0)
	piece = piece[:min(n, len(piece))]
	if inPlace && to.Expected() > 0 && len(piece) > 0 {
		window := to.Window(len(piece))
		n = copy(window, piece)
		from.Sent(n)
		to.Filled(window[:n])
	} else {
		from.Sent(len(piece))
		to.Feed(piece)
	}
	return len(piece) > 0
}

func TestAnySplitAndAnyLossGiveTheSameMemory(t *testing.T) {
	const size, steps = 128 << 10, 7 // too few to fill a window, which would wait for the backend
	target := transporttest.NewMemory(t, size)
	rapid.Check(t, func(t *rapid.T) {
		ignore := func(error) {}
		a, b := newEngine(nil, ignore), newEngine(target, ignore)
		out, in, channel := a.Endpoint(1), b.Endpoint(0), a.NewChannel()
		segment := rapid.SampledFrom([]memory.Segment{memory.Heap, memory.Device}).Draw(t, "segment")
		model := bytes.Clone(target.Segments[segment])
		var done transport.Pending
		var fetched, expected [steps]uint64
		for step := range steps {
			at := memory.Address{Segment: segment, Offset: rapid.Uint64Range(0, 99).Draw(t, "offset")}
			data := transporttest.Fill(make([]byte, rapid.SampledFrom([]int{1, 8, 27, 5000, copyLimit + 9}).Draw(t, "bytes")), uint64(step))
			require.NoError(t, channel.Put(1, at, memory.Pointer(data), memory.Contiguous(uint64(len(data))), &done))
			copy(model[at.Offset:], data)
			at.Offset &^= 7
			require.NoError(t, channel.Atomic(1, at, transporttest.Add(3), unsafe.Pointer(&fetched[step]), &done))
			expected[step] = transporttest.Add(3).Apply(unsafe.Pointer(&model[at.Offset]))
			for range rapid.IntRange(0, 8).Draw(t, "pieces") {
				from, to := out, in
				if rapid.Bool().Draw(t, "backwards") {
					from, to = in, out
				}
				deliver(from, to, rapid.IntRange(1, 9000).Draw(t, "piece"), rapid.Bool().Draw(t, "in place"))
				from.Sent(min(len(from.Unsent(0)), rapid.IntRange(0, 99).Draw(t, "lost")))
				require.NoError(t, from.Rewind(to.Received()))
			}
		}
		back := make([]byte, size)
		require.NoError(t, channel.Get(1, memory.Address{Segment: segment}, memory.Pointer(back), memory.Contiguous(size), &done))
		for moving := true; moving; {
			moving = deliver(out, in, 4099, true) || deliver(in, out, 4099, true)
		}
		require.True(t, done.Done() && out.Complete() && !in.Failed())
		require.Equal(t, expected, fetched)
		require.True(t, bytes.Equal(model, back))
	})
}

func TestAGetCanBeAbandonedAtAnyByte(t *testing.T) {
	const size = 2 * stageLimit
	target := transporttest.NewMemory(t, size)
	transporttest.Fill(target.Segments[memory.Heap], 1)
	shapes := []memory.Shape{
		memory.Contiguous(5), memory.Contiguous(100), memory.Contiguous(stageLimit + 3),
		{Rows: 9000, RowBytes: 11, LocalPitch: 13, RemotePitch: 17},
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := newEngine(nil, nil), newEngine(target, nil)
		out, in, channel := a.Endpoint(1), b.Endpoint(0), a.NewChannel()
		shape := rapid.SampledFrom(shapes).Draw(t, "shape")
		dropped := make([]byte, size)[rapid.IntRange(0, 7).Draw(t, "alignment"):]
		kept := make([]byte, 999)
		var abandoned, done transport.Pending
		require.NoError(t, channel.Get(1, transporttest.Heap(0), memory.Pointer(dropped), shape, &abandoned))
		require.NoError(t, channel.Atomic(1, transporttest.Heap(0), transporttest.Add(0), memory.Pointer(dropped), &abandoned))
		require.NoError(t, channel.Get(1, transporttest.Heap(0), memory.Pointer(kept), memory.Contiguous(999), &done))
		deliver(out, in, size, false)
		for range rapid.IntRange(0, 6).Draw(t, "pieces") {
			deliver(in, out, rapid.IntRange(1, 70).Draw(t, "piece"), rapid.Bool().Draw(t, "in place"))
		}
		channel.Abandon(1, &abandoned)
		clear(dropped)
		for moving := true; moving; {
			moving = deliver(in, out, 4099, true)
		}
		require.True(t, done.Done() && abandoned.Done() && out.Complete())
		require.Equal(t, target.Segments[memory.Heap][:999], kept)
		require.Equal(t, len(dropped), bytes.Count(dropped, []byte{0}))
	})
}

func encode(h header, payload int) []byte {
	b := bytes.Repeat([]byte{0xab}, headerBytes+payload)
	h.encode(b)
	return b
}

var refusals = map[string]header{
	"no frame of kind 0":               {},
	"is too long":                      {kind: kindPut, length: frameLimit + 1},
	"too long to stage":                {kind: kindPutRows, length: stageLimit + 1},
	"in segment 9":                     {kind: kindGet, length: 8, at: memory.Address{Segment: 9}},
	"lie outside segment":              {kind: kindPut, length: 16, at: transporttest.Heap(1<<64 - 8)},
	"exceed any segment":               {kind: kindGetRows, length: 24, first: 8, second: 1 << 63},
	"do not make rows":                 {kind: kindGetRows, length: 9, first: 8, second: 8},
	"no atomic 3 on 8 bytes":           {kind: kindAtomic, op: memory.Add, width: 8, at: transporttest.Heap(4)},
	"replies to nothing":               {kind: kindValue},
	"acknowledges byte 7 of 0":         {kind: kindAck, first: 7},
	"asks for a key that cannot exist": {kind: kindQuery},
	"revokes a key that cannot exist":  {kind: kindRevoke},
}

func TestBadFramesFailThePeerWithTheCause(t *testing.T) {
	target := transporttest.NewMemory(t, 4096)
	for cause, h := range refusals {
		faults := make(chan error)
		ep := newEngine(target, func(err error) { faults <- err }).Endpoint(1)
		ep.Feed(encode(h, 0))
		require.True(t, ep.Failed(), cause)
		fault := <-faults
		assert.Regexp(t, "^PE 1 sent .*"+cause, fault.Error())
		assert.Equal(t, diag.PEFailed, diag.CodeOf(fault))
	}
}

func TestAPeerThatNeverAcknowledgesCannotExhaustMemory(t *testing.T) {
	ep := newEngine(transporttest.NewMemory(t, copyLimit), func(error) {}).Endpoint(1)
	ep.Feed(bytes.Repeat(encode(header{kind: kindGet, length: copyLimit}, 0), 10000))
	assert.True(t, ep.Failed())
	assert.Less(t, ep.out.Copied(), 2*backlogCap)
}

// FuzzFeed checks that no stream crashes the receiver or writes outside the segments and the buffers of its gets.
func FuzzFeed(f *testing.F) {
	for _, h := range refusals {
		f.Add(encode(h, 0), uint8(200))
	}
	f.Add(bytes.Join([][]byte{
		encode(header{kind: kindPut, length: 21, at: transporttest.Heap(3)}, 21),
		encode(header{kind: kindPutRows, length: 8, first: 4, second: 12, at: memory.Address{Segment: memory.Device}}, 8),
		encode(header{kind: kindFetch, op: memory.Xor, width: 4, first: 1}, 0),
		encode(header{kind: kindGet, length: 64}, 0), encode(header{kind: kindFlush}, 0),
		encode(header{kind: kindReply, length: 64}, 64), encode(header{kind: kindValue, first: 5}, 0),
	}, nil), uint8(6))
	const size = 64
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		arena := make([]byte, 2*size*(memory.Segments+3))
		block := func(i int) []byte { return arena[(2*i+1)*size:][:size] }
		var target transporttest.Memory
		for i := range target.Segments {
			target.Segments[i] = block(i)
		}
		e := newEngine(&target, func(error) {})
		ep, channel := e.Endpoint(1), e.NewChannel()
		require.NoError(t, channel.Get(1, transporttest.Heap(0), memory.Pointer(block(memory.Segments)), memory.Contiguous(size), nil))
		require.NoError(t, channel.Atomic(1, transporttest.Heap(0), transporttest.Add(1), memory.Pointer(block(memory.Segments+1)), nil))
		ep.Sent(len(ep.Unsent(0)))
		for rest := data; len(rest) > 0; {
			n := min(len(rest), int(piece)+1)
			ep.Feed(rest[:n])
			rest = rest[n:]
		}
		require.True(t, ep.Failed() || ep.Received() == uint64(len(data)))
		for i := range memory.Segments + 2 {
			clear(block(i))
		}
		require.Equal(t, make([]byte, len(arena)), arena)
	})
}
