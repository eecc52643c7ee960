package bootstrap

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmix"
)

// launcherValues is what a stand-in for a launcher keeps for a job.
type launcherValues struct {
	byRank sync.Map
	fence  sync.WaitGroup
	calls  atomic.Int32 // of Collect
}

// fakeStore is one PE's connection to it.
type fakeStore struct {
	*launcherValues
	rank                    int
	missed                  bool
	collectFails, readFails error
}

func (f fakeStore) Collects() bool { return !f.missed }

func (f fakeStore) Collect(value []byte) (func(int) ([]byte, error), error) {
	f.calls.Add(1)
	f.byRank.Store(f.rank, value)
	f.fence.Done()
	f.fence.Wait()
	return func(rank int) ([]byte, error) {
		theirs, _ := f.byRank.Load(rank)
		return theirs.([]byte), f.readFails
	}, f.collectFails
}

// storingJob gives PE 1 what change makes of its store.
func storingJob(t *testing.T, pes int, change func(fakeStore) store) ([]Session, *launcherValues) {
	values, sessions := new(launcherValues), Local(pes)
	values.fence.Add(pes)
	storing := make([]Session, pes)
	t.Cleanup(func() { each(sessions, func(s Session) { s.Close() }) })
	each(sessions, func(s Session) {
		fake := fakeStore{launcherValues: values, rank: s.Rank()}
		var own store = fake
		if s.Rank() == 1 && change != nil {
			own = change(fake)
		}
		var err error
		storing[s.Rank()], err = publishThrough(own, s)
		assert.NoError(t, err)
	})
	require.NotContains(t, storing, nil)
	return storing, values
}

// publishAll returns the directory in which each PE has put a name and its rank.
func publishAll(t *testing.T, sessions []Session, name string) int {
	var directory atomic.Int64
	each(sessions, func(s Session) {
		result, err := s.Exchange(control.Contribution{Published: fmt.Append(nil, name, s.Rank())})
		assert.NoError(t, err)
		directory.Store(int64(result.Directory))
	})
	return int(directory.Load())
}

func assertDirectory(t *testing.T, s Session, directory int, name string) {
	t.Helper()
	var values [][]byte
	for page := 0; page*control.PageSize < s.Size(); page++ {
		more, err := s.Fetch(control.Page{Directory: directory, Number: page})
		require.NoError(t, err)
		values = append(values, more...)
	}
	require.Len(t, values, s.Size())
	for rank, value := range values {
		assert.Equal(t, fmt.Sprint(name, rank), string(value))
	}
}

func TestOnlyTheFirstDirectoryStaysWithTheLauncher(t *testing.T) {
	const pes = control.PageSize + 2
	sessions, values := storingJob(t, pes, nil)
	first := publishAll(t, sessions, "first")
	assertDirectory(t, sessions[1], publishAll(t, sessions, "second"), "second")
	assert.EqualValues(t, pes, values.calls.Load())
	require.NoError(t, sessions[0].Close())
	assertDirectory(t, sessions[1], first, "first") // with no coordinator left
}

func TestOnePEWithoutAStoreLeavesTheDirectoryToTheCoordinator(t *testing.T) {
	for name, change := range map[string]func(fakeStore) store{
		"disconnected":     func(fakeStore) store { return nil },
		"does not collect": func(f fakeStore) store { return fakeStore{launcherValues: f.launcherValues, missed: true} },
	} {
		sessions, values := storingJob(t, 3, change)
		assertDirectory(t, sessions[2], publishAll(t, sessions, name), name)
		assert.Zero(t, values.calls.Load())
	}
}

func TestNobodyWaitsInTheStoreForAPEThatDoesNotPublish(t *testing.T) {
	sessions, values := storingJob(t, 3, nil)
	each(sessions, func(s Session) {
		mine := control.Contribution{Published: []byte("address")}
		if s.Rank() == 1 {
			mine = control.Contribution{Value: []byte("failure")}
		}
		result, err := s.Exchange(mine)
		assert.NoError(t, err)
		assert.Equal(t, "failure", string(result.Values.ByRank(3)[1]))
	})
	require.NoError(t, sessions[2].Close())
	each(sessions[:2], func(s Session) {
		_, err := s.Exchange(control.Contribution{Published: []byte("address")})
		assert.ErrorContains(t, err, "PE 2 has left the job")
	})
	assert.Zero(t, values.calls.Load())
}

func TestAFailureOfTheStoreShowsInAFetch(t *testing.T) {
	broken := errors.New("broken")
	for _, c := range []struct{ collectFails, readFails, expected error }{
		{broken, nil, ErrStore}, {nil, broken, ErrStore}, {nil, pmix.ErrDisconnected, pmix.ErrDisconnected},
	} {
		sessions, _ := storingJob(t, 2, func(f fakeStore) store {
			f.collectFails, f.readFails = c.collectFails, c.readFails
			return f
		})
		_, err := sessions[1].Fetch(control.Page{Directory: publishAll(t, sessions, "address")})
		assert.ErrorIs(t, err, c.expected)
		assert.Equal(t, errors.Is(c.expected, ErrStore), errors.Is(err, ErrStore), "the end of a job is not reported")
	}
}
