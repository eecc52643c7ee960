package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

// maxSemaphores is more than a device has streams.
const maxSemaphores = 2048

// closeLimit is how long Close waits for work to return and for streams to pass their waits.
const closeLimit = 5 * time.Second

var errAborted = diag.Cancelled.Errorf("operations on streams have been aborted")

type streamKey struct {
	context Context // tells default streams apart
	stream  device.Stream
}

type workItem struct {
	sequence uint64
	run      func(context.Context)
}

// hostWork runs Go code in the order of the application's streams, with a semaphore for each stream and a goroutine for
// each that has work. A driver's host functions would not do: one thread may run those of all streams, so one that
// waits stalls the rest.
type hostWork struct {
	engine *Engine
	alive  context.Context
	cancel context.CancelFunc
	failed atomic.Bool // a failure of the driver has been reported

	mutex      sync.Mutex
	words      uintptr // of all semaphores; allocated on first use
	semaphores map[streamKey]*semaphore
}

func newHostWork(e *Engine) *hostWork {
	w := &hostWork{engine: e, semaphores: map[streamKey]*semaphore{}}
	w.alive, w.cancel = context.WithCancel(context.Background())
	return w
}

// submit needs the stream's context.
func (w *hostWork) submit(values StreamValues, key streamKey, run func(context.Context)) error {
	s, err := w.beginSubmit(key)
	if err != nil {
		return err
	}
	defer w.endSubmit(s)
	return s.enqueueWait(values, key.stream, func(sequence uint64) { w.push(s, workItem{sequence, run}) })
}

// beginSubmit returns a stream's semaphore, which stays that stream's at least until endSubmit.
func (w *hostWork) beginSubmit(key streamKey) (s *semaphore, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.alive.Err() != nil {
		return nil, errAborted
	}
	if s = w.semaphores[key]; s == nil {
		// The application may destroy the context of its stream, and that context's memory with it.
		err = w.engine.WithContext(func() (err error) {
			if s, err = w.unusedSemaphore(); err == nil {
				w.semaphores[key] = s
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	s.submitters++
	return s, nil
}

func (w *hostWork) endSubmit(s *semaphore) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s.submitters--
}

// unusedSemaphore makes one, or takes one that its stream has passed. Nothing tells us when a stream is destroyed.
// It needs the context.
func (w *hostWork) unusedSemaphore() (*semaphore, error) {
	driver := w.engine.driver
	if w.words == 0 {
		words, err := driver.AllocateDevice(maxSemaphores * semaphoreSize)
		if err != nil {
			return nil, err
		}
		w.words = words
	}
	if n := len(w.semaphores); n < maxSemaphores {
		s := &semaphore{engine: w.engine, words: w.words + uintptr(n*semaphoreSize)}
		return s, driver.Zero(s.words, semaphoreSize)
	}
	for key, s := range w.semaphores {
		if s.inUse() {
			continue
		}
		passed, err := s.hasCounted(passedWord, s.lastToPass)
		if err != nil {
			return nil, err
		}
		if passed {
			delete(w.semaphores, key)
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: more than %d streams have operations pending", device.ErrNotSupported, maxSemaphores)
}

func (w *hostWork) push(s *semaphore, item workItem) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s.pending = append(s.pending, item)
	if len(s.pending) == 1 {
		go w.serve(s, item)
	}
}

// pop removes the item that has been served, and returns the next if there is one.
func (w *hostWork) pop(s *semaphore) (next workItem, ok bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s.pending[0] = workItem{}
	s.pending = s.pending[1:]
	if len(s.pending) == 0 {
		return workItem{}, false
	}
	return s.pending[0], true
}

// serve works through a stream's items, from the first, until none is left.
func (w *hostWork) serve(s *semaphore, first workItem) {
	for item, ok := first, true; ok; item, ok = w.pop(s) {
		if w.alive.Err() == nil {
			w.abortOn(s.await(w.alive, reachedWord, item.sequence))
		}
		item.run(w.alive)
		if w.alive.Err() == nil {
			w.abortOn(s.signal(item.sequence))
		}
	}
}

// abortOn reports the first failure of a step that began while the work was alive. It may be alive no longer, since a
// signal lets the application go on to Close before the step has returned.
func (w *hostWork) abortOn(err error) {
	if err == nil || errors.Is(err, context.Canceled) || w.failed.Swap(true) {
		return
	}
	w.engine.fail(err)
	_ = w.abort() // the cause has been reported
}

func (w *hostWork) all() []*semaphore {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Collect(maps.Values(w.semaphores))
}

// abort cancels all work and lets every stream go on, so that the application cannot hang in
// synchronising one. Later submissions fail.
func (w *hostWork) abort() (err error) {
	w.cancel()
	for _, s := range w.all() {
		err = cmp.Or(err, s.signal(signalAll))
	}
	return err
}

func (w *hostWork) isIdle() (bool, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, s := range w.semaphores {
		if s.inUse() {
			return false, nil
		}
	}
	return true, nil
}

// awaitUnused returns when neither a goroutine nor a stream can touch a semaphore any more.
func (w *hostWork) awaitUnused() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	if err := wait.Poll(ctx, w.isIdle); err != nil {
		return err
	}
	for _, s := range w.all() {
		if err := s.await(ctx, passedWord, s.lastToPass); err != nil {
			return err
		}
	}
	return nil
}

func (w *hostWork) close() error {
	failure := w.abort()
	if failure != nil {
		_ = w.abort() // a stream left waiting would hang its owner, which is worth a second try
	}
	err := w.awaitUnused()
	if errors.Is(err, context.DeadlineExceeded) { // the words stay allocated, since a stream may yet write them
		return cmp.Or(failure, diag.Timeout.Errorf("a stream still has operations after %v; synchronise it before finalising", closeLimit))
	}
	return cmp.Or(failure, err, w.freeWords())
}

func (w *hostWork) freeWords() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	words := w.words
	if words == 0 {
		return nil
	}
	w.words = 0
	clear(w.semaphores)
	return w.engine.TearDown(func() error { return w.engine.driver.FreeDevice(words) })
}
