package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/resumable"
	"goshmem/impl/version"
)

// The launcher starts itself with these flags.
const (
	agentFlag  = "--agent"  // run the host's PEs
	relayFlag  = "--relay"  // connect this login to the agent that the next word names
	reaperFlag = "--reaper" // on its own host: outlive the launcher, and end its remote shells
)

// An agent's or a relay's first line.
const (
	greetingStart = "shmemrun agent of release "
	greeting      = greetingStart + version.Release + "\n"
)

// agent runs a host's PEs for a launcher elsewhere, and is the way to the hosts below it. Neither those PEs nor its logins can
// outlive it, so it ends them by exiting.
type agent struct {
	localHost
	stream    *lifeline
	subtree   *subtree
	taken     sync.Map    // the channel of each outputStream that has a chunk on its way
	input     *os.File    // of the PE that reads
	reachable atomic.Bool // by a later login
}

// serveLauncher plays the part that one of the launcher's own flags names.
func serveLauncher(arguments []string) error {
	if arguments[0] == reaperFlag {
		reapShells()
		return nil
	}
	outliveSession()
	if arguments[0] == relayFlag {
		return relay(arguments[len(arguments)-1])
	}
	fmt.Print(greeting)
	a := &agent{stream: newLifeline()}
	go a.runOver(duplex{bufio.NewReader(os.Stdin), blocking(1)}, dismissed)
	link := treeTraffic.Count(a.stream)
	m, err := control.Read(link, control.MaxValue)
	if err == nil {
		a.plan, err = decodePlan(m.Data)
	}
	if err != nil {
		return fmt.Errorf("%s is for shmemrun's own use, and no job came: %w", agentFlag, err)
	}
	a.subtree = newSubtree(&a.plan, a, control.NewSendQueue(link))
	a.emit, a.output = a.subtree.up, a.forward
	if listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: agentSocket(a.Agent)}); err == nil {
		a.reachable.Store(true)
		go a.serveRelays(listener)
	}
	a.emit(control.Message{Kind: kindAddresses, Rank: a.first(), Data: []byte(strings.Join(ownAddresses(), " "))})
	go a.watch()
	var stdin *os.File
	if stdin, a.input, err = os.Pipe(); err != nil {
		return err
	}
	c := newChildren()
	a.subtree.start(c, time.Duration(m.Number)*time.Millisecond)
	a.start(c, stdin)
	stdin.Close()
	go c.reap()
	c.serveUntil(func() { a.serve(link) })
	return nil
}

// outliveSession catches the signals that the end of a login can bring. PEs would inherit their being ignored.
func outliveSession() {
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGPIPE} {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// runOver carries the stream over one login. When that breaks, the agent waits for the next.
func (a *agent) runOver(conn io.ReadWriteCloser, dismissed func() bool) {
	err := a.stream.runOver(conn)
	if errors.Is(err, resumable.ErrReplaced) {
		return
	}
	if !a.reachable.Load() || !isBreak(err) || dismissed() {
		a.stream.Close()
	}
}

func (a *agent) serve(link io.Reader) {
	for {
		m, err := control.Read(link, control.MaxResult)
		if err != nil || m.Kind == kindFinished {
			return
		}
		a.subtree.down(m)
	}
}

// deliver acts on a message for this very host, without waiting.
func (a *agent) deliver(m control.Message) {
	switch {
	case m.Kind == kindTaken:
		if taken, waits := a.taken.LoadAndDelete(outputStream{m.Rank, m.Number}); waits {
			close(taken.(chan struct{}))
		}
	case m.Kind == kindData && len(m.Data) == 0:
		a.input.Close()
	case m.Kind == kindData:
		go func() {
			if _, err := a.input.Write(m.Data); err == nil {
				a.emit(control.Message{Kind: kindTaken, Rank: a.first()})
			}
		}()
	default:
		a.localHost.deliver(m)
	}
}

// forward waits for each chunk to be written, so that a slow reader slows the PE and delays no other message.
func (a *agent) forward(rank, descriptor int, chunk []byte) {
	taken := make(chan struct{})
	a.taken.Store(outputStream{rank, descriptor}, taken)
	a.emit(control.Message{Kind: kindData, Rank: rank, Number: descriptor, Data: chunk})
	<-taken
}

// watch ends the host's part of a job whose launcher stays silent.
func (a *agent) watch() {
	for range time.Tick(heartbeatInterval(a.PeerTimeout)) {
		if a.stream.beat(silenceLimit(a.PeerTimeout, a.paused.Load())) >= heartbeatsToLose {
			if a.Elastic { // the job may go on, and the launcher prints this if it ever hears it
				fmt.Fprintln(os.Stderr, "it has ended its PEs, since it could not reach the launcher")
			}
			a.stream.Close()
			return
		}
	}
}
