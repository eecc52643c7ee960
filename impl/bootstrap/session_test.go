package bootstrap

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

func each(sessions []Session, do func(Session)) {
	var all sync.WaitGroup
	for _, session := range sessions {
		all.Go(func() { do(session) })
	}
	all.Wait()
}

func receive[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(20 * time.Second):
		require.Fail(t, "nothing came")
	}
	return value
}

// handleExits returns the statuses with which the PEs are told to exit.
func handleExits(sessions []Session) <-chan int {
	exits := make(chan int, len(sessions))
	each(sessions, func(s Session) { s.SetHandlers(&Handlers{Exit: func(status int) { exits <- status }}) })
	return exits
}

func gatherRounds(t *testing.T, s Session) {
	value := func(rank, round int) []byte {
		return bytes.Repeat([]byte{byte(rank + round)}, round*round*1000+rank*round)
	}
	for round := range 8 {
		values, err := allgather(s, value(s.Rank(), round))
		if assert.NoError(t, err) && assert.Len(t, values, s.Size()) {
			for rank := range values {
				assert.True(t, bytes.Equal(value(rank, round), values[rank]))
			}
		}
	}
}

// checkSessions holds a kind of session to the contract.
func checkSessions(t *testing.T, open func(t *testing.T, n int) []Session) {
	start := func(t *testing.T, n int) []Session {
		sessions := open(t, n)
		t.Cleanup(func() { each(sessions, func(s Session) { assert.NoError(t, s.Close()) }) })
		for rank, s := range sessions {
			require.Equal(t, []int{rank, n}, []int{s.Rank(), s.Size()})
		}
		return sessions
	}
	t.Run("gathers, and PE 0 may leave at once", func(t *testing.T) {
		for _, n := range []int{1, 2, 5} {
			each(start(t, n), func(s Session) {
				gatherRounds(t, s)
				assert.NoError(t, s.Close())
			})
		}
	})
	t.Run("names a PE that has left", func(t *testing.T) {
		for gone, name := range []string{"PE 0 has", "PE 1 has"} {
			sessions := start(t, 3)
			require.NoError(t, sessions[gone].Close())
			each([]Session{sessions[1-gone], sessions[2]}, func(s Session) {
				_, err := allgather(s, nil)
				assert.ErrorContains(t, err, name)
				assert.Equal(t, diag.PEFailed, diag.CodeOf(err))
			})
		}
	})
	t.Run("abort reaches the others", func(t *testing.T) {
		for aborter, status := range []int{7, 0} {
			sessions := start(t, 4)
			exits := handleExits(sessions)
			sessions[aborter].Abort(status, "")
			for range 3 {
				assert.Equal(t, status, receive(t, exits))
			}
			_, err := allgather(sessions[3], nil)
			assert.Error(t, err)
			assert.Empty(t, exits, "the PE that aborts exits by itself")
		}
	})
}

func TestLocal(t *testing.T) {
	checkSessions(t, func(_ *testing.T, n int) []Session { return Local(n) })
}

func TestOnlyAPEThatNobodySpeaksForShowsItsMessage(t *testing.T) {
	afterStop := func(stop func(coordinator Session)) bool {
		sessions := Local(2)
		defer each(sessions, func(s Session) { assert.NoError(t, s.Close()) })
		other := sessions[1].(*member)
		assert.False(t, other.mustShowOwnMessage())
		stop(sessions[0])
		receive(t, other.stopped)
		return other.mustShowOwnMessage()
	}
	assert.False(t, afterStop(func(coordinator Session) { coordinator.Abort(1, "") }))
	assert.True(t, afterStop(func(coordinator Session) { assert.NoError(t, coordinator.Close()) }))
}

func allgather(s Session, value []byte) ([][]byte, error) {
	result, err := s.Exchange(control.Contribution{Value: value})
	return result.Values.ByRank(s.Size()), err
}

func TestADirectoryLastsWhileSomePEHoldsIt(t *testing.T) {
	sessions := Local(2)
	defer each(sessions, func(s Session) { s.Close() })
	publish := func(value byte) (directory int) {
		each(sessions, func(s Session) {
			result, err := s.Exchange(control.Contribution{Published: []byte{value, byte(s.Rank())}})
			if assert.NoError(t, err) && s.Rank() == 0 {
				directory = result.Directory
			}
		})
		return directory
	}
	first := publish(7)
	sessions[0].Release(first)
	second := publish(8)
	for directory, value := range map[int]byte{first: 7, second: 8} {
		values, err := sessions[1].Fetch(control.Page{Directory: directory})
		require.NoError(t, err)
		assert.Equal(t, [][]byte{{value, 0}, {value, 1}}, values)
	}
	sessions[1].Release(first)
	publish(9)
	_, err := sessions[1].Fetch(control.Page{Directory: first})
	require.Error(t, err)
	require.NoError(t, sessions[0].Close())
	_, err = sessions[1].Fetch(control.Page{Directory: second})
	assert.ErrorContains(t, err, "PE 0 has")
}
