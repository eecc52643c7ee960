package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/system"
)

// meeting is one PE's attempt to join the others.
type meeting struct {
	Options
	secret []byte
	start  time.Time
}

func newMeeting(options Options, secret []byte) meeting {
	return meeting{Options: options, secret: secret, start: time.Now()}
}

// complete waits until all PEs have come.
func (m meeting) complete(session *member) (Session, error) {
	session.timeout = m.GatherTimeout
	if _, err := session.gather(nil, m.limit(), m.start); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return session, nil
}

// host runs the job's hub in this PE.
func (m meeting) host(listener net.Listener) (Session, error) {
	if err := makeRoom(m.Size); err != nil {
		listener.Close()
		return nil, err
	}
	session := serve(m.Rank, m.Size, listener)
	h := session.hub
	back := &backDoor{meeting: m, over: h.over}
	joining, end := context.WithCancel(h.over)
	defer end()
	go func() {
		if err := m.receive(joining, listener, back.invite, func(c caller) { m.admit(c, h, back) }); err != nil {
			h.refuse(fmt.Sprintf("PE %d cannot take a connection from each of %d PEs: %v. Raise ulimit -n", m.Rank, m.Size, cause(err)))
		}
	}()
	return m.complete(session)
}

// makeRoom prepares a hub for its connections.
func makeRoom(size int) error {
	if err := system.AllowDescriptors(size); err != nil {
		return fmt.Errorf("cannot take a connection from each of %d PEs: %w", size, err)
	}
	return nil
}

// receive passes on the callers that prove themselves, until the listener closes. It examines them side by side, so
// that a silent one delays nobody, and drops the oldest when they are too many.
func (m meeting) receive(over context.Context, listener net.Listener, invite func(net.Conn) []byte, admit func(caller)) error {
	const strangers = 256 // connections beyond the job's own that may be unproven at once
	var dismiss []func()  // oldest first
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil && len(dismiss) == 0 {
			return err
		}
		if err != nil || len(dismiss) > m.Size+strangers {
			dismiss[0]()
			dismiss = dismiss[1:]
		}
		if err != nil {
			continue
		}
		keep := context.AfterFunc(over, func() { conn.Close() })
		drop := func() {
			if keep() {
				conn.Close()
			}
		}
		dismiss = append(dismiss, drop)
		go func() {
			defer drop()
			if c, err := m.examine(conn, invite); err == nil && keep() {
				admit(c)
			}
		}()
	}
}

// admit seats a caller, or ends the rendezvous if the PEs contradict each other.
func (m meeting) admit(c caller, h *hub, back *backDoor) {
	var conn io.ReadWriteCloser = c.conn
	if c.invited {
		conn = back.hold(c.rank, c.conn)
	}
	refusal := fmt.Sprintf("two processes say that they are PE %d. Give each its own number, and each job its own address", c.rank)
	if c.size != m.Size || c.rank < 0 || c.rank >= m.Size {
		refusal = fmt.Sprintf("PE %d says that the job has %d PEs, and PE %d that it has %d. All must give the same number",
			c.rank, c.size, m.Rank, m.Size)
	} else if h.seat(c.rank, conn) {
		return
	}
	_ = control.Write(conn, control.Message{Kind: control.Failed, Data: []byte(refusal)}) // it may have gone
	conn.Close()
	h.refuse(refusal)
}

// visit joins a hub at whichever of its venues answers. A patient visitor waits for the hub to appear.
func (m meeting) visit(venues []venue, patient bool) (Session, error) {
	over, end := context.WithCancel(context.Background())
	defer end()
	if m.limit() > 0 {
		defer time.AfterFunc(m.limit(), end).Stop()
	}
	var lastWhole error // of a round that the time limit did not cut short
	for pause := time.Millisecond; ; pause = longer(pause) {
		w, err := m.tryAll(over, venues)
		if w.conn != nil {
			session := &member{rank: m.Rank, size: m.Size, server: fmt.Sprint("PE ", w.hub)}
			return m.complete(session.start(m.keepAlive(w.conn, w.id)))
		}
		if over.Err() == nil || lastWhole == nil {
			lastWhole = err
		}
		switch {
		case errors.Is(err, errRefused):
			return nil, err
		case over.Err() != nil && patient:
			return nil, timedOut(m.limit(), fmt.Sprintf("PE 0 (%v)", lastWhole))
		case over.Err() != nil:
			return nil, timedOut(m.limit(), fmt.Sprintf("the PE that made the unique id (%v). %s", lastWhole, idRemedy))
		case !patient && !crowded(err):
			return nil, fmt.Errorf("cannot reach the PE that made the unique id (%w). %s", err, idRemedy)
		}
		sleep(over, pause)
	}
}

// crowded recognises a hub that has had no room for a caller, or has dropped it for a newer one.
func crowded(err error) bool {
	return slices.ContainsFunc([]error{unix.EAGAIN, io.EOF, unix.EPIPE, unix.ECONNRESET}, func(sign error) bool { return errors.Is(err, sign) })
}

func longer(pause time.Duration) time.Duration { return min(2*pause, 250*time.Millisecond) }

func sleep(over context.Context, pause time.Duration) {
	select {
	case <-over.Done():
	case <-time.After(pause):
	}
}

const idRemedy = "That PE must join too, an id serves one job, and SHMEM_UID_SOCK_IFNAME chooses its interface"

// tryAll calls all venues at once, since some may be silent, but claims a seat at only one at a time.
func (m meeting) tryAll(over context.Context, venues []venue) (welcome, failures) {
	over, end := context.WithCancel(over)
	defer end()
	type answer struct {
		venue
		call
		err error
	}
	answers := make(chan answer, len(venues))
	for _, v := range venues {
		go func() {
			c, err := knock(over, v)
			answers <- answer{v, c, err}
		}()
	}
	var all failures
	for range venues {
		a := <-answers
		if a.err == nil {
			var w welcome
			// A write to a hub that has hung up raises SIGPIPE, which would kill the program if this were its thread.
			var aside sync.WaitGroup
			aside.Go(func() { w, a.err = m.prove(a.call) })
			if aside.Wait(); a.err == nil && a.keep() {
				return w, nil
			}
		}
		if a.err == nil || over.Err() != nil {
			a.err = errors.New("no answer")
		}
		all = append(all, fmt.Errorf("%s: %w", a.address, cause(a.err)))
	}
	return welcome{}, all
}

// failures are several errors on one line.
type failures []error

func (f failures) Unwrap() []error { return f }

func (f failures) Error() string {
	var texts []string
	for _, err := range f {
		texts = append(texts, err.Error())
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}
