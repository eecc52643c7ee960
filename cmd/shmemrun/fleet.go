package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

// host runs a block of PEs.
type host interface {
	// deliver passes on a message to one of its PEs, or to all, without waiting.
	deliver(control.Message)
}

// block is a host as its shmemrun sees it.
type block struct {
	host         // nil once it has finished; of one with a parent, the way to it
	name  string // empty for this machine
	ranks []int  // that it starts with, and those below it

	children []*block
	parent   *block      // nil unless an agent logs in to it
	pes      []plannedPE // only with a parent
}

// fleet is the hosts on which one shmemrun runs PEs, whether it leads their job or has joined it.
type fleet struct {
	*options
	console  *console
	children *children
	logins   *logins  // nil until another host is needed
	blocks   []*block // that have no parent and have not finished
	blockOf  []*block // by rank; nil for another shmemrun's
	tree     launchTree
	lent     map[loan]lentLogin
	events   chan control.Message
	actions  chan func()
	signals  chan os.Signal
}

func newFleet(o *options) *fleet {
	return &fleet{
		options: o, console: newConsole(o.tag), children: newChildren(), lent: map[loan]lentLogin{},
		events: make(chan control.Message, 256), actions: make(chan func()), signals: make(chan os.Signal, 16),
	}
}

func (f *fleet) catchSignals() {
	signal.Notify(f.signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a write then fails instead
	if !signal.Ignored(unix.SIGHUP) {
		signal.Notify(f.signals, unix.SIGHUP)
	}
}

// supervisor decides what a fleet's events mean: a job, or a shmemrun that has joined one.
type supervisor interface {
	handle(control.Message)
	signalled(unix.Signal)
	outputFailed(error)
}

// serve passes events on, one at a time, until done. The main thread stays out of the loop: handing each event to a locked
// thread is slow.
func (f *fleet) serve(s supervisor, done func() bool) {
	f.children.serveUntil(func() {
		for !done() {
			f.serveEvent(s)
		}
		if len(f.console.failures) > 0 {
			s.outputFailed(<-f.console.failures)
		}
	})
}

func (f *fleet) serveEvent(s supervisor) {
	select {
	case m := <-f.events:
		s.handle(m)
	case action := <-f.actions:
		action()
	case caught := <-f.signals:
		s.signalled(caught.(unix.Signal))
	case err := <-f.console.failures:
		s.outputFailed(err)
	}
}

// settings are the library's, as the PEs of the first program get them.
func (f *fleet) settings() (config.Settings, error) {
	return config.Load(variables{Set: f.programs[0].Variables.Set}.environment())
}

func (f *fleet) emit(m control.Message) { f.events <- m }

func (f *fleet) after(delay time.Duration, action func()) {
	time.AfterFunc(delay, func() { f.actions <- action })
}

func (f *fleet) send(messages ...control.Message) {
	for _, m := range messages {
		if m.Rank == control.Everyone {
			f.tree.note(m)
			sendToAll(f.blocks, m)
		} else if b := f.blockOf[m.Rank]; b.host != nil {
			b.deliver(m)
		}
	}
}

// sendToAll sends each host one message, with only the part of an allgather's result that its PEs and those below it need.
func sendToAll(blocks []*block, m control.Message) {
	spread := control.NewSpread(m)
	for _, b := range blocks {
		b.deliver(spread.For(b.ranks...))
	}
}

func (f *fleet) signal(s unix.Signal) {
	f.send(control.Message{Kind: kindSignal, Rank: control.Everyone, Number: int(s)})
}

// suspend stops the PEs and then this process, as Ctrl-Z asks.
func (f *fleet) suspend() {
	f.signal(unix.SIGTSTP)
	f.after(promptDelay, func() { _ = unix.Kill(os.Getpid(), unix.SIGSTOP) }) // once other hosts have been told
}

// addBlock takes on a host and the PEs that it starts with.
func (f *fleet) addBlock(h host, name string, ranks []int) *block {
	b := &block{host: h, name: name, ranks: ranks}
	f.blocks = append(f.blocks, b)
	for _, rank := range ranks {
		f.assign(rank, b)
	}
	return b
}

func (f *fleet) assign(rank int, b *block) {
	for len(f.blockOf) <= rank {
		f.blockOf = append(f.blockOf, nil)
	}
	f.blockOf[rank] = b
}

// addHost logs in to another machine, which then starts its PEs, or returns this one for the caller to start.
func (f *fleet) addHost(name string, p plan) *block {
	if name == thisHost {
		return f.addBlock(&localHost{plan: p, emit: f.emit, output: f.console.write}, "", p.ranks())
	}
	return f.addBlock(startRemote(f.logins, name, p, f.emit, f.console.write), name, p.allRanks())
}

// addLateHost starts a host whose PEs are newcomers.
func (f *fleet) addLateHost(name string, p plan) *block {
	p.Late = true
	b := f.addHost(name, p)
	if local, isLocal := b.host.(*localHost); isLocal {
		local.start(f.children, nil)
	}
	return b
}

func (f *fleet) finished(b *block) {
	f.blocks = slices.DeleteFunc(f.blocks, func(other *block) bool { return other == b })
	for _, reached := range b.subtree() {
		reached.host = nil
	}
}

// prepareRemotePlans completes the plans of other hosts, if there are any, and the means to reach them. After a failure
// it gives the status too.
func (f *fleet) prepareRemotePlans(names []string, plans []plan) (status int, err error) {
	if len(names) == 1 && names[0] == thisHost {
		return 0, nil
	}
	settings, err := f.settings()
	if err != nil {
		return statusUsage, err
	}
	shell := strings.Fields(settings.RemoteShell)
	if shell[0], err = exec.LookPath(shell[0]); err != nil {
		return statusUsage, fmt.Errorf("cannot find %q to reach other hosts. Install openssh-client, or name another command in SHMEM_SSH", settings.RemoteShell)
	}
	folder, err := os.Getwd()
	if err != nil {
		return statusUsage, fmt.Errorf("the working directory is gone: %w", err)
	}
	programs := mapSlice(plans[0].Programs, func(p program) program {
		p.Variables = p.Variables.forOtherHosts()
		return p
	})
	fanOut := f.chooseFanOut(settings)
	var others, ownPEs int
	for i := range plans {
		if names[i] == thisHost {
			ownPEs = len(plans[i].PEs)
			continue
		}
		others++
		plans[i].Programs = programs
		plans[i].Folder = folder
		plans[i].PeerTimeout = settings.PeerTimeout
		plans[i].Shell = strings.Fields(settings.RemoteShell)
		plans[i].FanOut = fanOut
		plans[i].Debug = bool(settings.Debug)
	}
	if err := requireDescriptorsFor(childCount(others, fanOut), ownPEs); err != nil {
		return statusFailure, err
	}
	if f.logins == nil {
		if f.logins, err = newLogins(f.children, shell); err != nil {
			return statusFailure, err
		}
	}
	return 0, nil
}

// requireDescriptorsFor checks the limit for logins to some hosts beside some PEs of this one.
func requireDescriptorsFor(hosts, pes int) error {
	return requireDescriptors(descriptorsPerHost*hosts+descriptorsPerPE*pes, fmt.Sprintf("%d other hosts and %d PEs on this one", hosts, pes))
}
