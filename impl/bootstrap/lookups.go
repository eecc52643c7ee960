package bootstrap

import (
	"slices"
	"sync"

	"goshmem/impl/bootstrap/control"
)

// lookups is a member's use of its coordinator's directories.
type lookups struct {
	mu      sync.Mutex
	held    []int // directories
	waiting map[control.Page][]chan control.Message
}

func (m *member) Fetch(page control.Page) ([][]byte, error) {
	answer := m.lookups.expect(page)
	m.out.Send(page.Lookup())
	select {
	case found := <-answer:
		return control.PageValues(found, m.size)
	case <-m.stopped:
		return nil, m.cause
	}
}

func (m *member) Release(directory int) {
	l := &m.lookups
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = slices.DeleteFunc(l.held, func(held int) bool { return held == directory })
}

// hold takes a round's directory, which is 0 if it has published none.
func (l *lookups) hold(directory int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if directory != 0 {
		l.held = append(l.held, directory)
	}
}

func (l *lookups) heldDirectories() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.held)
}

func (l *lookups) expect(page control.Page) <-chan control.Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[control.Page][]chan control.Message{}
	}
	answer := make(chan control.Message, 1)
	l.waiting[page] = append(l.waiting[page], answer)
	return answer
}

func (l *lookups) answer(found control.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	page := control.PageOf(found)
	for _, answer := range l.waiting[page] {
		answer <- found
	}
	delete(l.waiting, page)
}
