package engine_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/device/engine"
)

// recorder captures each stream into the graph of the same number, and never replays one.
type recorder struct {
	*devicetest.Driver
	tellsOfDestruction bool
	destroy            map[engine.Graph]func()
	hostFunctions      int
	words              map[uintptr]bool
}

func (*recorder) GraphOf(stream device.Stream) (engine.Graph, error) {
	return engine.Graph(stream), nil
}
func (*recorder) WriteValue(device.Stream, uintptr, uint64) error { return nil }

func (r *recorder) WaitValue(_ device.Stream, word uintptr, _ uint64) error {
	r.words[word] = true
	return nil
}

func (r *recorder) LaunchHostFunction(device.Stream, func()) (func(), error) {
	r.hostFunctions++
	return func() { r.hostFunctions-- }, nil
}

func (r *recorder) OnDestruction(graph engine.Graph, function func()) error {
	if !r.tellsOfDestruction {
		return device.ErrNotSupported
	}
	r.destroy[graph] = function
	return nil
}

func TestGraphsHoldABoundedNumberOfWords(t *testing.T) {
	const limit = 65536
	for _, tells := range []bool{true, false} {
		var machine devicetest.Machine
		devicetest.RunPEs(t, 1, func(t *testing.T, peers device.Peers) {
			r := &recorder{Driver: machine.NewDriver(), tellsOfDestruction: tells, destroy: map[engine.Graph]func(){}, words: map[uintptr]bool{}}
			e := engine.New(r, engine.Options{})
			heap, err := engine.OpenHeap(e, peers, r.Driver, engine.HeapOptions{Size: 1 << 20})
			require.NoError(t, err)
			ended := 0
			capture := func(stream device.Stream) error {
				return heap.OnReplay(stream, func(context.Context) error { return nil }, func() { ended++ })
			}
			for i := range device.Stream(limit) {
				require.NoError(t, capture(1+i%2))
			}
			require.Len(t, r.words, limit)
			require.ErrorContains(t, capture(3), "graphs hold 65536 operations that need the host")

			if tells {
				r.destroy[1]()
				require.Equal(t, limit/2, r.hostFunctions)
				require.Equal(t, limit/2, ended)
				require.NoError(t, capture(3))
				require.Len(t, r.words, limit, "a word is used again")
				r.destroy[2]()
				r.destroy[3]()
				require.Zero(t, r.hostFunctions)
			}
			require.NoError(t, heap.Close())
			require.NoError(t, e.Close())
			require.Equal(t, tells, r.Live() == 0, "the words stay only while a graph may be replayed")
		})
	}
}
