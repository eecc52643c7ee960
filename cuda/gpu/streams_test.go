package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/collective"
	"goshmem/impl/memory"
)

func TestKernelsLeaveOtherArithmeticToTheHost(t *testing.T) {
	can := func(segment memory.Segment, element memory.Element, reduction memory.Reduction) bool {
		c := collective.Call{Kind: collective.Reduce}
		c.Source.At.Segment, c.Dest.At.Segment = segment, segment
		c.Element, c.Reduction = element, reduction
		return kernelsCanReduce(&c)
	}
	assert.True(t, can(memory.Device, memory.BFloat16, memory.Product))
	assert.False(t, can(memory.Device, memory.Float32, memory.Average))
	assert.False(t, can(memory.Selected, memory.Float32, memory.Sum))
	for element := memory.Bool; element < memory.Elements; element++ {
		assert.False(t, can(memory.Device, element, memory.Sum), element)
	}
}
