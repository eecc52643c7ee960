package link

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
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

func TestEveryByteOnceOverBreakingConnections(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	data := make([]byte, 8*window)
	_, _ = source.Read(data)
	ends := []*Link{New(), New()}
	var copying, carrying sync.WaitGroup
	for _, l := range ends {
		const nearWrap = math.MaxInt32 - window
		l.start, l.sent, l.read = nearWrap, nearWrap, nearWrap
		copying.Go(func() {
			_, err := io.CopyBuffer(l, io.LimitReader(bytes.NewReader(data), math.MaxInt), make([]byte, 100_003))
			assert.NoError(t, err)
		})
		copying.Go(func() {
			got, err := io.ReadAll(io.LimitReader(l, int64(len(data))))
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
		})
	}
	breaks := 0
	carrying.Go(func() {
		for err := error(nil); err != net.ErrClosed; breaks++ { //nolint:errorlint // Carry returns it bare
			a, b := net.Pipe()
			carrying.Go(func() { _ = ends[1].Carry(b) })
			err = ends[0].Carry(&brittle{a, int(source.Uint64() % (window / 2))})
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

func FuzzCarry(f *testing.F) {
	f.Add([]byte("\x40\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00hi"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		l := New()
		assert.Error(t, l.Carry(script{bytes.NewReader(frames)}))
		l.Close()
		got, err := io.ReadAll(l)
		assert.NoError(t, err)
		assert.LessOrEqual(t, len(got), len(frames))
	})
}
