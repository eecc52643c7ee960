package bootstrap

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAComplaintAwaitsItsReader(t *testing.T) {
	from, to, err := os.Pipe()
	require.NoError(t, err)
	defer from.Close()
	defer to.Close()
	_, err = to.WriteString("why")
	require.NoError(t, err)

	awaitReader(int(to.Fd()), time.Millisecond) // returns although nobody reads

	var reading atomic.Bool
	time.AfterFunc(50*time.Millisecond, func() {
		reading.Store(true)
		_, _ = from.Read(make([]byte, 3))
	})
	awaitReader(int(to.Fd()), time.Minute)
	require.True(t, reading.Load(), "it returned before the message was read")
}
