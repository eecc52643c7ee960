package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/wait"
)

// Each piece of captured work has a word in a cache line of its own.
const (
	wordPitch     = 64
	wordsPerBlock = 1024
	maxBlocks     = 64
)

// graphWork runs Go code in each replay of the application's graphs. A graph repeats the same tasks with the same values,
// so a semaphore's sequence numbers are of no use. A piece of work is three tasks instead: a host function that starts
// a goroutine, a wait for a word that the goroutine sets when the work is done, and a write that clears the word again.
// Nothing runs between replays.
type graphWork struct {
	engine    *Engine
	capturing sync.Mutex // lets one thread at a time add graphs and blocks

	mutex     sync.Mutex // callbacks take it, so it is never held during a call of the driver
	graphs    map[Graph]*graph
	blocks    []uintptr
	freeWords []uintptr
	running   int
}

// graph is what the work in one graph holds. It is guarded by graphWork.mutex.
type graph struct {
	references int // one until the graph is destroyed, and one for each piece of work that runs
	words      []uintptr
	onEnd      []func()
}

type replayedWork = func(context.Context) error

// capture needs the stream's context.
func (w *graphWork) capture(driver Graphs, stream device.Stream, work replayedWork, ended func()) error {
	if w.engine.hostWork.alive.Err() != nil {
		return errAborted
	}
	g, word, err := w.reserve(driver, stream)
	if err != nil {
		return err
	}
	var captured atomic.Bool // a call that has failed does nothing, even if its host function is in the graph
	forget, err := driver.LaunchHostFunction(stream, func() {
		if captured.Load() {
			w.start(g, word, work)
		} else {
			w.start(g, word, func(context.Context) error { return nil })
		}
	})
	if err != nil {
		return err
	}
	w.locked(func() { g.onEnd = append(g.onEnd, forget) })
	if err := driver.WaitValue(stream, word, 1); err != nil {
		return err
	}
	if err := driver.WriteValue(stream, word, 0); err != nil {
		return err
	}
	captured.Store(true)
	w.locked(func() { g.onEnd = append(g.onEnd, ended) })
	return nil
}

func (w *graphWork) locked(change func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change()
}

// reserve gives the stream's graph one more word, which is clear.
func (w *graphWork) reserve(driver Graphs, stream device.Stream) (g *graph, word uintptr, err error) {
	w.capturing.Lock()
	defer w.capturing.Unlock()
	if g, err = w.graphOf(driver, stream); err != nil {
		return nil, 0, err
	}
	err = w.engine.WithContext(func() error {
		if err := w.ensureFreeWord(); err != nil {
			return err
		}
		w.locked(func() {
			last := len(w.freeWords) - 1
			word, w.freeWords = w.freeWords[last], w.freeWords[:last]
			g.words = append(g.words, word)
		})
		return w.engine.driver.Zero(word, 8)
	})
	return g, word, err
}

func (w *graphWork) graphOf(driver Graphs, stream device.Stream) (g *graph, err error) {
	handle, err := driver.GraphOf(stream)
	if err != nil {
		return nil, err
	}
	if handle == 0 {
		return nil, fmt.Errorf("%w: the stream's capture ended during the call", device.ErrInvalid)
	}
	if w.locked(func() { g = w.graphs[handle] }); g != nil {
		return g, nil
	}
	g = &graph{references: 1}
	err = driver.OnDestruction(handle, func() {
		w.locked(func() {
			delete(w.graphs, handle)
			w.unreference(g)
		})
	})
	if err != nil && !errors.Is(err, device.ErrNotSupported) {
		return nil, err
	}
	w.locked(func() { w.graphs[handle] = g })
	return g, nil
}

// ensureFreeWord needs the context.
func (w *graphWork) ensureFreeWord() error {
	var free, blocks int
	w.locked(func() { free, blocks = len(w.freeWords), len(w.blocks) })
	if free > 0 {
		return nil
	}
	if blocks == maxBlocks {
		return fmt.Errorf("%w: graphs hold %d operations that need the host, which is the limit. Destroy some graphs or, if "+
			"the runtime is too old to report that, finalise every instance", device.ErrNotSupported, maxBlocks*wordsPerBlock)
	}
	block, err := w.engine.driver.AllocateDevice(wordsPerBlock * wordPitch)
	if err != nil {
		return err
	}
	w.locked(func() {
		w.blocks = append(w.blocks, block)
		for i := range uintptr(wordsPerBlock) {
			w.freeWords = append(w.freeWords, block+i*wordPitch)
		}
	})
	return nil
}

// unreference needs the lock.
func (w *graphWork) unreference(g *graph) {
	if g.references--; g.references > 0 {
		return
	}
	w.freeWords = append(w.freeWords, g.words...)
	for _, function := range g.onEnd {
		function()
	}
}

// start is the host function. It must not wait, since the driver may run all of them on one thread.
func (w *graphWork) start(g *graph, word uintptr, work replayedWork) {
	w.locked(func() {
		g.references++
		w.running++
	})
	go func() {
		w.run(word, work)
		w.locked(func() {
			w.unreference(g)
			w.running--
		})
	}()
}

// run lets the replay go on whatever happens, even after Close.
func (w *graphWork) run(word uintptr, work replayedWork) {
	e := w.engine
	if err := work(e.hostWork.alive); err != nil {
		e.fail(err)
	}
	set := uint64(1)
	signal := func() error { return e.driver.Copy(memory.At(word), unsafe.Pointer(&set), 8) }
	signalled := false
	wasAlive := e.hostWork.alive.Err() == nil
	err := e.WithContext(func() error {
		err := signal()
		signalled = err == nil
		return err
	})
	if wasAlive {
		e.hostWork.abortOn(err)
	}
	if !signalled {
		_ = e.WithContext(signal) // a stream left waiting would hang its owner, which is worth a second try
	}
}

// close follows the abort of all work. It keeps the words while a graph may yet be replayed: on memory that has been
// freed, a stream could wait for ever.
func (w *graphWork) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	var unused []uintptr
	err := wait.Poll(ctx, func() (idle bool, _ error) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.running == 0 && len(w.graphs) == 0 {
			unused, w.blocks, w.freeWords = w.blocks, nil, nil
		}
		return w.running == 0, nil
	})
	if err != nil {
		return diag.Timeout.Errorf("a graph still has operations after %v; synchronise its stream before finalising", closeLimit)
	}
	for _, block := range unused {
		err = cmp.Or(err, w.engine.TearDown(func() error { return w.engine.driver.FreeDevice(block) }))
	}
	return err
}
