package main

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmi"
)

// host runs a block of PEs.
type host interface {
	// deliver passes on a message to one of its PEs, or to all, without waiting.
	deliver(control.Message)
}

// block is a host as the job sees it.
type block struct {
	host
	name     string // empty for this machine
	ranks    []int
	finished bool
}

type stage int

const (
	beforeInit stage = iota
	inInit
	attending
	afterFinalize
)

// pe is what the launcher knows of a PE.
type pe struct {
	block           *block
	stage           stage
	aborted, exited bool
	left            bool // it has closed its session
}

// job decides everything about a running job, on one goroutine.
type job struct {
	*options
	console   *console
	blocks    []*block
	pes       []pe
	running   int // PEs
	open      int // blocks that have not finished
	gathering *control.Gathering
	pmi       *pmi.Server
	events    chan control.Message
	actions   chan func()
	inquiry   inquiry

	ending      bool
	status      int
	message     string // printed last, after what the PEs flush
	interrupted bool
	deadline    time.Time // of --timeout, if there is one
}

func runJob(o *options, l *layout) int {
	size := len(l.hostOf)
	j := &job{
		options: o, pes: make([]pe, size), running: size, gathering: control.NewGathering(size),
		events: make(chan control.Message, 256), actions: make(chan func()),
	}
	j.console = newConsole(o.tag)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a write then fails instead
	if !signal.Ignored(unix.SIGHUP) {
		signal.Notify(signals, unix.SIGHUP)
	}
	j.console.say(strings.Join(o.warnings, "\n"))
	if err := j.start(l); err != nil {
		j.console.say("shmemrun: " + nameLimit(err).Error())
		return cmp.Or(j.status, statusUsage)
	}
	if o.timeout > 0 {
		j.deadline = time.Now().Add(o.timeout)
		j.after(o.timeout, j.timedOut)
	}
	// The main thread stays out of the loop: handing each event to a locked thread is slow.
	done := make(chan struct{})
	go func() {
		defer close(done)
		j.loop(signals)
	}()
	<-done
	j.sayLast()
	return j.status
}

func (j *job) loop(signals <-chan os.Signal) {
	for j.open > 0 {
		select {
		case m := <-j.events:
			j.handle(m)
		case action := <-j.actions:
			action()
		case s := <-signals:
			j.signalled(s.(syscall.Signal))
		case err := <-j.console.failures:
			j.outputFailed(err)
		}
	}
	if len(j.console.failures) > 0 {
		j.outputFailed(<-j.console.failures)
	}
}

// sayLast prints the job's message. A job that is interrupted or out of time does not wait for a reader to take it.
func (j *job) sayLast() {
	signal.Reset(unix.SIGINT, unix.SIGTERM)
	if j.interrupted {
		time.AfterFunc(flushGrace, func() { os.Exit(j.status) })
	} else if j.timeout > 0 {
		time.AfterFunc(max(time.Until(j.deadline), 0)+handlerGrace, func() { os.Exit(j.status) })
	}
	j.inquiry.printing.Wait()
	j.console.say(j.message)
}

func (j *job) emit(m control.Message) { j.events <- m }

func (j *job) after(delay time.Duration, action func()) {
	time.AfterFunc(delay, func() { j.actions <- action })
}

func (j *job) send(messages ...control.Message) {
	for _, m := range messages {
		if m.Rank != control.Everyone {
			j.pes[m.Rank].block.deliver(m)
			continue
		}
		for _, b := range j.blocks {
			b.deliver(m)
		}
	}
}

func (j *job) name(rank int) string {
	if host := j.pes[rank].block.name; host != "" {
		return fmt.Sprintf("PE %d on %s", rank, host)
	}
	return fmt.Sprint("PE ", rank)
}

func (j *job) handle(m control.Message) {
	p := &j.pes[m.Rank]
	switch m.Kind {
	case control.Join:
		if p.stage = inInit; m.Number != control.Version {
			j.fail(fmt.Errorf("the library of %s is from another release. Use the shmemrun that came with it", j.name(m.Rank)))
		}
	case control.Offer:
		j.send(j.gathering.Offer(m.Rank, m.Data)...)
	case control.Attend:
		if p.stage = afterFinalize; m.Number != 0 {
			p.stage = attending
		}
	case control.Abort:
		p.aborted = true
		j.end(m.Number, string(m.Data), 0)
	case control.Leave:
		p.left = true
	case control.Report:
		j.answered(m.Number, string(m.Data))
	case kindPMI:
		j.fail(j.pmi.Handle(m.Rank, string(m.Data)))
	case kindExited:
		j.exited(m.Rank, syscall.WaitStatus(m.Number))
	case kindFault:
		j.end(m.Number, "shmemrun: "+string(m.Data), 0)
	case kindNote:
		j.inquiry.printing.Go(func() { j.console.say(string(m.Data)) })
	case kindLost:
		j.end(m.Number, "shmemrun: "+string(m.Data), 0)
		for _, rank := range p.block.ranks {
			j.forget(rank)
		}
		j.finished(p.block)
	case kindFinished:
		j.finished(p.block)
	}
}

func (j *job) finished(b *block) {
	if !b.finished {
		b.finished = true
		j.open--
	}
}

func (j *job) fail(err error) {
	if err != nil {
		j.end(statusFailure, "shmemrun: "+err.Error(), 0)
	}
}

func (j *job) exited(rank int, status syscall.WaitStatus) {
	stage := j.pes[rank].stage
	switch code := status.ExitStatus(); {
	case status.Signaled():
		s := status.Signal()
		message := fmt.Sprintf("shmemrun: %s was killed by signal %d (%s, %v)", j.name(rank), s, cmp.Or(unix.SignalName(s), "real-time"), s)
		j.end(statusSignalled+int(s), message+limitOfSignal(s), 0)
	case code != 0:
		delay := partingGrace
		if stage == attending {
			delay = 0
		}
		j.end(code, fmt.Sprintf("shmemrun: %s exited with status %d", j.name(rank), code), delay)
	case stage == attending && !j.pes[rank].left:
		j.after(partingGrace, func() { j.vanished(rank) })
	}
	reason := "exited while the others wait for it. Every PE must call shmem_init and shmem_finalize equally often"
	if stage == beforeInit {
		reason = "exited without calling shmem_init. Every PE must call it"
	}
	j.send(j.gathering.Leave(rank, reason)...)
	j.fail(j.pmi.Leave(rank))
	j.forget(rank)
}

// vanished ends the job if PEs go on that may wait for one that has left by _exit(0), unseen by its library.
func (j *job) vanished(rank int) {
	if slices.ContainsFunc(j.pes, func(p pe) bool { return p.stage == attending && !p.exited && !p.left }) {
		j.fail(fmt.Errorf("%s exited without calling shmem_finalize, while the others go on. Every PE must call it", j.name(rank)))
	}
}

// forget stops waiting for a PE.
func (j *job) forget(rank int) {
	if p := &j.pes[rank]; !p.exited {
		p.exited = true
		if j.running--; j.running == 0 {
			j.send(control.Message{Kind: kindFinish, Rank: control.Everyone})
		}
	}
}
