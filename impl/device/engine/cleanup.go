package engine

import (
	"cmp"
	"slices"
)

// Cleanup collects the steps that release what has been acquired so far.
type Cleanup []func() error

// Add adds a step.
func (c *Cleanup) Add(step func() error) { *c = append(*c, step) }

// Run takes all steps, newest first, and returns the first failure.
func (c *Cleanup) Run() (err error) {
	for _, step := range slices.Backward(*c) {
		err = cmp.Or(err, step())
	}
	*c = nil
	return err
}
