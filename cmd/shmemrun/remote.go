package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// minLogin is the least time that a host gets to start its agent, however short the limit on silence is.
const minLogin = 20 * time.Second

// remoteHost runs PEs on another machine and on those below it, through an agent that it starts there.
type remoteHost struct {
	plan
	name   string
	logins *logins
	emit   func(control.Message)
	output func(rank, descriptor int, chunk []byte) // nil in an agent, which emits output like any other message

	roster     roster
	stream     *lifeline
	link       io.ReadWriter // the stream, counted
	out        *control.SendQueue
	inputTaken chan struct{}
	addresses  atomic.Pointer[[]string] // nil until the agent has spoken
	lastLogin  atomic.Pointer[error]    // what the last by name said as it failed, since the stream last had one
	silence    atomic.Int32             // in heartbeats
	silent     chan struct{}            // asks for logins by other ways
	direct     atomic.Bool              // the stream's login leads through no other host
	borrowed   atomic.Bool              // that login is shmemrun's
	paused     atomic.Bool              // by Ctrl-Z
	loans      sync.Map                 // the queue of what arrives for each
	loanCount  atomic.Int32
	loginTime  chan time.Duration // of the first
	finished   atomic.Bool        // the agent has been told to exit
	ctx        context.Context    // its cause is why the host was lost, if it was
	end        context.CancelCauseFunc
}

func startRemote(l *logins, name string, p plan, emit func(control.Message), output func(int, int, []byte)) *remoteHost {
	p.Agent = rand.Text()
	h := &remoteHost{
		plan: p, name: name, logins: l, emit: emit, output: output,
		stream: newLifeline(), inputTaken: make(chan struct{}, 1), silent: make(chan struct{}, 1),
		loginTime: make(chan time.Duration, 1),
	}
	h.link = treeTraffic.Count(h.stream)
	h.roster.add(p.allRanks()...)
	h.ctx, h.end = context.WithCancelCause(context.Background())
	context.AfterFunc(h.ctx, func() { h.stream.Close() })
	h.out = control.NewSendQueueFunc(h.write)
	h.out.Send(control.Message{Kind: kindPlan, Data: p.encode()})
	first := h.newRace(agentFlag)
	first.enter(directWay)
	l.add(h)
	go h.stayConnected(first)
	go h.listen()
	go h.watch()
	return h
}

// write holds the plan, and so all that follows it, until it can say how long the login has taken.
func (h *remoteHost) write(m control.Message) error {
	if m.Kind == kindPlan {
		m.Number = int((<-h.loginTime).Milliseconds())
	}
	return control.Write(h.link, m)
}

func (h *remoteHost) deliver(m control.Message) {
	if h.takeLent(m) {
		return
	}
	pausing := slices.Contains([]syscall.Signal{unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT}, syscall.Signal(m.Number))
	if ends := m.Kind == control.Exit || m.Kind == kindSignal && !pausing; ends && h.addresses.Load() == nil {
		h.end(errors.New("the job ended before the host had answered"))
	}
	switch m.Kind {
	case kindStart:
		h.roster.add(m.Rank)
	case kindSignal:
		h.paused.Store(m.Number == int(unix.SIGTSTP))
	}
	h.out.Send(m)
}

func (h *remoteHost) listen() {
	for {
		m, err := control.Read(h.link, control.MaxValue)
		if err == nil && (!h.roster.has(m.Rank) || m.Kind == kindData && m.Number != 1 && m.Number != 2) {
			err = control.ErrMalformed
		}
		if err != nil {
			h.end(fmt.Errorf("lost %s: %w", h.title(), err))
			h.reportEnd(context.Cause(h.ctx))
			return
		}
		switch m.Kind {
		case kindAddresses:
			h.addresses.Store(new(strings.Fields(string(m.Data))))
			h.emit(control.Message{Kind: kindAnswered, Rank: m.Rank})
		case kindData:
			h.takeOutput(m)
		case kindTaken:
			h.inputTaken <- struct{}{}
		case kindFault:
			if len(h.Below) == 0 || h.indexOf(m.Rank) >= 0 { // or else its own parent has named the host
				m.Data = fmt.Appendf(nil, "on %s: %s", h.name, m.Data)
			}
			h.emit(m)
		case kindFinished:
			h.finished.Store(true)
			h.out.Send(m) // the agent exits on this, and its shell with it
			select {
			case <-h.ctx.Done():
			case <-time.After(time.Second):
			}
			h.emit(m)
			return
		default:
			h.emit(m)
		}
	}
}

func (h *remoteHost) reportEnd(cause error) {
	if errors.Is(cause, errUnreached) {
		h.emit(h.unreached())
		return
	}
	h.emit(control.Message{Kind: kindLost, Rank: h.first(), Number: statusFailure, Data: []byte(cause.Error())})
}

// takeOutput leaves it to shmemrun to ask for the next chunk, so that no agent holds more than one of each stream.
func (h *remoteHost) takeOutput(m control.Message) {
	if h.output == nil {
		h.emit(m)
		return
	}
	go func() {
		h.output(m.Rank, m.Number, m.Data)
		h.out.Send(control.Message{Kind: kindTaken, Rank: m.Rank, Number: m.Number})
	}()
}

func (h *remoteHost) title() string {
	if h.Elastic { // its PEs' numbers change
		return h.name
	}
	return fmt.Sprintf("%s (%s)", h.name, diag.PEs(h.ranks()))
}

// stayConnected carries the stream over one login after another, until the host is lost.
func (h *remoteHost) stayConnected(first *race) {
	began := time.Now()
	login, err := h.awaitFirstLogin(first)
	h.loginTime <- time.Since(began)
	if err != nil {
		h.end(fmt.Errorf("cannot start on %s: %w", h.name, nameLimit(err)))
		return
	}
	agentShell := login.shell
	for err == nil {
		s := login.shell
		h.direct.Store(login.isDirect())
		h.borrowed.Store(login.borrowed)
		ended := make(chan error, 1)
		go func() { ended <- h.stream.runOver(duplex{s, s}) }()
		h.lastLogin.Store(nil)
		login, err = h.awaitNextLogin(s, ended)
		if err == nil && s != agentShell { // some hosts kill what a session leaves behind
			s.abort()
		}
	}
	h.end(fmt.Errorf("lost %s: %w", h.title(), err))
}

// isBreak tells whether the stream can go on over another connection after this error.
func isBreak(err error) bool {
	return !errors.Is(err, control.ErrMalformed) && !errors.Is(err, net.ErrClosed)
}

// watch has other ways tried to a host that falls silent, and loses one that stays so.
func (h *remoteHost) watch() {
	interval := heartbeatInterval(h.PeerTimeout)
	loginLimit := max(h.PeerTimeout, minLogin)
	for h.ctx.Err() == nil {
		time.Sleep(interval)
		if h.borrowed.Load() && h.paused.Load() { // the login stands still with shmemrun
			continue
		}
		silence := h.stream.beat(h.PeerTimeout)
		h.silence.Store(int32(silence))
		switch waited := time.Duration(silence) * interval; {
		case h.addresses.Load() != nil && silence >= heartbeatsToLose:
			h.end(h.unreachable())
		case h.addresses.Load() != nil:
			if silence > 0 && silence%heartbeatsToFailOver == 0 {
				h.tryOtherWays()
			}
		case waited >= loginLimit && h.PeerTimeout > 0:
			h.end(fmt.Errorf("cannot start on %s: no answer in %v. Check that ssh %[1]s true works", h.name, loginLimit))
		case silence == int(loginLimit/2/interval):
			h.tryOtherWays()
		}
	}
}

func (h *remoteHost) unreachable() error {
	err := fmt.Errorf("lost %s: it cannot be reached, and SHMEM_PEER_TIMEOUT is %v", h.title(), h.PeerTimeout)
	if failure := h.lastLogin.Load(); failure != nil {
		return fmt.Errorf("%w (%w)", err, *failure)
	}
	return err
}

func (h *remoteHost) tryOtherWays() {
	select {
	case h.silent <- struct{}{}:
	default:
	}
}

// input returns the input of the PE that reads.
func (h *remoteHost) input() io.WriteCloser { return remoteInput{h} }

type remoteInput struct{ *remoteHost }

func (in remoteInput) Write(data []byte) (int, error) {
	in.out.Send(control.Message{Kind: kindData, Rank: in.first(), Data: data})
	<-in.inputTaken
	return len(data), nil
}

func (in remoteInput) Close() error {
	in.out.Send(control.Message{Kind: kindData, Rank: in.first()})
	return nil
}
