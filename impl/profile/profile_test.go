package profile

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALongTimelineKeepsItsSumsInBoundedRoom(t *testing.T) {
	const threads, calls = 4, 20000
	line, routines := timeline{room: fewestSlices}, []Routine{{Name: "put"}}
	for i := range time.Duration(threads * calls) {
		line.add(slice{Start: 100 * i, End: 100 * (i + threads), Calls: 1, Bytes: 3}, routines)
	}
	var count int
	var drawn uint64
	for _, track := range line.tracks {
		count += len(track)
		for i, s := range track {
			drawn += s.Bytes
			require.True(t, i == 0 || track[i-1].End <= s.Start)
		}
	}
	require.LessOrEqual(t, count, fewestSlices)
	require.EqualValues(t, 3*threads*calls, drawn)
}

func TestTheLongestRecordFits(t *testing.T) {
	const size, most = 100, math.MaxInt64
	record := Record{Tracks: make([][]slice, 1)}
	for range mostSlices {
		record.Tracks[0] = append(record.Tracks[0], slice{most, most, 4000, most, most})
	}
	for range 4000 {
		record.Routines = append(record.Routines, Routine{strings.Repeat("x", 60), Lock, most, most, most})
	}
	for range size {
		record.Peers = append(record.Peers, Peer{size, most, most, most, Habit{most, most, strings.Repeat("x", 340)}})
	}
	text, err := json.Marshal(record)
	require.NoError(t, err)
	require.Less(t, uint64(len(text)), RecordLimit(size))
}

func TestBarrierWaitsAreBlamedOnlyWithCause(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		waits, starved [4]time.Duration
		calls          uint64
		evidence       string
	}{
		"one slow PE":              {waits: [4]time.Duration{600, 600, 5, 600}, calls: 10, evidence: "PE 2 spent 995 ms"},
		"a slow PE that changes":   {waits: [4]time.Duration{500, 500, 500, 500}, calls: 10, evidence: "No one PE"},
		"two PEs on each core":     {waits: [4]time.Duration{500, 500, 500, 500}, starved: [4]time.Duration{500, 500, 500, 500}, calls: 10},
		"one PE on a busy core":    {waits: [4]time.Duration{600, 600, 5, 600}, starved: [4]time.Duration{2: 595}, calls: 10},
		"many barriers, all quick": {waits: [4]time.Duration{900, 900, 900, 900}, calls: 1e6},
		"short waits":              {waits: [4]time.Duration{100, 100, 5, 100}, calls: 10},
	} {
		var j Job
		for pe, wait := range c.waits {
			j.PEs = append(j.PEs, Record{Duration: 1000 * ms, Starved: c.starved[pe] * ms, Routines: []Routine{{Kind: Barrier, Calls: c.calls, Time: wait * ms}}})
		}
		evidence := j.barrierWaits().Evidence
		require.Contains(t, evidence, c.evidence, name)
		require.Equal(t, c.evidence == "", evidence == "", name)
	}
}

func TestALargeJobsPageGroupsItsPEs(t *testing.T) {
	j := Job{PEs: make([]Record, 1000)}
	for pe := range j.PEs {
		j.PEs[pe].Peers = []Peer{{PE: 0, Put: 100}}
	}
	var page strings.Builder
	require.NoError(t, j.writePage(&page))
	require.Contains(t, page.String(), "PE 16–31 to PE 0–15: 1,600 bytes")
	require.Contains(t, page.String(), "PE 992–999 to PE 0–15: 800 bytes")
}

func TestFlagsThatNoCallWaitsForShowUnseenPolls(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		polling time.Duration
		tests   uint64
		id      string
		unseen  bool
	}{
		"no call in any poll":   {id: unseenPollsID, unseen: true},
		"calls in some polls":   {polling: 300 * ms, id: "polling", unseen: true},
		"a test for every flag": {polling: 300 * ms, tests: 1000, id: "polling"},
	} {
		record := Record{Duration: 1000 * ms, Polling: Polling{Time: c.polling, Flags: 1000}, Routines: []Routine{{Kind: Signal, Calls: c.tests}}}
		found := (&Job{PEs: []Record{record, record}}).bottlenecks()
		require.Len(t, found, 1, name)
		require.Equal(t, c.id, found[0].ID, name)
		require.Equal(t, c.unseen, strings.Contains(found[0].Evidence, "includes waits that make no call"), name)
	}
}

func TestARoutineThatSomePEsHaveNoPartInKeepsItsKind(t *testing.T) {
	member := Record{Duration: time.Second, Routines: []Routine{{Name: "shmem_team_destroy", Kind: Management, Calls: 5, Time: time.Second}}}
	other := Record{Duration: time.Second, Routines: []Routine{{Name: "shmem_team_destroy", Kind: Query, Calls: 5}}}
	for _, records := range [][]Record{{member, other}, {other, member}} {
		j := Job{PEs: records}
		require.Equal(t, []Routine{{Name: "shmem_team_destroy", Kind: Management, Calls: 10, Time: time.Second}}, j.routines())
		require.Contains(t, j.slowManagement().Evidence, "chiefly in 5 calls of shmem_team_destroy")
	}
}

func TestTheCostIncludesWhatMayHideInQuickCalls(t *testing.T) {
	const ms = time.Millisecond
	for calls, more := range map[uint64]string{
		1e7: "up to 800 ms more (80% of the run)",
		1e6: "up to 300 ms more (30% of the run)",
		1e3: "",
	} {
		record := Record{Duration: 1050 * ms, Cost: Cost{Calls: 50 * ms}, Routines: []Routine{{Kind: Atomic, Calls: calls, Time: 800 * ms}}}
		cost := (&Job{PEs: []Record{record, record}}).cost()
		require.Contains(t, cost, "counting calls took 50.0 ms")
		require.Contains(t, cost, more)
		require.Equal(t, more != "", strings.Contains(cost, "up to"), cost)
	}
}

func TestSmallTransfersFormNoBurstAcrossUntracedData(t *testing.T) {
	for flagsPerGap, want := range map[uint64]uint64{0: 2 * burstCount, 1: 0} {
		r, watched := NewRecorder(0, 2, false), &thread{}
		site := &siteTimes{Site: Site{Kind: Transfer}}
		for gap := range uint64(2 * burstCount) {
			watched.last.Flags += flagsPerGap
			trace := Trace{Number: 100 * gap, Detail: Detail{PE: 1, Bytes: 8}}
			r.findHabits(site, &trace, watched.beginsPhase(&trace))
		}
		require.Equal(t, want, r.habits.small[site].Count)
	}
}
