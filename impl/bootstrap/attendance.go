package bootstrap

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// attendance holds a session's handlers and sees to it that a PE is told at most once that its job has ended.
type attendance struct {
	mu       sync.Mutex
	handlers *Handlers
	ended    bool
	status   int
	exiting  bool // Exit has been called, or the PE is ending the job itself
}

// set also delivers an end that came while nobody attended.
func (a *attendance) set(handlers *Handlers) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handlers = handlers
	a.deliver()
}

func (a *attendance) current() *Handlers {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.handlers
}

func (a *attendance) end(status int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.ended {
		a.ended, a.status = true, status
	}
	a.deliver()
}

func (a *attendance) deliver() {
	if a.ended && !a.exiting && a.handlers != nil && a.handlers.Exit != nil {
		a.exiting = true
		go a.handlers.Exit(a.status)
	}
}

// exit notes that the PE exits of its own accord, so that its exit handlers run undisturbed. It says whether this is
// the first that the PE knows of the job's end.
func (a *attendance) exit() (first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first = !a.ended
	a.ended, a.exiting = true, true
	return first
}

// show prints a message for the user where no launcher does.
func show(message string) {
	if message != "" {
		fmt.Fprintln(os.Stderr, strings.TrimSuffix(message, "\n"))
	}
}

// alone is the session of a process that no launcher started.
type alone struct{}

func (alone) Rank() int                   { return 0 }
func (alone) Size() int                   { return 1 }
func (alone) Attend(*Handlers)            {}
func (alone) Abort(_ int, message string) { show(message) }
func (alone) ExitBarrier() func()         { return nil }
func (alone) Close() error                { return nil }

func (alone) Allgather(value []byte) ([][]byte, error) {
	return [][]byte{append([]byte{}, value...)}, nil
}
