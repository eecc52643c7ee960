package message

// node is a value's place in a list. It lies in the value, so that listing allocates nothing.
type node[T any] struct {
	previous, next *node[T]
	value          *T
}

// list is doubly linked. The zero value is empty, and a list may be moved.
type list[T any] struct{ first, last *node[T] }

// front returns the first value, or nil.
func (l *list[T]) front() *T {
	if l.first == nil {
		return nil
	}
	return l.first.value
}

func (l *list[T]) pushBack(n *node[T], value *T)  { l.insert(n, value, l.last, nil) }
func (l *list[T]) pushFront(n *node[T], value *T) { l.insert(n, value, nil, l.first) }

func (l *list[T]) insert(n *node[T], value *T, previous, next *node[T]) {
	*n = node[T]{previous, next, value}
	l.join(previous, n)
	l.join(n, next)
}

func (l *list[T]) remove(n *node[T]) {
	l.join(n.previous, n.next)
	*n = node[T]{}
}

// join makes two nodes neighbours. Nil stands for an end of the list.
func (l *list[T]) join(left, right *node[T]) {
	if left == nil {
		l.first = right
	} else {
		left.next = right
	}
	if right == nil {
		l.last = left
	} else {
		right.previous = left
	}
}

// listed reports whether the node is in a list.
func (n *node[T]) listed() bool { return n.value != nil }

// all yields the values in order. The caller may remove the one that it has got, but no other.
func (l *list[T]) all(yield func(*T) bool) {
	for n := l.first; n != nil; {
		next := n.next
		if !yield(n.value) {
			return
		}
		n = next
	}
}

// index keeps a list for each source and tag, and no empty ones.
type index[T any] struct{ lists map[pattern]list[T] }

// pattern is a source and a tag, each of which may be Any.
type pattern uint64

func patternOf(source, tag int) pattern { return pattern(source+1)<<tagBits | pattern(tag+1) }

func (x *index[T]) front(key pattern) *T {
	l := x.lists[key]
	return l.front()
}

func (x *index[T]) pushBack(key pattern, n *node[T], value *T) {
	l := x.lists[key]
	l.pushBack(n, value)
	x.store(key, l)
}

func (x *index[T]) pushFront(key pattern, n *node[T], value *T) {
	l := x.lists[key]
	l.pushFront(n, value)
	x.store(key, l)
}

func (x *index[T]) remove(key pattern, n *node[T]) {
	if n.previous == nil && n.next == nil {
		*n = node[T]{}
		delete(x.lists, key)
		return
	}
	l := x.lists[key]
	l.remove(n)
	x.lists[key] = l
}

func (x *index[T]) store(key pattern, l list[T]) {
	if x.lists == nil {
		x.lists = map[pattern]list[T]{}
	}
	x.lists[key] = l
}
