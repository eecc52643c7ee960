package engine

import (
	"cmp"
	"fmt"
	"sync"

	"goshmem/impl/device"
)

// marks holds the events of the marks that no test has yet found reached.
type marks struct {
	mutex   sync.Mutex
	open    map[*mark]struct{}
	sweepAt int // how many may be open before all are tested, which frees those that their users have abandoned
}

const leastSweep = 16

// mark is a point in one of the application's streams.
type mark struct {
	event   Event
	failure error
}

var errMarkOutlived = fmt.Errorf("%w: the device was closed before the stream got to the operation", device.ErrInvalid)

// Mark implements device.Local.
func (e *Engine) Mark(stream device.Stream) (reached func() (bool, error), err error) {
	m := new(mark)
	err = e.withCallerContext(func(Context) error {
		if err := e.refuseCapture(stream); err != nil {
			return err
		}
		if m.event, err = e.driver.CreateEvent(); err != nil {
			return err
		}
		if err := e.driver.RecordEvent(m.event, stream); err != nil {
			return cmp.Or(err, e.driver.DestroyEvent(m.event))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	e.addMark(m)
	return func() (bool, error) {
		e.marks.mutex.Lock()
		defer e.marks.mutex.Unlock()
		ended := e.testMark(m)
		return ended && m.failure == nil, m.failure
	}, nil
}

func (e *Engine) refuseCapture(stream device.Stream) error {
	capturing, err := e.driver.Capturing(stream)
	if err == nil && capturing {
		return device.ErrCapturing
	}
	return err
}

func (e *Engine) addMark(m *mark) {
	e.marks.mutex.Lock()
	defer e.marks.mutex.Unlock()
	if len(e.marks.open) >= max(e.marks.sweepAt, leastSweep) {
		for earlier := range e.marks.open {
			e.testMark(earlier)
		}
		e.marks.sweepAt = 2 * len(e.marks.open)
	}
	e.marks.open[m] = struct{}{}
}

// testMark reports whether a mark is reached or has failed, and then frees its event. It needs the lock.
func (e *Engine) testMark(m *mark) (ended bool) {
	if _, open := e.marks.open[m]; !open {
		return true
	}
	m.failure = e.WithContext(func() error {
		reached, err := e.driver.QueryEvent(m.event)
		if !reached && err == nil {
			return nil
		}
		delete(e.marks.open, m)
		return cmp.Or(err, e.driver.DestroyEvent(m.event))
	})
	_, open := e.marks.open[m]
	return !open
}

// closeMarks needs the context.
func (e *Engine) closeMarks() (err error) {
	e.marks.mutex.Lock()
	defer e.marks.mutex.Unlock()
	for m := range e.marks.open {
		m.failure = errMarkOutlived
		err = cmp.Or(err, e.driver.DestroyEvent(m.event))
	}
	clear(e.marks.open)
	return err
}
