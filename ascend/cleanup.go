package ascend

import (
	"cmp"
	"slices"

	"goshmem/ascend/internal/acl"
)

// cleanup collects the steps that release what has been acquired so far.
type cleanup []func() error

func (c *cleanup) add(step func() error) { *c = append(*c, step) }

// call adds a runtime call as a step.
func (c *cleanup) call(release *acl.Function, what uintptr) {
	c.add(func() error { return release.Call(what) })
}

// create calls a runtime function that makes something, and adds the call that releases it.
func (c *cleanup) create(create, release *acl.Function, arguments ...uintptr) (uintptr, error) {
	created, err := create.Create(arguments...)
	if err == nil {
		c.call(release, created)
	}
	return created, err
}

// run takes all steps, newest first, and returns the first failure.
func (c *cleanup) run() (err error) {
	for _, step := range slices.Backward(*c) {
		err = cmp.Or(err, step())
	}
	*c = nil
	return err
}
