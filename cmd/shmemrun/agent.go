package main

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/resumable"
	"goshmem/impl/system"
	"goshmem/impl/version"
)

// The launcher starts itself on other hosts with these flags.
const (
	agentFlag = "--agent" // run the host's PEs
	relayFlag = "--relay" // connect this login to the agent that the next word names
)

// An agent's or a relay's first line.
const (
	greetingStart = "shmemrun agent of release "
	greeting      = greetingStart + version.Release + "\n"
)

// agent runs a host's PEs for a launcher elsewhere. They cannot outlive it, so it ends them by exiting.
type agent struct {
	localHost
	stream    *resumable.Stream
	out       *control.SendQueue
	taken     map[outputStream]chan struct{}
	suspended atomic.Bool // the launcher has stopped itself on purpose
}

// duplex is a connection that is left open when a stream is done with it.
type duplex struct {
	io.Reader
	io.Writer
}

func (duplex) Close() error { return nil }

func serveLauncher(arguments []string) error {
	if arguments[0] == relayFlag {
		return relay(arguments[len(arguments)-1])
	}
	fmt.Print(greeting)
	a := &agent{stream: resumable.New(), taken: map[outputStream]chan struct{}{}}
	a.out = control.NewSendQueue(a.stream)
	a.emit, a.output = a.out.Send, a.forward
	go a.runOver(duplex{bufio.NewReader(os.Stdin), blocking(1)})
	m, err := control.Read(a.stream, control.MaxValue)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&a.plan)
	}
	if err != nil {
		return fmt.Errorf("%s is for shmemrun's own use, and no job came: %w", agentFlag, err)
	}
	a.emit(control.Message{Kind: kindAddresses, Rank: a.first(), Data: []byte(strings.Join(ownAddresses(), " "))})
	for _, rank := range a.ranks() {
		a.taken[outputStream{rank, 1}] = make(chan struct{}, 1)
		a.taken[outputStream{rank, 2}] = make(chan struct{}, 1)
	}
	go a.watch()
	stdin, input, err := os.Pipe()
	if err != nil {
		return err
	}
	c := newChildren()
	a.start(c, stdin)
	stdin.Close()
	go c.reap()
	go a.awaitRelays()
	a.serve(input)
	return nil
}

func (a *agent) runOver(conn io.ReadWriteCloser) {
	if !errors.Is(a.stream.Run(conn), resumable.ErrReplaced) {
		a.stream.Close()
	}
}

func (a *agent) serve(input io.WriteCloser) {
	for {
		m, err := control.Read(a.stream, control.MaxResult)
		switch {
		case err != nil || m.Kind == kindFinished:
			return
		case m.Kind == kindTaken:
			a.taken[outputStream{m.Rank, m.Number}] <- struct{}{}
		case m.Kind == kindData && len(m.Data) == 0:
			input.Close()
		case m.Kind == kindData:
			go func() {
				if _, err := input.Write(m.Data); err == nil {
					a.emit(control.Message{Kind: kindTaken, Rank: a.first()})
				}
			}()
		default:
			if m.Kind == kindSignal {
				a.suspended.Store(m.Number == int(unix.SIGTSTP))
			}
			a.deliver(m)
		}
	}
}

// forward waits for each chunk to be written, so that a slow reader slows the PE and delays no other message.
func (a *agent) forward(rank, descriptor int, chunk []byte) {
	a.emit(control.Message{Kind: kindData, Rank: rank, Number: descriptor, Data: chunk})
	<-a.taken[outputStream{rank, descriptor}]
}

// watch ends the host's part of a job whose launcher stays silent.
func (a *agent) watch() {
	if a.PeerTimeout <= 0 {
		return
	}
	for range time.Tick(heartbeatInterval(a.PeerTimeout)) {
		if !a.suspended.Load() && a.stream.Heartbeat() >= heartbeatsToLose {
			a.stream.Close()
		}
	}
}

func agentSocket(name string) string { return "@shmemrun-" + name }

// awaitRelays lets later logins of the same user take the stream over, when the first has lost its network.
func (a *agent) awaitRelays() {
	listener, err := net.Listen("unix", agentSocket(a.Agent))
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if system.CheckPeer(conn.(*net.UnixConn)) != nil {
				return
			}
			// Several logins may race, and the launcher speaks only to the one that it chose.
			incoming := bufio.NewReader(conn)
			if _, err := incoming.Peek(1); err == nil {
				a.runOver(duplex{incoming, conn})
			}
		}()
	}
}

func relay(name string) error {
	conn, err := net.Dial("unix", agentSocket(name))
	if err == nil {
		err = system.CheckPeer(conn.(*net.UnixConn))
	}
	if err != nil {
		return err
	}
	fmt.Print(greeting)
	done := make(chan error)
	for _, way := range []duplex{{os.Stdin, conn}, {conn, os.Stdout}} {
		go func() {
			_, err := io.Copy(way.Writer, way.Reader)
			done <- err
		}()
	}
	return <-done
}
