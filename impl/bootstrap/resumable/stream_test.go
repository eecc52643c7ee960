package resumable

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// brittle swallows a write and breaks once it has carried its share.
type brittle struct {
	net.Conn
	left int
}

func (b *brittle) Write(data []byte) (int, error) {
	if b.left -= len(data); b.left < 0 {
		return len(data), b.Close()
	}
	return b.Conn.Write(data)
}

// skipToNearWrap makes it seem that nearly all the bytes that a frame can count have passed in both directions.
func skipToNearWrap(t *testing.T, s *Stream) {
	block := make([]byte, window)
	for range math.MaxInt32/window - 1 {
		s.out.AppendZeroCopy(block)
		s.out.Advance(window)
	}
	s.written = s.out.End()
	s.read = s.out.End()
	assert.NoError(t, s.out.Acknowledge(s.out.End()))
}

func TestEveryByteOnceOverBreakingConnections(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	data := make([]byte, 8*window)
	_, _ = source.Read(data)
	ends := []*Stream{New(), New()}
	var copying, carrying sync.WaitGroup
	for _, s := range ends {
		skipToNearWrap(t, s)
		copying.Go(func() {
			_, err := io.CopyBuffer(s, io.LimitReader(bytes.NewReader(data), math.MaxInt), make([]byte, 100_003))
			assert.NoError(t, err)
		})
		copying.Go(func() {
			got, err := io.ReadAll(io.LimitReader(s, int64(len(data))))
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
		})
	}
	breaks := 0
	carrying.Go(func() {
		for err := error(nil); err != net.ErrClosed; breaks++ { //nolint:errorlint // Run returns it bare
			a, b := net.Pipe()
			carrying.Go(func() { _ = ends[1].Run(b) })
			err = ends[0].Run(&brittle{a, int(source.Uint64() % (window / 2))})
		}
	})
	copying.Wait()
	ends[0].Close()
	ends[1].Close()
	carrying.Wait()
	assert.Greater(t, breaks, 10)
}

type script struct{ io.Reader }

func (script) Write(data []byte) (int, error) { return len(data), nil }
func (script) Close() error                   { return nil }

func FuzzRun(f *testing.F) {
	f.Add([]byte("\x40\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00hi"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		s := New()
		assert.Error(t, s.Run(script{bytes.NewReader(frames)}))
		s.Close()
		got, err := io.ReadAll(s)
		assert.NoError(t, err)
		assert.LessOrEqual(t, len(got), len(frames))
	})
}

func TestOnlyAStreamWithNoNextConnectionIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, givenUp := New(), new(atomic.Int32)
		runBroken := func() {
			ours, theirs := net.Pipe()
			theirs.Close()
			require.Error(t, s.Run(ours))
			s.AwaitNext(time.Minute, func() { givenUp.Add(1) })
		}
		runBroken()
		time.Sleep(40 * time.Second)
		runBroken()
		time.Sleep(40 * time.Second)
		require.Zero(t, givenUp.Load())
		time.Sleep(40 * time.Second)
		synctest.Wait()
		require.EqualValues(t, 1, givenUp.Load())
	})
}
