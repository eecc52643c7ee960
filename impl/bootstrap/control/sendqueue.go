package control

import (
	"io"
	"sync"
	"time"
)

// SendQueue sends messages in order without making the sender wait for a slow or stopped receiver.
type SendQueue struct {
	write func(Message) error

	mu      sync.Mutex
	queue   []Message
	emptied chan struct{} // nil while nothing is being written
}

// NewSendQueue sends frames to w. Write errors are dropped: whoever reads the same connection sees its end.
func NewSendQueue(w io.Writer) *SendQueue {
	return NewSendQueueFunc(func(m Message) error { return Write(w, m) })
}

// NewSendQueueFunc is NewSendQueue for another format.
func NewSendQueueFunc(write func(Message) error) *SendQueue { return &SendQueue{write: write} }

// Send queues m.
func (q *SendQueue) Send(m Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, m)
	if q.emptied == nil {
		q.emptied = make(chan struct{})
		go q.drain()
	}
}

func (q *SendQueue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queue) > 0 {
		batch := q.queue
		q.queue = nil
		q.mu.Unlock()
		for _, m := range batch {
			if q.write(m) != nil {
				break
			}
		}
		q.mu.Lock()
	}
	close(q.emptied)
	q.emptied = nil
}

// Flush waits until everything has been written, or until the deadline.
func (q *SendQueue) Flush(deadline time.Time) {
	q.mu.Lock()
	emptied := q.emptied
	q.mu.Unlock()
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(time.Until(deadline)):
		}
	}
}
