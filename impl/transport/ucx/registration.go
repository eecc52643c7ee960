package ucx

import (
	"iter"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/pages"
)

// registrations is what a PE has registered of its own memory.
type registrations struct {
	chunks   map[chunk]*ownChunk
	withheld span // peers get no key for it
	localBuffers

	// registrationLimit is how many bytes all of that may pin, or unlimited.
	registrationLimit uint64
	pinned            granules // only under a limit
}

// register returns UCX's handle of some memory, or 0 if it has to do without.
func (b *backend) register(buffer []byte, access uint32) uintptr {
	limited := b.registrationLimit != unlimited
	if limited && b.pinned.bytesWith(buffer) > b.registrationLimit {
		return 0
	}
	registration := b.mapMemory(buffer, access)
	if limited && registration != 0 {
		b.pinned.add(buffer)
	}
	return registration
}

func (b *backend) mapMemory(buffer []byte, access uint32) (registration uintptr) {
	params := mapParams{
		mask: mapAddress | mapLength | mapProtection, address: uintptr(memory.Pointer(buffer)), length: uint64(len(buffer)), protection: access,
	}
	quietly(func() {
		if status(b.ucp.register.call(b.context, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&registration)))) != statusOK {
			registration = 0
		}
	})
	return registration
}

// unregister takes what register has returned. The pages stay pinned in UCX's cache until it hears that they have gone.
func (b *backend) unregister(registration uintptr) {
	if registration != 0 {
		b.ucp.unregister.call(b.context, registration)
	}
}

// collectStaleRegistrations has UCX let go of the pages that have left the process. It does that only when it next
// misses its cache, and no call asks for it, so this offers it a fresh page. The page has no access, or it would stay
// pinned in their place.
func (b *backend) collectStaleRegistrations() {
	if b.context == 0 || (b.chunks == nil && b.slab.data == nil) {
		return
	}
	p, err := unix.MmapPtr(-1, 0, nil, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return
	}
	page := memory.Bytes(p, 1)
	b.unregister(b.mapMemory(page, localAccess))
	pages.Unmap(page)
}

// granuleBytes is the unit in which pinned memory is counted.
const granuleBytes = 128 << 10

// granules is the memory that UCX's cache may have pinned, which it does not tell, by address / granuleBytes.
type granules map[uintptr]bool

func granulesOf(buffer []byte) iter.Seq[uintptr] {
	start := uintptr(memory.Pointer(buffer))
	end := start + uintptr(len(buffer))
	return func(yield func(uintptr) bool) {
		for granule := start / granuleBytes; granule*granuleBytes < end && yield(granule); granule++ {
		}
	}
}

// bytesWith is the size that the set would have with a buffer.
func (g granules) bytesWith(buffer []byte) uint64 {
	count := len(g)
	for granule := range granulesOf(buffer) {
		if !g[granule] {
			count++
		}
	}
	return uint64(count) * granuleBytes
}

func (g *granules) add(buffer []byte) {
	if *g == nil {
		*g = granules{}
	}
	for granule := range granulesOf(buffer) {
		(*g)[granule] = true
	}
}

func (g granules) remove(buffer []byte) {
	for granule := range granulesOf(buffer) {
		delete(g, granule)
	}
}
