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

// coordinator runs a control.Coordinator inside one of the job's PEs, where there is no shmemrun to do it.
type coordinator struct {
	own    int             // the PE that it lives in
	ctx    context.Context // done once it has closed
	cancel func()

	traffic         *control.Traffic
	reportsFailures bool // a PE's death does not end the job

	mu          sync.Mutex
	state       *control.Coordinator
	connections []*connection // by rank; nil for a PE that has not come yet
	connected   int
	listener    io.Closer // nil if all PEs live in this process
}

// connection is the coordinator's end of one PE's connection.
type connection struct {
	io.Closer
	rank int
	out  *control.SendQueue
}

// startCoordinator returns the session of the PE that it lives in. The listener closes once all PEs have connected.
func startCoordinator(options Options, listener io.Closer) *member {
	rank, size := options.Rank, options.Size
	c := &coordinator{own: rank, state: control.NewCoordinator(size), connections: make([]*connection, size), listener: listener}
	c.reportsFailures = options.ReportFailures
	c.ctx, c.cancel = context.WithCancel(context.Background())
	session := &member{rank: rank, size: size, server: fmt.Sprint("PE ", rank), coordinator: c}
	c.traffic = &session.traffic
	return session.reportingFailures(options.ReportFailures, rank).start(c.connectLocally(rank))
}

// Local returns the sessions of a job of n PEs that all live in this process.
func Local(n int) []Session {
	first := startCoordinator(Options{Size: n}, nil)
	sessions := []Session{first}
	for rank := 1; rank < n; rank++ {
		session := &member{rank: rank, size: n, server: first.server}
		sessions = append(sessions, session.start(first.coordinator.connectLocally(rank)))
	}
	return sessions
}

func (c *coordinator) connectLocally(rank int) net.Conn {
	own, served := net.Pipe()
	c.add(rank, served)
	return own
}

// add serves a PE from now on, unless its rank is taken or the job is over.
func (c *coordinator) add(rank int, conn io.ReadWriteCloser) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections[rank] != nil || c.state.Ended() {
		return false
	}
	if rank != c.own {
		conn = c.traffic.Count(conn)
	}
	c.connections[rank] = &connection{conn, rank, control.NewSendQueue(conn)}
	c.connected++
	if c.connected == len(c.connections) {
		c.closeListener()
	}
	go c.serve(rank, conn)
	return true
}

func (c *coordinator) closeListener() {
	if c.listener != nil {
		c.listener.Close()
	}
}

func (c *coordinator) serve(rank int, conn io.ReadWriteCloser) {
	defer conn.Close()
	defer c.remove(rank)
	for {
		message, err := control.Read(conn, control.MaxValue)
		if err != nil {
			return
		}
		c.handle(rank, message)
		if message.Kind == control.Leave {
			return
		}
	}
}

func (c *coordinator) handle(rank int, message control.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	decision, err := c.state.Handle(rank, message)
	if err != nil {
		decision = c.state.End(1, fmt.Sprintf("shmem: PE %d has broken the protocol (%v), so the job ends.", rank, err))
	}
	c.apply(decision)
}

func (c *coordinator) remove(rank int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reportsFailures {
		c.apply(c.state.ReportLoss(rank))
	} else if c.state.PE(rank).Active() {
		c.apply(c.state.End(1, fmt.Sprintf("shmem: PE %d has died or cannot be reached, so the job ends.", rank)))
	}
	c.apply(c.state.Remove(rank, "has left the job"))
}

// abort ends the job.
func (c *coordinator) abort(status int, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apply(c.state.End(status, message))
}

// refuse makes every PE's rendezvous fail.
func (c *coordinator) refuse(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apply(c.state.Refuse(cause))
}

// apply carries out a decision under the lock in which it was made, so that all PEs see the same order.
func (c *coordinator) apply(decision control.Decision) {
	if decision.Ending != nil {
		show(decision.Ending.Message)
	}
	for _, message := range decision.Send {
		if message.Rank != control.Everyone {
			c.connections[message.Rank].out.Send(message)
			continue
		}
		spread := c.sendToOthers(message)
		// The coordinator goes when its own PE exits, so the others must have heard by then.
		if decision.Ending != nil || message.Kind == control.Flushed {
			c.flushOthers(time.Now().Add(flushLimit))
		}
		c.connections[c.own].out.Send(spread.For(c.own))
	}
}

// announce tells the other PEs something, and waits until it has gone out.
func (c *coordinator) announce(message control.Message, deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendToOthers(message)
	c.flushOthers(deadline)
}

func (c *coordinator) others(yield func(*connection) bool) {
	for rank, conn := range c.connections {
		if conn != nil && rank != c.own && !yield(conn) {
			return
		}
	}
}

func (c *coordinator) sendToOthers(message control.Message) control.Spread {
	spread := control.NewSpread(message)
	for conn := range c.others {
		conn.out.Send(spread.For(conn.rank))
	}
	return spread
}

func (c *coordinator) flushOthers(deadline time.Time) {
	for conn := range c.others {
		conn.out.Flush(deadline)
	}
}

func (c *coordinator) close() {
	const lastResults = 5 * time.Second // slower PEs may still be reading the last allgather
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.End(0, "") // nobody is told to exit, and no later event can tell them
	c.closeListener()
	c.sendToOthers(control.Message{Kind: control.Leave})
	c.flushOthers(time.Now().Add(lastResults))
	for conn := range c.others {
		conn.Close()
	}
	c.cancel()
}
