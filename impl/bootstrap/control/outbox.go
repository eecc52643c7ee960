package control

import (
	"sync"
	"time"
)

// Outbox sends messages in order without making the sender wait for a slow or stopped receiver.
type Outbox struct {
	write func(Message) error

	mu      sync.Mutex
	queue   []Message
	emptied chan struct{} // nil while nothing is being written
}

// NewOutbox sends through write. Write errors are dropped: whoever reads the same connection sees its end.
func NewOutbox(write func(Message) error) *Outbox { return &Outbox{write: write} }

// Send queues m.
func (o *Outbox) Send(m Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, m)
	if o.emptied == nil {
		o.emptied = make(chan struct{})
		go o.drain()
	}
}

func (o *Outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		batch := o.queue
		o.queue = nil
		o.mu.Unlock()
		for _, m := range batch {
			if o.write(m) != nil {
				break
			}
		}
		o.mu.Lock()
	}
	close(o.emptied)
	o.emptied = nil
}

// Flush waits until everything has been written, or until the deadline.
func (o *Outbox) Flush(deadline time.Time) {
	o.mu.Lock()
	emptied := o.emptied
	o.mu.Unlock()
	if emptied != nil {
		select {
		case <-emptied:
		case <-time.After(time.Until(deadline)):
		}
	}
}
