package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/door"
	"goshmem/impl/version"
)

// uplink is a joining shmemrun's connection to the job. It outlasts a reset, and moves to another address if it must.
type uplink struct {
	jobFile
	visit       string // names this link to the door
	stream      *lifeline
	out         *control.SendQueue
	paused      atomic.Bool // the job has stopped itself on purpose
	connections atomic.Int32
	redialing   atomic.Bool
	ctx         context.Context // its cause is why the link was lost, if it was
	end         context.CancelCauseFunc
}

// dialJob connects to the job that wrote a file.
func dialJob(path string) (*uplink, error) {
	content, err := readOwnFile(path)
	u := &uplink{visit: rand.Text(), stream: newLifeline()}
	if err == nil {
		u.jobFile, err = parseJobFile(content)
	}
	if err != nil {
		return nil, fmt.Errorf("%w. Give the file that your running job's --job-file has written", err)
	}
	if u.release != version.Release {
		return nil, fmt.Errorf("the job's shmemrun is of release %.40s, and this one of %s. Use the same", u.release, version.Release)
	}
	u.out = control.NewSendQueue(u.stream)
	u.ctx, u.end = context.WithCancelCause(context.Background())
	context.AfterFunc(u.ctx, func() { u.stream.Close() })
	run, err := u.knock(knockLimit)
	if errors.Is(err, door.ErrGone) && !u.key.IsLocal() {
		return nil, fmt.Errorf("its job on %s has ended, or a firewall rejects its port %d. Check both", u.host, u.key.Port)
	} else if errors.Is(err, door.ErrGone) {
		return nil, fmt.Errorf("its job on %s has ended. Start a new one with --elastic --job-file", u.host)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach its job on %s (%w). Check that the job runs, and that this host can connect to that", u.host, err)
	}
	go run()
	return u, nil
}

// knock opens a connection, and returns the function that carries the stream over it.
func (u *uplink) knock(limit time.Duration) (run func(), err error) {
	ctx, cancel := context.WithTimeout(u.ctx, limit)
	defer cancel()
	conn, err := u.key.Knock(ctx)
	if err != nil {
		return nil, err
	}
	earlier := u.connections.Add(1) - 1
	if err := control.Write(conn, control.Message{Kind: kindKnock, Number: int(earlier), Data: []byte(u.visit)}); err != nil {
		conn.Close()
		return nil, err
	}
	return func() {
		switch err := u.stream.runOver(conn); {
		case u.connections.Load() > earlier+1: // the job hangs up on a connection that has been replaced
		case canResume(conn, err):
			u.redial()
		default:
			u.end(errClosed)
		}
	}, nil
}

// redial tries once for a new connection.
func (u *uplink) redial() {
	if u.redialing.Swap(true) {
		return
	}
	run, err := u.knock(redialGrace)
	u.redialing.Store(false)
	if err == nil {
		go run()
	} else if errors.Is(err, door.ErrGone) {
		u.end(errClosed)
	}
}

// apply asks to join. After a refusal its error is the job's own words.
func (u *uplink) apply(a application) (w welcome, err error) {
	defer time.AfterFunc(knockLimit, func() { u.end(errors.New("it does not answer")) }).Stop()
	u.out.Send(control.Message{Kind: kindApply, Data: encode(a)})
	m, err := control.Read(u.stream, control.MaxValue)
	switch {
	case err != nil:
		return w, fmt.Errorf("lost its job on %s: %w", u.host, context.Cause(u.ctx))
	case m.Kind == kindVerdict:
		return w, errors.New(string(m.Data))
	case m.Kind != kindWelcome || json.Unmarshal(m.Data, &w) != nil || !w.fits(a):
		return w, fmt.Errorf("its job on %s sends a %w. Use the same shmemrun for both", u.host, control.ErrMalformed)
	}
	go u.watch(w.PeerTimeout)
	return w, nil
}

func (w welcome) fits(a application) bool {
	return len(w.Hosts) == len(a.Hosts) && w.Founders > 0 && w.First >= w.Founders && w.First <= control.MaxPEs
}

// watch has other addresses tried when the job falls silent, and loses a job that stays so.
func (u *uplink) watch(peerTimeout time.Duration) {
	for u.ctx.Err() == nil {
		time.Sleep(heartbeatInterval(peerTimeout))
		switch silence := u.stream.beat(silenceLimit(peerTimeout, u.paused.Load())); {
		case silence >= heartbeatsToLose:
			u.end(fmt.Errorf("it cannot be reached, and SHMEM_PEER_TIMEOUT is %v", peerTimeout))
		case silence > 0 && silence%heartbeatsToFailOver == 0:
			go u.redial()
		}
	}
}
