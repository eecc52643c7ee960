package heap

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/impl/memory"
)

func collapsingFile(t *testing.T, hugePages uint64) *File {
	t.Helper()
	if err := ProbeCollapse(); err != nil || KernelGivesHugePages() {
		t.Skip("this host needs no collapse, or allows none:", err)
	}
	f, err := NewFile()
	require.NoError(t, err)
	t.Cleanup(f.Close)
	require.NoError(t, f.Map(Step, hugePages*HugePage))
	return f
}

func collapsed(f *File) uint64 {
	_, got := f.Collapsed()
	return got / HugePage
}

func TestCollapseKeepsTheContentAndCommitsOnlyItsRange(t *testing.T) {
	f := collapsingFile(t, 8)
	f.Heap[HugePage+12345] = 7
	for range 2 {
		f.Collapse(Block{HugePage, 2 * HugePage})
	}
	require.EqualValues(t, 2, collapsed(f))
	require.EqualValues(t, 2*HugePage, f.Committed())
	require.EqualValues(t, 7, f.Heap[HugePage+12345])

	f.Release(HugePage, HugePage)
	require.EqualValues(t, HugePage, f.Committed())
	f.Collapse(Block{HugePage, 2 * HugePage})
	require.EqualValues(t, 3, collapsed(f), "a released page is made anew")
}

func TestOnlyUsedPagesAndAFewBehindThemAreCollapsed(t *testing.T) {
	const pages, used, sparse = 64, 4, 40
	f := collapsingFile(t, pages)
	f.Heap[sparse*HugePage] = 1
	for i := range f.Heap[:used*HugePage/8] {
		f.Heap[8*i] = 1
	}
	f.CollapseOnUse(Block{0, pages * HugePage})
	require.Eventually(t, func() bool { return collapsed(f) == 2*used-1 }, time.Minute, time.Millisecond)
	f.StopCollapsing()
	require.EqualValues(t, (2*used-1)*HugePage+pageSize, f.Committed())
	require.EqualValues(t, 1, f.Heap[used*HugePage-8])
}

func TestNeighboursMappingsAreAlignedForHugePages(t *testing.T) {
	f, err := NewFile()
	require.NoError(t, err)
	defer f.Close()
	require.NoError(t, f.Map(Step, Step))
	for range 8 {
		_, err := MapShared(f.Descriptor, 0, pageSize) // shifts the next free address
		require.NoError(t, err)
		mapping, err := MapShared(f.Descriptor, 0, 2*Step)
		require.NoError(t, err)
		require.Zero(t, uintptr(memory.Pointer(mapping))%HugePage)
	}
}
