package executable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	abiNote     = "\x04\x00\x00\x00\x04\x00\x00\x00\x01\x00\x00\x00GNU\x00abcd"
	buildIDNote = "\x04\x00\x00\x00\x03\x00\x00\x00\x03\x00\x00\x00GNU\x00xyz\x00"
)

func TestTheBuildIDIsFoundAmongOtherNotes(t *testing.T) {
	assert.Equal(t, []byte("xyz"), findBuildID([]byte(abiNote+buildIDNote), 4))
	assert.Nil(t, findBuildID([]byte(abiNote), 4))
	assert.Nil(t, findBuildID([]byte(abiNote+buildIDNote[:17]), 4))
}

func FuzzNotes(f *testing.F) {
	f.Add([]byte(abiNote+buildIDNote), uint64(8))
	f.Fuzz(func(t *testing.T, notes []byte, alignment uint64) {
		assert.Contains(t, string(notes), string(findBuildID(notes, max(alignment, 4))))
	})
}
