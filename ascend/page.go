package ascend

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"goshmem/impl/device"
)

// statePage is the device memory at the address that kernels have compiled in. It is mapped while an instance uses it.
type statePage struct {
	mutex sync.Mutex
	users map[uint64]bool // by instance
	held  cleanup
}

// acquire gives an instance its part of the page, until held is run.
func (p *statePage) acquire(r *Runtime, instance uint64, held *cleanup) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case instance >= maxInstances:
		return fmt.Errorf("they know only instances 0..%d", maxInstances-1)
	case p.users[instance]:
		return fmt.Errorf("instance %d is open already", instance)
	case len(p.users) == 0:
		if err := p.mapIn(r); err != nil {
			return cmp.Or(err, p.held.run())
		}
		p.users = map[uint64]bool{}
	}
	p.users[instance] = true
	held.add(func() error { return p.release(instance) })
	return nil
}

func (p *statePage) mapIn(r *Runtime) error {
	reserved, err := r.reserve(pageReservation, pageReservationSize, &p.held)
	if err != nil {
		return err
	}
	if reserved != pageReservation {
		return fmt.Errorf("aclrtReserveMemAddress gave %#x in place of %#x", reserved, pageReservation)
	}
	physical, err := r.allocatePhysical(pageSize, false, &p.held)
	if err != nil {
		return err
	}
	if err := r.mapPhysical(pageAddress, pageSize, physical, &p.held); err != nil {
		return err
	}
	return r.acl.Zero(pageAddress, stateSlotSize)
}

// explainUnpublished warns, but not of the emulator's refusal of an address that hardware may well grant: it makes that
// in every run, and runs no kernels.
func (r *Runtime) explainUnpublished(reason error) {
	listener := r.options.Warn
	if r.acl.Emulated() && !r.device.is950() && errors.Is(reason, device.ErrNotSupported) {
		listener = r.options.Note
	}
	tell(listener, "kernels cannot use the heaps, though host calls can: the state at %#x is not published: %v", pageAddress, reason)
}

func (p *statePage) release(instance uint64) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if delete(p.users, instance); len(p.users) > 0 {
		return nil
	}
	return p.held.run()
}
