package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/resumable"
	"goshmem/impl/diag"
)

// Both ends of a stream send several heartbeats within the limit on an unreachable host.
const (
	heartbeatsPerLimit   = 20
	heartbeatsToFailOver = 4  // of silence, after which the host's other addresses are tried
	heartbeatsToLose     = 17 // which leaves time to end the job within the limit
)

// minLogin is the least time that a host gets to start its agent, however short the limit on silence is.
const minLogin = 20 * time.Second

// remoteHost runs PEs on another machine, through an agent that it starts there.
type remoteHost struct {
	plan
	name     string
	shell    []string
	children *children
	emit     func(control.Message)
	output   func(rank, descriptor int, chunk []byte)

	stream      *resumable.Stream
	out         *control.SendQueue
	inputTaken  chan struct{}
	addresses   atomic.Pointer[[]string] // nil until the agent has spoken
	failingOver atomic.Bool
	ctx         context.Context // its cause is why the host was lost, if it was
	end         context.CancelCauseFunc
}

func startRemote(c *children, shell []string, name string, p plan, emit func(control.Message), output func(int, int, []byte)) *remoteHost {
	p.Agent = rand.Text()
	h := &remoteHost{
		plan: p, name: name, shell: shell, children: c, emit: emit, output: output,
		stream: resumable.New(), inputTaken: make(chan struct{}, 1),
	}
	h.ctx, h.end = context.WithCancelCause(context.Background())
	context.AfterFunc(h.ctx, func() { h.stream.Close() })
	h.out = control.NewSendQueue(h.stream)
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(p) // plain fields, into memory
	h.out.Send(control.Message{Kind: kindPlan, Data: encoded.Bytes()})
	// Started here, the shell cannot inherit a socket that is being prepared for a local PE.
	first, err := h.login(nil, agentFlag)
	go func() {
		if err == nil {
			err = first.awaitAgent()
		}
		if err != nil {
			h.end(fmt.Errorf("cannot start on %s: %w", name, nameLimit(err)))
			return
		}
		h.runOver(first)
	}()
	go h.listen()
	go h.watch()
	return h
}

func (h *remoteHost) deliver(m control.Message) {
	pausing := slices.Contains([]syscall.Signal{unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT}, syscall.Signal(m.Number))
	if ends := m.Kind == control.Exit || m.Kind == kindSignal && !pausing; ends && h.addresses.Load() == nil {
		h.end(errors.New("the job ended before the host had answered"))
	}
	h.out.Send(m)
}

func (h *remoteHost) listen() {
	for {
		m, err := control.Read(h.stream, control.MaxValue)
		if err == nil && (h.indexOf(m.Rank) < 0 || m.Kind == kindData && m.Number != 1 && m.Number != 2) {
			err = control.ErrMalformed
		}
		if err != nil {
			h.end(fmt.Errorf("lost %s: %w", h.title(), err))
			h.emit(control.Message{Kind: kindLost, Rank: h.first(), Number: statusFailure, Data: []byte(context.Cause(h.ctx).Error())})
			return
		}
		switch m.Kind {
		case kindAddresses:
			h.addresses.Store(new(strings.Fields(string(m.Data))))
		case kindData:
			go func() {
				h.output(m.Rank, m.Number, m.Data)
				h.out.Send(control.Message{Kind: kindTaken, Rank: m.Rank, Number: m.Number})
			}()
		case kindTaken:
			h.inputTaken <- struct{}{}
		case kindFault:
			m.Data = fmt.Appendf(nil, "on %s: %s", h.name, m.Data)
			h.emit(m)
		case kindFinished:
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

func (h *remoteHost) title() string {
	return fmt.Sprintf("%s (%s)", h.name, diag.PEs(h.ranks()))
}

// runOver leaves a replaced shell open: the agent might see its end before it hears of the new one.
func (h *remoteHost) runOver(s *shell) {
	if err := h.stream.Run(duplex{s, s}); !errors.Is(err, resumable.ErrReplaced) {
		h.end(fmt.Errorf("lost %s: %w", h.title(), s.failure()))
	}
}

// watch loses a host that stays silent.
func (h *remoteHost) watch() {
	if h.PeerTimeout <= 0 {
		return
	}
	interval := heartbeatInterval(h.PeerTimeout)
	for h.ctx.Err() == nil {
		time.Sleep(interval)
		silence := h.stream.Heartbeat()
		switch addresses := h.addresses.Load(); {
		case addresses == nil:
			if limit := max(h.PeerTimeout, minLogin); time.Duration(silence)*interval >= limit {
				h.end(fmt.Errorf("cannot start on %s: no answer in %v. Check that ssh %[1]s true works", h.name, limit))
			}
		case silence >= heartbeatsToLose:
			h.end(fmt.Errorf("lost %s: it cannot be reached, and SHMEM_PEER_TIMEOUT is %v", h.title(), h.PeerTimeout))
		case silence >= heartbeatsToFailOver && silence%heartbeatsToFailOver == 0:
			go h.failOver(*addresses)
		case silence == 0:
			h.failingOver.Store(false)
		}
	}
}

func heartbeatInterval(limit time.Duration) time.Duration {
	return max(limit/heartbeatsPerLimit, 10*time.Millisecond)
}

// failOver logs in again by each of the host's addresses, and moves the stream to the first that leads to the agent.
func (h *remoteHost) failOver(addresses []string) {
	if len(addresses) < 2 { // the connection recovers by itself if that address does
		return
	}
	h.failingOver.Store(true)
	alias := h.keyName()
	for _, address := range addresses {
		s, err := h.login([]string{"-oHostName=" + address, "-oHostKeyAlias=" + alias, "-oControlPath=none"}, relayFlag, h.Agent)
		if err != nil {
			continue
		}
		go func() {
			giveUp := time.AfterFunc(h.PeerTimeout, s.close)
			if s.awaitAgent() == nil && giveUp.Stop() && h.failingOver.Swap(false) {
				h.runOver(s)
			} else {
				s.close()
			}
		}()
	}
}

// input returns the input of the PE that reads.
func (h *remoteHost) input() io.WriteCloser { return remoteInput{h} }

type remoteInput struct{ *remoteHost }

func (in remoteInput) Write(data []byte) (int, error) {
	in.out.Send(control.Message{Kind: kindData, Data: data})
	<-in.inputTaken
	return len(data), nil
}

func (in remoteInput) Close() error {
	in.out.Send(control.Message{Kind: kindData})
	return nil
}
