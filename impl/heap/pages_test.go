package heap

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPagesMatchModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pages Pages
		model := map[uint64]bool{}
		for range 20 {
			quarter := pageSize / 4
			block := Block{quarter * rapid.Uint64Range(0, 900).Draw(t, "offset"), quarter * rapid.Uint64Range(1, 600).Draw(t, "size")}
			adding, end := rapid.Bool().Draw(t, "add"), block.Offset+block.Size
			var missing uint64
			for page := block.Offset / pageSize; page*pageSize < end; page++ {
				if !model[page] {
					missing += pageSize
				}
				if adding {
					model[page] = true
				} else if page*pageSize >= block.Offset && (page+1)*pageSize <= end {
					delete(model, page)
				}
			}
			require.Equal(t, missing, pages.Missing(block))
			if adding {
				pages.Add(block)
			} else {
				pages.Remove(block)
			}
			require.Equal(t, uint64(len(model))*pageSize, pages.Bytes())
		}
	})
}
