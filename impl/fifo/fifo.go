// Package fifo has a queue that allocates nothing once it has grown to its working size.
package fifo

// Queue is a first-in, first-out list that reuses its storage. The zero value is empty.
type Queue[T any] struct {
	items []T
	head  int
}

// Items views the entries, oldest first, until the next Push.
func (q *Queue[T]) Items() []T { return q.items[q.head:] }

// Len is the number of entries.
func (q *Queue[T]) Len() int { return len(q.items) - q.head }

// Front is the oldest entry, which must exist.
func (q *Queue[T]) Front() *T { return &q.items[q.head] }

// Push appends an entry.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.head > q.Len() {
		kept := copy(q.items, q.Items())
		clear(q.items[kept:])
		q.items, q.head = q.items[:kept], 0
	}
	q.items = append(q.items, item)
}

// Pop removes the oldest entry, which must exist.
func (q *Queue[T]) Pop() T {
	var none T
	item := q.items[q.head]
	q.items[q.head] = none
	q.head++
	if q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	}
	return item
}
