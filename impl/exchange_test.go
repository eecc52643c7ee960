package impl

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"goshmem/impl/collective"
	"goshmem/impl/collective/kernel"
	"goshmem/impl/config"
	"goshmem/impl/memory"
)

// exchangeCase is a call on all members of the world. Its elements are int32.
type exchangeCase struct {
	Pattern     collective.Pattern
	Reduction   memory.Reduction
	Root        int
	Counts      [][]int // by sender and receiver
	Symmetric   []bool  // by member
	Shift       []int   // of a member's buffers, in elements
	InPlace     bool
	Nonblocking []bool
}

func drawExchange(t *rapid.T, size int, counts *rapid.Generator[int]) exchangeCase {
	byMember := func(label string) []bool {
		if rapid.Bool().Draw(t, label+" differs") {
			return rapid.SliceOfN(rapid.Bool(), size, size).Draw(t, label)
		}
		return slices.Repeat([]bool{rapid.Bool().Draw(t, label)}, size)
	}
	c := exchangeCase{
		Pattern:   collective.TeamAllToAllV - collective.Pattern(rapid.Uint64().Draw(t, "pattern")*0x9e3779b97f4a7c15>>32%11),
		Reduction: rapid.SampledFrom([]memory.Reduction{memory.Sum, memory.Max, memory.Average}).Draw(t, "reduction"),
		Root:      rapid.IntRange(0, size-1).Draw(t, "root"),
		Symmetric: byMember("symmetric"), Nonblocking: byMember("nonblocking"), InPlace: rapid.Bool().Draw(t, "in place"),
	}
	for _, shifted := range byMember("shifted") {
		c.Shift = append(c.Shift, map[bool]int{true: 3}[shifted])
	}
	drawn := rapid.SliceOfN(rapid.SliceOfN(counts, size, size), size, size).Draw(t, "counts")
	for from := range size {
		row := make([]int, size)
		for to := range row {
			switch c.Pattern {
			case collective.TeamAllToAllV:
				row[to] = drawn[from][to]
			case collective.TeamAllGatherV, collective.TeamGatherV:
				row[to] = drawn[from][0]
			case collective.TeamScatterV, collective.TeamReduceScatterV:
				row[to] = drawn[0][to]
			default:
				row[to] = drawn[0][0]
			}
		}
		c.Counts = append(c.Counts, row)
	}
	return c
}

func (c *exchangeCase) is(patterns ...collective.Pattern) bool {
	return slices.Contains(patterns, c.Pattern)
}

func (c *exchangeCase) reduces() bool {
	return c.is(collective.TeamAllReduce, collective.TeamReduce, collective.TeamReduceScatter, collective.TeamReduceScatterV)
}

func (c *exchangeCase) hasBlocks() bool {
	return c.is(collective.TeamReduceScatter, collective.TeamAllToAll, collective.TeamScatterV, collective.TeamReduceScatterV, collective.TeamAllToAllV)
}

// The model's loops would take most of the time under the race detector.
//
//go:norace
func (c *exchangeCase) part(from, to int) []int32 {
	part := make([]int32, c.Counts[from][to])
	if !c.hasBlocks() {
		to = 0
	}
	for i := range part {
		part[i] = int32((i*7 + from*1009 + to*31) % 100003 * (1 + from%3))
	}
	return part
}

//go:norace
func (c *exchangeCase) expected(rank int) (result []int32) {
	switch {
	case c.is(collective.TeamReduce, collective.TeamGatherV) && rank != c.Root:
		return nil
	case c.is(collective.TeamBroadcast, collective.TeamScatterV):
		return c.part(c.Root, rank)
	}
	for from := range c.Counts {
		part := c.part(from, rank)
		if !c.reduces() || from == 0 {
			result = append(result, part...)
			continue
		}
		for i, value := range part {
			if c.Reduction == memory.Max {
				result[i] = max(result[i], value)
			} else {
				result[i] += value
			}
		}
	}
	if c.reduces() && c.Reduction == memory.Average {
		for i := range result {
			result[i] /= int32(len(c.Counts))
		}
	}
	return result
}

func pointerTo(elements []int32) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(elements)) }

func partsOf(buffer []int32, counts []int) (parts []collective.Part) {
	for _, count := range counts {
		parts = append(parts, collective.Part{Pointer: pointerTo(buffer), Count: uint64(count)})
		buffer = buffer[count:]
	}
	return parts
}

// start makes the call with two buffers that are long enough. The function that it returns awaits and checks the result.
func (c *exchangeCase) start(team *Team, source, dest []int32) func() error {
	rank := team.Rank()
	source, dest = source[c.Shift[rank]:], dest[c.Shift[rank]:]
	x := collective.Exchange{Call: testCall, Pattern: c.Pattern, Count: uint64(c.Counts[rank][rank]), Arithmetic: kernel.Arithmetic{Element: memory.Int32}}
	if c.reduces() {
		x.Reduction = c.Reduction
	}
	if c.is(collective.TeamReduce, collective.TeamBroadcast, collective.TeamGatherV, collective.TeamScatterV) {
		x.Root = c.Root
	}
	input, column := c.part(rank, rank), make([]int, team.Size())
	if c.hasBlocks() {
		input = nil
	}
	for member := range column {
		column[member] = c.Counts[member][rank]
		if c.hasBlocks() {
			input = append(input, c.part(rank, member)...)
		}
	}
	switch ownBlock := rank * int(x.Count); {
	case c.is(collective.TeamBroadcast), c.InPlace && !c.is(collective.TeamScatterV, collective.TeamReduceScatterV, collective.TeamAllToAllV) && rank*c.Root%2 == 0:
		dest = source
	case c.InPlace && c.is(collective.TeamAllGather):
		source = dest[ownBlock:]
	case c.InPlace && c.is(collective.TeamReduceScatter):
		dest = source[ownBlock:]
	}
	want := c.expected(rank)
	clear(dest[:len(want)+1])
	copy(source, input)
	beyond := dest[len(want)]
	x.Dest, x.Source = pointerTo(dest), pointerTo(source)
	if x.TakesDests(rank) {
		x.Dests = partsOf(dest, column)
	}
	if x.TakesSources(rank) {
		x.Sources = partsOf(source, c.Counts[rank])
	}
	finish := startOrRun(team, x, c.Nonblocking[rank])
	return func() error {
		if err := finish(); err != nil {
			return err
		}
		n := 4 * uint64(len(want))
		overran := dest[len(want)] != beyond && x.Dest != x.Source // the rest of a source that is also dest may change
		if !bytes.Equal(memory.Bytes(x.Dest, n), memory.Bytes(pointerTo(want), n)) || overran {
			return fmt.Errorf("member %d has a wrong result of %+v", rank, *c)
		}
		return nil
	}
}

func startOrRun(team *Team, x collective.Exchange, nonblocking bool) (finish func() error) {
	if !nonblocking {
		err := team.Exchange(&x)
		return func() error { return err }
	}
	request, err := team.StartExchange(x, NoStream)
	return func() error { return cmp.Or(err, resultOf(request)) }
}

func resultOf(request Request) error {
	if request == nil {
		return nil
	}
	_, err := request.Await(testCall, NoLimit)
	_, result := request.Result()
	return cmp.Or(err, result)
}

// runExchanges starts all the cases before it waits for the first, each on the team that teamOf gives.
func runExchanges(pe *PE, cases []exchangeCase, teamOf func(i int) *Team) error {
	var buffers [][2][]int32
	for i, c := range cases {
		room := 8 + pe.Size()*slices.Max(slices.Concat(c.Counts...))
		pair := unsafe.Slice((*int32)(memory.Pointer(symmetricBytes(pe, uint64(8*room)))), 2*room)
		if !c.Symmetric[teamOf(i).Rank()] {
			pair = make([]int32, 2*room)
		}
		buffers = append(buffers, [2][]int32{pair[:room], pair[room:]})
	}
	var checks []func() error
	for i := range cases {
		checks = append(checks, cases[i].start(teamOf(i), buffers[i][0], buffers[i][1]))
	}
	var err error
	for _, check := range checks {
		err = cmp.Or(err, check())
	}
	return err
}

func TestExchangesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.IntRange(0, rapid.IntRange(0, 2).Draw(t, "last host")), 1, 5).Draw(t, "hosts")
		counts := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(900, 9000))
		cases := make([]exchangeCase, 4)
		for i := range cases {
			cases[i] = drawExchange(t, len(hosts), counts)
		}
		cell := rapid.SampledFrom([]int{16, 2}).Draw(t, "cell")
		lacksWindows := rapid.IntRange(0, 3).Draw(t, "windows") == 3
		runJob(t, hosts, func(s *config.Settings) { s.SubgroupSize = cell }, func(pe *PE) error {
			finish := func() error { return nil }
			if lacksWindows {
				finish = occupyWindows(pe)
			}
			return errors.Join(runExchanges(pe, cases, func(int) *Team { return pe.world }), finish())
		})
	})
}

func sumOf(elements []int32) collective.Exchange {
	return collective.Exchange{
		Call: testCall, Pattern: collective.TeamAllReduce, Arithmetic: kernel.Arithmetic{Element: memory.Int32},
		Dest: pointerTo(elements), Source: pointerTo(elements), Count: uint64(len(elements)),
	}
}

func duplicate(pe *PE) *Team {
	team, _ := pe.Split(testCall, pe.world, Triplet{0, 1, pe.Size()})
	return team
}

// occupyWindows has PE 0 start more calls than it has windows. The others join those in the function that it returns.
func occupyWindows(pe *PE) (finish func() error) {
	teams, requests := make([]*Team, 17), make([]Request, 17)
	sums := make([][]int32, len(teams))
	start := func() {
		for i, team := range teams {
			sums[i] = slices.Repeat([]int32{1}, 20000)
			requests[i], _ = team.StartExchange(sumOf(sums[i]), NoStream)
		}
	}
	for i := range teams {
		teams[i] = duplicate(pe)
	}
	if pe.Rank() == 0 {
		start()
		_, _ = requests[0].Await(testCall, 2*time.Millisecond)
	}
	return func() (err error) {
		if pe.Rank() != 0 {
			start()
		}
		for i, request := range requests {
			err = cmp.Or(err, resultOf(request))
			if slices.Min(sums[i]) != int32(pe.Size()) || slices.Max(sums[i]) != int32(pe.Size()) {
				err = cmp.Or(err, errors.New("a call that held a window has a wrong sum"))
			}
		}
		return err
	}
}

// Long enough for every bank to be used several times.
func TestLongExchanges(t *testing.T) {
	for _, hosts := range [][]int{{0, 0}, {0, 1, 0}} {
		size := len(hosts)
		var cases []exchangeCase
		for pattern := collective.TeamAllReduce; pattern <= collective.TeamAllToAllV; pattern++ {
			c := exchangeCase{Pattern: pattern, Root: 1, InPlace: true, Symmetric: make([]bool, size), Shift: make([]int, size), Nonblocking: make([]bool, size)}
			count := 750_001
			if c.is(collective.TeamAllReduce, collective.TeamReduce, collective.TeamBroadcast) {
				count *= 3
			}
			c.Counts = slices.Repeat([][]int{slices.Repeat([]int{count}, size)}, size)
			cases = append(cases, c)
		}
		runJob(t, hosts, func(s *config.Settings) { s.SymmetricSize = 1 << 30 }, func(pe *PE) error {
			return runExchanges(pe, cases, func(int) *Team { return pe.world })
		})
	}
}
