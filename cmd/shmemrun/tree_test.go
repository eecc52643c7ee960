package main

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// walk lists the hosts of a tree, each before those below it, and returns its height.
func walk(t *testing.T, hosts []plannedHost, fanOut int) (visited []plannedHost, height int) {
	branches := branchesOf(hosts, fanOut)
	require.Len(t, branches, min(len(hosts), fanOut))
	for _, b := range branches {
		below, heightBelow := walk(t, b[1:], fanOut)
		visited = append(append(visited, b[0]), below...)
		height = max(height, heightBelow+1)
	}
	return visited, height
}

func TestATreeHasEachHostOnceAndIsAsLowAsItsFanOutAllows(t *testing.T) {
	for _, fanOut := range []int{1, 2, 3, 16} {
		for _, count := range []int{1, 2, 3, 6, 7, 16, 17, 63, 272, 273, 2047} {
			hosts := make([]plannedHost, count)
			for i := range hosts {
				hosts[i].Name = strconv.Itoa(i)
			}
			if fanOut == 1 {
				hosts = hosts[:min(count, 20)]
			}
			least := 0
			for room := 0; room < len(hosts); least++ {
				room = (room + 1) * fanOut
			}
			visited, height := walk(t, hosts, fanOut)
			require.Equal(t, hosts, visited)
			require.Equal(t, least, height, "%d hosts, fan-out %d", count, fanOut)
		}
	}
}
