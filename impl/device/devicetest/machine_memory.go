package devicetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
)

// mapping is an allocation as one device sees it. The bytes of device memory lie elsewhere than its addresses.
type mapping struct {
	address  uintptr
	bytes    []byte
	kind     engine.MemoryKind
	imported bool
}

// reservation is addresses that the process holds.
type reservation struct {
	engine.Range
	driver *Driver
}

func (d *Driver) reserve(size uint64, protection int) (reservation, error) {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size), protection, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return reservation{}, fmt.Errorf("%w: %w", device.ErrOutOfMemory, err)
	}
	d.live.Add(1)
	return reservation{engine.Range{Address: uintptr(p), Size: size}, d}, nil
}

func (r reservation) release() error {
	r.driver.live.Add(-1)
	return unix.MunmapPtr(memory.At(r.Address), uintptr(r.Size))
}

// newDeviceBytes returns memory that is not zero, since no driver promises that.
func newDeviceBytes(size uint64) []byte { return bytes.Repeat([]byte{0xA5}, int(size)) }

func (d *Driver) addMapping(m *mapping) {
	defer d.lock()()
	d.mappings = append(d.mappings, m)
	d.live.Add(1)
}

func (d *Driver) removeMapping(address uintptr) (size uint64, err error) {
	defer d.lock()()
	i := slices.IndexFunc(d.mappings, func(m *mapping) bool { return m.address == address })
	if i < 0 {
		return 0, fmt.Errorf("no allocation starts at %#x", address)
	}
	size = uint64(len(d.mappings[i].bytes))
	d.mappings = slices.Delete(d.mappings, i, i+1)
	d.live.Add(-1)
	return size, nil
}

// find returns the mapping that holds an address, or nil. The caller holds the lock.
func (d *Driver) find(address uintptr) *mapping {
	for _, m := range d.mappings {
		if address-m.address < uintptr(len(m.bytes)) {
			return m
		}
	}
	return nil
}

// view returns the n bytes at p, as part of the mapping that holds them. The caller holds the lock.
func (d *Driver) view(p unsafe.Pointer, n uint64) (mapping, error) {
	m := d.find(uintptr(p))
	if m == nil {
		return mapping{bytes: memory.Bytes(p, n), kind: engine.Pageable}, nil
	}
	part := *m
	part.bytes = m.bytes[uintptr(p)-m.address:]
	if n > uint64(len(part.bytes)) {
		return mapping{}, fmt.Errorf("%d bytes at %p run past the end of their allocation", n, p)
	}
	part.bytes = part.bytes[:n]
	return part, nil
}

func (d *Driver) AllocateDevice(size uint64) (uintptr, error) {
	r, err := d.reserve(size, unix.PROT_NONE)
	if err == nil {
		d.addMapping(&mapping{address: r.Address, bytes: newDeviceBytes(size), kind: engine.DeviceMemory})
	}
	return r.Address, err
}

func (d *Driver) AllocatePinned(size uint64) (uintptr, error) {
	r, err := d.reserve(size, unix.PROT_READ|unix.PROT_WRITE)
	if err == nil {
		d.addMapping(&mapping{address: r.Address, bytes: memory.Bytes(memory.At(r.Address), size), kind: engine.Pinned})
	}
	return r.Address, err
}

func (d *Driver) FreeDevice(address uintptr) error {
	size, err := d.removeMapping(address)
	if err != nil {
		return err
	}
	return reservation{engine.Range{Address: address, Size: size}, d}.release()
}

func (d *Driver) FreePinned(address uintptr) error { return d.FreeDevice(address) }

func (d *Driver) KindOf(p unsafe.Pointer) engine.MemoryKind {
	defer d.lock()()
	if m := d.find(uintptr(p)); m != nil {
		return m.kind
	}
	return engine.Pageable
}

func (d *Driver) Copy(to, from unsafe.Pointer, n uint64) error {
	defer d.lock()()
	target, toErr := d.view(to, n)
	source, fromErr := d.view(from, n)
	if err := cmp.Or(toErr, fromErr); err != nil {
		return err
	}
	if target.imported || source.imported {
		return errors.New("a synchronous copy cannot use another PE's memory")
	}
	copy(target.bytes, source.bytes)
	d.machine.changed.Broadcast()
	return nil
}

func (d *Driver) Zero(address uintptr, n uint64) error {
	defer d.lock()()
	target, err := d.view(memory.At(address), n)
	clear(target.bytes)
	return err
}
