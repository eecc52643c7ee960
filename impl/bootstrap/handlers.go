package bootstrap

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// handlerState holds a session's handlers and sees to it that a PE is told at most once that its job has ended.
type handlerState struct {
	mu       sync.Mutex
	handlers *Handlers
	ended    bool
	status   int
	exiting  bool // Exit has been called, or the PE is ending the job itself
}

// set also delivers an end that came while there were no handlers.
func (h *handlerState) set(handlers *Handlers) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handlers = handlers
	h.deliver()
}

func (h *handlerState) current() *Handlers {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.handlers
}

func (h *handlerState) end(status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.ended {
		h.ended = true
		h.status = status
	}
	h.deliver()
}

func (h *handlerState) deliver() {
	if h.ended && !h.exiting && h.handlers != nil && h.handlers.Exit != nil {
		h.exiting = true
		go h.handlers.Exit(h.status)
	}
}

// exit notes that the PE exits of its own accord, so that its exit handlers run undisturbed. It says whether this is
// the first that the PE knows of the job's end.
func (h *handlerState) exit() (first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first = !h.ended
	h.ended = true
	h.exiting = true
	return first
}

// show prints a message for the user where no launcher does.
func show(message string) {
	if message != "" {
		fmt.Fprintln(os.Stderr, strings.TrimSuffix(message, "\n"))
	}
}
