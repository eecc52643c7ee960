package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"sync"

	"goshmem/impl/bootstrap/control"
)

// An agent that has to log in to a child again may find that it no longer can, although shmemrun could: the network between
// the two is cut, or its credentials went with its own first login. It then borrows a login. shmemrun runs the remote shell,
// and the bytes travel in the tree's messages, so the stream to the child goes on where it stopped.

// loan names a borrowed login: by the child's first PE, and by its parent's count.
type loan struct{ rank, number int }

func (l loan) message(kind control.Kind, data []byte) control.Message {
	return control.Message{Kind: kind, Rank: l.rank, Number: l.number, Data: bytes.Clone(data)}
}

// loanWriter sends what is written to the other end of a loan. The window of the stream that it carries bounds the queues.
type loanWriter struct {
	loan
	send func(control.Message)
}

func (w loanWriter) Write(data []byte) (int, error) {
	w.send(w.message(kindLoanData, data))
	return len(data), nil
}

// borrowLogin has shmemrun start a relay to the host's agent.
func (h *remoteHost) borrowLogin() *shell {
	l := loan{h.first(), int(h.loanCount.Add(1))}
	output, arriving := io.Pipe()
	s := &shell{Reader: bufio.NewReader(output), Writer: loanWriter{l, h.emit}, ended: make(chan struct{})}
	var once sync.Once
	end := func(lastWord string) {
		once.Do(func() {
			h.loans.Delete(l)
			s.lastWord = lastWord
			arriving.Close()
			close(s.ended)
		})
	}
	s.close = func() { output.Close() }
	s.kill = func() {
		h.emit(l.message(kindLoanEnd, nil))
		end("")
	}
	h.loans.Store(l, control.NewSendQueueFunc(func(m control.Message) error {
		if m.Kind == kindLoanEnd {
			end(string(m.Data))
		} else {
			_, _ = arriving.Write(m.Data) // fails only once nobody reads
		}
		return nil
	}))
	h.emit(l.message(kindBorrow, []byte(h.Agent)))
	return s
}

// takeLent takes a message from shmemrun if it is about a login that was borrowed for this very host.
func (h *remoteHost) takeLent(m control.Message) bool {
	if m.Kind != kindLoanData && m.Kind != kindLoanEnd || m.Rank != h.first() {
		return false
	}
	if arriving, open := h.loans.Load(loan{m.Rank, m.Number}); open {
		arriving.(*control.SendQueue).Send(m)
	}
	return true
}

// lentLogin is shmemrun's end of a loan.
type lentLogin struct {
	*shell
	input *control.SendQueue
}

// serveLoan acts on a borrower's message.
func (f *fleet) serveLoan(m control.Message) {
	l := loan{m.Rank, m.Number}
	switch lent, open := f.lent[l]; {
	case m.Kind == kindBorrow:
		f.lend(l, string(m.Data))
	case !open:
	case m.Kind == kindLoanData:
		lent.input.Send(m)
	default:
		lent.abort()
	}
}

// lend logs in by the name that the user gave, so the borrower chooses neither a host outside the job nor a command.
func (f *fleet) lend(l loan, agent string) {
	b := f.blockOf[l.rank]
	if b.parent == nil || b.host == nil {
		return
	}
	send := b.deliver
	s, err := f.logins.open(context.Background(), b.name, nil, relayFlag, agent)
	if err != nil {
		send(l.message(kindLoanEnd, []byte(nameLimit(err).Error())))
		return
	}
	f.lent[l] = lentLogin{s, control.NewSendQueueFunc(func(m control.Message) error {
		_, err := s.Write(m.Data)
		return err
	})}
	go func() {
		_, _ = io.Copy(loanWriter{l, send}, s.Reader) // the shell's last word says more
		send(l.message(kindLoanEnd, []byte(s.failure().Error())))
		f.actions <- func() { delete(f.lent, l) }
	}()
}
