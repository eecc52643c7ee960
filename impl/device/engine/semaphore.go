package engine

import (
	"context"
	"sync"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
	"goshmem/impl/wait"
)

// The offsets of a semaphore's words keep what the stream writes and what the host writes in different cache lines.
const (
	reachedWord   = 0
	passedWord    = 64
	signalledWord = 512
	semaphoreSize = 1024
)

// signalAll is above every sequence number.
const signalAll = 1 << 62

// semaphore makes one stream wait for the host, by three counters in device memory. For each piece of work the stream
// writes its sequence number to reachedWord, waits until signalledWord is at least that, and writes it to passedWord.
// The host watches reachedWord, does the work and writes signalledWord.
type semaphore struct {
	engine *Engine
	words  uintptr

	enqueueMutex sync.Mutex // keeps sequence numbers in stream order; held while a full stream blocks
	issued       uint64
	lastToPass   uint64 // the last number that the stream will write to passedWord

	signalMutex sync.Mutex
	signalled   uint64

	// Guarded by hostWork.mutex.
	submitters int
	pending    []workItem // the first is being served
}

func (s *semaphore) inUse() bool { return s.submitters > 0 || len(s.pending) > 0 }

// enqueueWait holds the stream for the next sequence number. Once it is sure that the stream will wait, it passes the
// number to serve, which must see to it that the number is signalled. The caller provides the context.
func (s *semaphore) enqueueWait(values StreamValues, stream device.Stream, serve func(sequence uint64)) error {
	s.enqueueMutex.Lock()
	defer s.enqueueMutex.Unlock()
	s.issued++
	if err := values.WriteValue(stream, s.words+reachedWord, s.issued); err != nil {
		return err
	}
	if err := values.WaitValue(stream, s.words+signalledWord, s.issued); err != nil {
		return err
	}
	serve(s.issued)
	if err := values.WriteValue(stream, s.words+passedWord, s.issued); err != nil {
		return err
	}
	s.lastToPass = s.issued
	return nil
}

// hasCounted reports whether a word is at least a sequence number. The caller provides the context.
func (s *semaphore) hasCounted(word uintptr, sequence uint64) (bool, error) {
	var value uint64
	err := s.engine.driver.Copy(unsafe.Pointer(&value), memory.At(s.words+word), 8)
	return value >= sequence, err
}

// await returns when a word is at least a sequence number.
func (s *semaphore) await(ctx context.Context, word uintptr, sequence uint64) error {
	return wait.Poll(ctx, func() (counted bool, err error) {
		err = s.engine.WithContext(func() (err error) {
			counted, err = s.hasCounted(word, sequence)
			return err
		})
		return counted, err
	})
}

// signal lets the stream pass all waits up to a sequence number.
func (s *semaphore) signal(sequence uint64) error {
	s.signalMutex.Lock()
	defer s.signalMutex.Unlock()
	if sequence <= s.signalled {
		return nil
	}
	err := s.engine.WithContext(func() error {
		return s.engine.driver.Copy(memory.At(s.words+signalledWord), unsafe.Pointer(&sequence), 8)
	})
	if err == nil {
		s.signalled = sequence
	}
	return err
}
