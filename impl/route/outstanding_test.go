package route

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAQuietClearsOnlyWhatStartedBeforeIt(t *testing.T) {
	var o outstanding
	assert.True(t, o.none())
	_ = o.started(nil)
	first := o.beginQuiet()
	assert.False(t, o.none(), "another thread's quiet has to wait too")

	_ = o.started(nil)
	second := o.beginQuiet()
	o.endQuiet(first)
	assert.False(t, o.none())
	o.endQuiet(second)
	assert.True(t, o.none())
}

func TestAWrappedContextIsNeverKnownToBeQuiet(t *testing.T) {
	own := NewRouter(0, 1, nil).NewContext()
	assert.Zero(t, Outstanding(own).Load())
	assert.NotZero(t, Outstanding(struct{ Context }{own}).Load())
}
