package ascend

import (
	"cmp"
	"fmt"
	"sync"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device/engine"
)

// statePage is the device memory at the address that kernels have compiled in. It is mapped while an instance uses it.
type statePage struct {
	mutex   sync.Mutex
	users   map[uint64]bool // by instance
	mapping engine.Cleanup
}

// acquire gives an instance its part of the page, until release is run.
func (p *statePage) acquire(d *driver, instance uint64, release *engine.Cleanup) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case instance >= maxInstances:
		return fmt.Errorf("they know only instances 0..%d", maxInstances-1)
	case p.users[instance]:
		return fmt.Errorf("instance %d is open already", instance)
	case len(p.users) == 0:
		if err := p.mapIn(d); err != nil {
			return cmp.Or(err, p.mapping.Run())
		}
		p.users = map[uint64]bool{}
	}
	p.users[instance] = true
	release.Add(func() error { return p.release(instance) })
	return nil
}

func (p *statePage) mapIn(d *driver) error {
	if _, err := d.reserve(engine.Range{Address: pageReservation, Size: pageReservationSize}, &p.mapping); err != nil {
		return err
	}
	physical, err := d.allocatePhysical(pageSize, d.onDevice(acl.NormalHBM), &p.mapping) // the kind that CANN SHMEM gives it
	if err != nil {
		return err
	}
	if err := d.mapPhysical(engine.Range{Address: pageAddress, Size: pageSize}, physical, &p.mapping); err != nil {
		return err
	}
	return d.Zero(pageAddress, stateSlotSize)
}

func (p *statePage) release(instance uint64) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.users, instance)
	if len(p.users) > 0 {
		return nil
	}
	return p.mapping.Run()
}
