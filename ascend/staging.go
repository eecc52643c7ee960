package ascend

import (
	"goshmem/ascend/internal/acl"
	"goshmem/impl/memory"
)

// transfer is a put or get.
type transfer struct {
	local, remote  place
	rows, rowBytes uint64
	own            bool // remote lies in this PE's part
}

// direction tells a put from a get.
type direction bool

const outward, inward direction = true, false

func (d direction) ends(t transfer) (to, from place) {
	if d == outward {
		return t.remote, t.local
	}
	return t.local, t.remote
}

// immediateLimit is the largest copy that is not worth a stream and the wait for it.
const immediateLimit = 64 << 10

// isImmediate reports whether a synchronous copy is the better route. The runtime promises those only on this
// device's own memory.
func (t transfer) isImmediate() bool {
	return t.own && t.rows == 1 && t.rowBytes <= immediateLimit && t.local.where != onDevice
}

// needsBounce reports whether data must stop in this device's memory. The runtime cannot copy between the host and
// another device's mapping, and a stream cannot copy from host to host.
func (t transfer) needsBounce() bool {
	return t.local.where != onDevice && (!t.own || t.remote.where != onDevice)
}

func (t transfer) isDirect() bool { return t.local.where != pageable && !t.needsBounce() }

// split calls move for each piece that fits in limit bytes when its rows lie pitch apart.
func (t transfer) split(pitch, limit uint64, move func(transfer) error) error {
	rows, width := max(limit/pitch, 1), min(t.rowBytes, limit)
	for row := uint64(0); row < t.rows; row += rows {
		for column := uint64(0); column < t.rowBytes; column += width {
			piece := transfer{t.local.at(row, column), t.remote.at(row, column), min(rows, t.rows-row), min(width, t.rowBytes-column), t.own}
			if err := move(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *channel) put(t transfer) error {
	if t.isDirect() {
		return c.copy(t.remote, t.local, t.rows, t.rowBytes)
	}
	return t.split(t.rowBytes, c.chunk, func(t transfer) error {
		host, bounce, err := c.claim(t.rows*t.rowBytes, t.rowBytes)
		if err != nil {
			return err
		}
		from := t.local
		if from.where == pageable {
			memory.CopyRows(host.start, host.pitch, from.start, from.pitch, t.rows, t.rowBytes)
			from = host
		}
		if t.needsBounce() {
			if err := c.copy(bounce, from, t.rows, t.rowBytes); err != nil {
				return err
			}
			from = bounce
		}
		return c.copy(t.remote, from, t.rows, t.rowBytes)
	})
}

// densePitch is the largest pitch at which a get reads the gaps too. The runtime makes a task of each row of a
// two-dimensional device copy, which costs more than moving that many bytes.
const densePitch = 1024

func (c *channel) get(t transfer) error {
	if t.isDirect() {
		return c.copy(t.local, t.remote, t.rows, t.rowBytes)
	}
	pitch := t.rowBytes
	if t.remote.pitch <= densePitch {
		pitch = t.remote.pitch
	}
	return t.split(pitch, c.chunk, func(t transfer) error {
		span := (t.rows-1)*pitch + t.rowBytes
		host, bounce, err := c.claim(span, pitch)
		if err != nil {
			return err
		}
		stage := func(to, from place) error {
			if from.pitch == pitch {
				return c.copy(to, from, 1, span)
			}
			return c.copy(to, from, t.rows, t.rowBytes)
		}
		from := t.remote
		if t.needsBounce() {
			if err := stage(bounce, from); err != nil {
				return err
			}
			from = bounce
		}
		if t.local.where != pageable {
			return c.copy(t.local, from, t.rows, t.rowBytes)
		}
		half := &c.staging.halves[c.staging.current]
		half.arrivals = append(half.arrivals, transfer{local: t.local, remote: host, rows: t.rows, rowBytes: t.rowBytes})
		return stage(host, from)
	})
}

const stagingAlignment = 64

// staging is a double buffer: the CPU fills or empties one half while the stream works on the other. Small
// transfers lie side by side in a half, so that they need not wait for each other.
type staging struct {
	halves  [2]half
	current int
	used    uint64 // of the current half
}

type half struct {
	host, bounce uintptr
	event        uintptr
	recorded     bool       // the event marks the end of the half's tasks
	arrivals     []transfer // gets whose data the CPU has yet to move from this half to the user's buffer
}

// deliver finishes a half whose tasks are done.
func (h *half) deliver() {
	for _, t := range h.arrivals {
		memory.CopyRows(t.local.start, t.local.pitch, t.remote.start, t.remote.pitch, t.rows, t.rowBytes)
	}
	clear(h.arrivals)
	h.arrivals, h.recorded = h.arrivals[:0], false
}

// reset finishes both halves, the older first, once the stream is idle.
func (s *staging) reset() {
	s.halves[1-s.current].deliver()
	s.halves[s.current].deliver()
	s.current, s.used = 0, 0
}

// prepare allocates the buffers on first use.
func (c *channel) prepare() (err error) {
	if c.staging != nil {
		return nil
	}
	var s staging
	for i := range s.halves {
		h := &s.halves[i]
		if h.host, err = c.held.create(&c.acl.MallocHost, &c.acl.FreeHost, uintptr(c.chunk)); err != nil {
			return err
		}
		if h.bounce, err = c.held.create(&c.acl.Malloc, &c.acl.Free, uintptr(c.chunk), acl.MallocHugeFirst); err != nil {
			return err
		}
		if h.event, err = c.held.create(&c.acl.CreateEventExWithFlag, &c.acl.DestroyEvent, acl.EventTracksProgress); err != nil {
			return err
		}
	}
	c.staging = &s
	return nil
}

// claim returns n bytes, at most a chunk, of pinned and of device memory, waiting for the other half if it must.
func (c *channel) claim(n, pitch uint64) (host, bounce place, err error) {
	if err := c.prepare(); err != nil {
		return host, bounce, err
	}
	s := c.staging
	if s.used+n > c.chunk {
		full, next := &s.halves[s.current], &s.halves[1-s.current]
		if err := c.acl.RecordEvent.Call(full.event, c.stream); err != nil {
			return host, bounce, err
		}
		full.recorded = true
		if next.recorded {
			if err := c.acl.SynchronizeEvent.Call(next.event); err != nil {
				return host, bounce, err
			}
			next.deliver()
		}
		s.current, s.used = 1-s.current, 0
	}
	h, offset := &s.halves[s.current], uintptr(s.used)
	s.used += memory.AlignUp(n, stagingAlignment)
	return place{memory.At(h.host + offset), pitch, pinned}, place{memory.At(h.bounce + offset), pitch, onDevice}, nil
}
