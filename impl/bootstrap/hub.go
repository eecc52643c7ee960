package bootstrap

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"goshmem/impl/bootstrap/control"
)

// hub holds a job together inside one of its PEs, where there is no shmemrun to do it.
type hub struct {
	own    int             // the PE that it lives in
	over   context.Context // done once it has closed
	finish func()

	mu        sync.Mutex
	seats     []*seat // by rank; nil for a PE that has not come yet
	taken     int
	door      io.Closer // where PEs come in, if anywhere
	gathering *control.Gathering
	ended     bool
	unflushed int  // PEs that attend and have not yet run their exit handlers
	awaited   bool // some PE waits for that to reach 0
}

// seat is the hub's end of one PE's connection.
type seat struct {
	conn io.ReadWriteCloser
	out  *control.Outbox
}

// serve starts a hub and returns the session of the PE that it lives in. The door closes once all PEs are seated.
func serve(rank, size int, door io.Closer) *member {
	h := &hub{own: rank, seats: make([]*seat, size), door: door, gathering: control.NewGathering(size)}
	h.over, h.finish = context.WithCancel(context.Background())
	own, served := net.Pipe()
	h.seat(rank, served)
	return (&member{rank: rank, size: size, server: fmt.Sprint("PE ", rank), hub: h}).start(own)
}

// Local returns the sessions of a job of n PEs that all live in this process.
func Local(n int) []Session {
	first := serve(0, n, nil)
	sessions := []Session{first}
	for rank := 1; rank < n; rank++ {
		own, served := net.Pipe()
		first.hub.seat(rank, served)
		sessions = append(sessions, (&member{rank: rank, size: n, server: first.server}).start(own))
	}
	return sessions
}

// seat serves a PE from now on, unless its place is taken or the job is over.
func (h *hub) seat(rank int, conn io.ReadWriteCloser) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seats[rank] != nil || h.ended {
		return false
	}
	h.seats[rank] = &seat{conn: conn, out: control.NewOutbox(func(m control.Message) error { return control.Write(conn, m) })}
	if h.taken++; h.taken == len(h.seats) {
		h.closeDoor()
	}
	go h.listen(rank, conn)
	return true
}

func (h *hub) closeDoor() {
	if h.door != nil {
		h.door.Close()
	}
}

func (h *hub) listen(rank int, conn io.ReadWriteCloser) {
	defer conn.Close()
	attends := false
	setAttends := func(now bool) {
		h.countUnflushed(attends, now)
		attends = now
	}
	defer setAttends(false)
	for {
		message, err := control.Read(conn, control.MaxValue)
		if err != nil && attends {
			h.abort(1, fmt.Sprintf("shmem: PE %d has died or cannot be reached, so the job ends.", rank))
		}
		switch {
		case err != nil || message.Kind == control.Leave:
			h.answer(func() []control.Message { return h.gathering.Leave(rank, "has left the job") })
			return
		case message.Kind == control.Offer:
			h.answer(func() []control.Message { return h.gathering.Offer(rank, message.Data) })
		case message.Kind == control.Late:
			h.answer(func() []control.Message { return h.gathering.Late(rank, message.Number) })
		case message.Kind == control.Attend:
			setAttends(message.Number != 0)
		case message.Kind == control.Flushed:
			h.awaitFlushed()
			setAttends(false)
		case message.Kind == control.Abort:
			h.abort(message.Number, string(message.Data))
		}
	}
}

func (h *hub) awaitFlushed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.awaited = true
}

// countUnflushed notes a change in whether one PE has exit handlers to run, and lets all exit once none has.
func (h *hub) countUnflushed(before, now bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if before {
		h.unflushed--
	}
	if now {
		h.unflushed++
	}
	if h.awaited && h.unflushed == 0 {
		h.awaited = false
		h.tellAll(control.Message{Kind: control.Flushed})
	}
}

// answer sends what decide returns. Deciding and sending are one step, so that all PEs see the same order.
func (h *hub) answer(decide func() []control.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, message := range decide() {
		seats := h.seats
		if message.Rank != control.Everyone {
			seats = seats[message.Rank:][:1]
		}
		for _, s := range seats {
			if s != nil {
				s.out.Send(message)
			}
		}
	}
}

// announce tells the other PEs something, and waits until it has gone out.
func (h *hub) announce(message control.Message, deadline time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tellOthers(message, deadline)
}

func (h *hub) others(yield func(*seat) bool) {
	for rank, s := range h.seats {
		if s != nil && rank != h.own && !yield(s) {
			return
		}
	}
}

func (h *hub) tellOthers(message control.Message, deadline time.Time) {
	for s := range h.others {
		s.out.Send(message)
	}
	for s := range h.others {
		s.out.Flush(deadline)
	}
}

// tellAll tells the hub's own PE last, since the hub goes when that exits.
func (h *hub) tellAll(message control.Message) {
	h.tellOthers(message, time.Now().Add(parting))
	h.seats[h.own].out.Send(message)
}

// abort ends the job.
func (h *hub) abort(status int, message string) {
	h.end(control.Message{Kind: control.Exit, Number: status}, message)
}

// refuse makes every PE's rendezvous fail.
func (h *hub) refuse(reason string) {
	h.end(control.Message{Kind: control.Failed, Data: []byte(reason)}, "")
}

// end says the hub's last word on the job.
func (h *hub) end(last control.Message, shown string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return
	}
	h.ended = true
	show(shown)
	h.tellAll(last)
}

func (h *hub) close() {
	const lastResults = 5 * time.Second // slower PEs may still be reading the last gathering
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	h.closeDoor()
	h.tellOthers(control.Message{Kind: control.Leave}, time.Now().Add(lastResults))
	for s := range h.others {
		s.conn.Close()
	}
	h.finish()
}
