package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBind(t *testing.T) {
	// Two nodes of two cores of two threads.
	cores := []core{{0, []int{0, 4}}, {0, []int{1, 5}}, {1, []int{2, 6}}, {1, []int{3, 7}}}
	for _, c := range []struct {
		policy   string
		pes      int
		expected string
	}{
		{"", 1, "[[0 4 1 5 2 6 3 7]]"},
		{"", 2, "[[0 4 1 5] [2 6 3 7]]"},
		{"", 3, "[[0 4] [1 5] [2 6 3 7]]"},
		{"", 8, "[[0] [4] [1] [5] [2] [6] [3] [7]]"},
		{"core", 2, "[[0 4] [2 6]]"},
		{"core", 5, "[[0 4] [0 4] [1 5] [2 6] [3 7]]"},
		{"numa", 1, "[[0 4 1 5]]"},
		{"numa", 3, "[[0 4 1 5] [0 4 1 5] [2 6 3 7]]"},
		{"none", 1, "[[0 4 1 5 2 6 3 7]]"},
	} {
		assert.Equal(t, c.expected, fmt.Sprint(bind(c.policy, cores, c.pes)), "%q on %d PEs", c.policy, c.pes)
	}
}
