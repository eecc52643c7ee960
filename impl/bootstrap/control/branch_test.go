package control

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "goshmem/tests/harness/seeded"
)

// tree is a coordinator and a Branch for each host, with all messages delivered at once.
type tree struct {
	t           require.TestingT
	coordinator *Coordinator
	root        node
	hosts       []*node
	hostOf      []int
	inboxes     [][]Message
	pes         []Traffic
}

type node struct {
	*Branch
	Traffic
	parent     *node
	children   []*node
	own, below []int
}

func newTree(t require.TestingT, hostOf []int, fanOut int) *tree {
	size := len(hostOf)
	tr := &tree{t: t, coordinator: NewCoordinator(size), hostOf: hostOf, inboxes: make([][]Message, size), pes: make([]Traffic, size)}
	for host := range slices.Max(hostOf) + 1 {
		n := &node{parent: &tr.root}
		if host >= fanOut {
			n.parent = tr.hosts[host/fanOut-1]
		}
		n.parent.children = append(n.parent.children, n)
		tr.hosts = append(tr.hosts, n)
	}
	for rank, host := range hostOf {
		tr.hosts[host].own = append(tr.hosts[host].own, rank)
		for n := tr.hosts[host]; n != nil; n = n.parent {
			n.below = append(n.below, rank)
		}
	}
	for _, n := range tr.hosts {
		n.Branch = NewBranch(size, len(n.below))
	}
	return tr
}

func (tr *tree) send(rank int, m Message) {
	m.Rank = rank
	tr.up(&tr.pes[rank], tr.hosts[tr.hostOf[rank]], m)
}

func (tr *tree) up(from *Traffic, n *node, messages ...Message) {
	for _, m := range messages {
		from.NoteSent(m)
		n.NoteReceived(m)
		if n == &tr.root {
			decision, err := tr.coordinator.Handle(m.Rank, m)
			require.NoError(tr.t, err)
			tr.route(n, decision.Send)
			continue
		}
		up, down := n.Up(m)
		tr.route(n, down)
		tr.up(&n.Traffic, n.parent, up...)
	}
}

func (tr *tree) route(n *node, messages []Message) {
	for _, m := range messages {
		spread := NewSpread(m)
		for _, child := range n.children {
			if m.Rank == Everyone || slices.Contains(child.below, m.Rank) {
				part := spread.For(child.below...)
				n.NoteSent(part)
				child.NoteReceived(part)
				tr.route(child, child.Down(part))
			}
		}
		for _, rank := range n.own {
			if m.Rank == Everyone || m.Rank == rank {
				part := spread.For(rank)
				n.NoteSent(part)
				tr.pes[rank].NoteReceived(part)
				tr.inboxes[rank] = append(tr.inboxes[rank], part)
			}
		}
	}
}

// flush stands for the passing of BatchDelay on each level.
func (tr *tree) flush() {
	for _, n := range slices.Backward(tr.hosts) {
		tr.up(&n.Traffic, n.parent, n.Flush()...)
	}
}

func (tr *tree) onlyAnswer(rank int) Message {
	require.Len(tr.t, tr.inboxes[rank], 1)
	m := tr.inboxes[rank][0]
	tr.inboxes[rank] = nil
	return m
}

func (tr *tree) offer(rank int, c Contribution) {
	tr.send(rank, Message{Kind: Offer, Data: c.Encode(rank)})
}

func upTo(n int) (ranks []int) {
	for rank := range n {
		ranks = append(ranks, rank)
	}
	return ranks
}

func TestATreeGivesEachPEItsPartOfARound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hostOf := rapid.SliceOfN(rapid.IntRange(0, 8), 1, PageSize+8).Draw(t, "hosts")
		size := len(hostOf)
		tr := newTree(t, hostOf, rapid.IntRange(1, 3).Draw(t, "fan-out"))
		for range 2 {
			numbers := rapid.SliceOfN(rapid.Uint64Range(0, 3), size, size).Draw(t, "numbers")
			values := make([][]byte, size)
			for _, rank := range rapid.Permutation(upTo(size)).Draw(t, "order") {
				if rapid.IntRange(0, 9).Draw(t, "pause") == 0 {
					tr.flush()
				}
				values[rank] = fmt.Append(nil, numbers[rank])
				tr.offer(rank, Contribution{
					Value: values[rank], Least: []uint64{numbers[rank], ^numbers[rank]}, Published: []byte{byte(rank)},
					Groups: map[string][]byte{fmt.Sprint(hostOf[rank]): values[rank]},
				})
			}
			for rank, host := range hostOf {
				result, err := DecodeResult(tr.onlyAnswer(rank), size)
				require.NoError(t, err)
				assert.Equal(t, values, result.Values.ByRank(size))
				assert.Equal(t, []uint64{slices.Min(numbers), ^slices.Max(numbers)}, result.Least)
				require.Len(t, result.Groups, 1)
				assert.Equal(t, tr.hosts[host].own, result.Groups[fmt.Sprint(host)].PEs())

				peer := size - 1 - rank
				tr.send(rank, Page{result.Directory, peer / PageSize}.Lookup())
				page, err := PageValues(tr.onlyAnswer(rank), size)
				require.NoError(t, err)
				assert.Equal(t, []byte{byte(peer)}, page[peer%PageSize])
			}
		}
	})
}

func TestATreeHidesNoWaitingPE(t *testing.T) {
	tr := newTree(t, []int{0, 0, 1, 1}, 1)
	tr.offer(2, Contribution{})
	tr.send(2, Message{Kind: Late, Number: 50})
	for rank := range 4 {
		assert.Equal(t, "PEs 0-1,3", string(tr.onlyAnswer(rank).Data))
	}
	tr.offer(0, Contribution{})
	tr.route(&tr.root, tr.coordinator.Remove(3, "died").Send)
	assert.EqualError(t, tr.onlyAnswer(2).Err(), "PE 3 died")
	require.True(t, tr.hosts[0].Holds())
	tr.flush()
	assert.EqualError(t, tr.onlyAnswer(0).Err(), "PE 3 died")
}

func TestABranchAsksOnceForAPage(t *testing.T) {
	b, page := NewBranch(3, 3), Page{Directory: 1}
	ask := func(rank int) (up, down []Message) {
		m := page.Lookup()
		m.Rank = rank
		return b.Up(m)
	}
	found := func(rank int) Message { return new(directories).find(rank, page.Lookup()) }
	first, _ := ask(0)
	second, _ := ask(1)
	assert.Equal(t, []Message{found(0), found(1)}, b.Down(found(0)))
	third, answer := ask(2)
	assert.Equal(t, []Message{page.Lookup()}, slices.Concat(first, second, third))
	assert.Equal(t, []Message{found(2)}, answer)
}

func FuzzSheet(f *testing.F) {
	f.Add(Contribution{Value: []byte("v"), Least: []uint64{7}, Groups: map[string][]byte{"g": {1}}, Published: []byte{2}, Holds: []int{3}}.Encode(4))
	f.Add(sheet{values: Table{{nil, []int{0, 2, 4, 5}}, {[]byte("x"), []int{1, 3}}}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		const size = 9
		_, _ = NewAllgather(size).Offer(data)
		_, _ = PageValues(Message{Data: data}, size)
		if s, err := decodeSheet(data, size); err == nil {
			again, err := decodeSheet(s.encode(), size)
			require.NoError(t, err)
			assert.Equal(t, s, again)
			assert.Len(t, s.values.ByRank(size), size)
		}
	})
}

// roundTraffic returns the bytes that the root, the busiest branch and a PE move in a round in which all agree but for their hosts.
func roundTraffic(t *testing.T, hosts int) (root, branch, pe int64) {
	const perHost, fanOut = 16, 4
	hostOf := upTo(hosts * perHost)
	for rank := range hostOf {
		hostOf[rank] /= perHost
	}
	tr := newTree(t, hostOf, fanOut)
	for rank, host := range hostOf {
		tr.offer(rank, Contribution{Value: make([]byte, 200), Least: []uint64{uint64(rank)}, Groups: map[string][]byte{fmt.Sprintf("%8d", host): nil}})
	}
	total := func(traffic *Traffic) int64 { return traffic.Sent.Load() + traffic.Received.Load() }
	for _, n := range tr.hosts {
		branch = max(branch, total(&n.Traffic))
	}
	assert.Equal(t, Gathered, tr.onlyAnswer(len(hostOf)-1).Kind)
	return total(&tr.root.Traffic), branch, total(&tr.pes[len(hostOf)-1])
}

func TestATreeCarriesOneRecordForEachHost(t *testing.T) {
	const few, many, record = 20, 340, 16 // hosts, and the bytes of a host's name and ranks
	const deeperTree = 128                // adds runs to the ranks that have agreed
	root, branch, pe := roundTraffic(t, few)
	rootOfMany, branchOfMany, peOfMany := roundTraffic(t, many)
	assert.LessOrEqual(t, rootOfMany-root, int64(2*record*(many-few)+deeperTree), "once up and once down")
	assert.LessOrEqual(t, branchOfMany-branch, rootOfMany-root+deeperTree)
	assert.LessOrEqual(t, peOfMany-pe, int64(4))
}
