package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmi"
)

// job decides everything about a running job, on one goroutine.
type job struct {
	*fleet
	elastic       *elasticJob // nil unless the job outlives its PEs
	entrance      *entrance   // nil without --job-file
	running       int         // PEs
	coordinator   *control.Coordinator
	pmi           *pmi.Server
	reportRequest reportRequest

	status      int
	message     string // printed last, after what the PEs flush
	interrupted bool
	deadline    time.Time // of --timeout, if there is one
}

func runJob(o *options, l *layout) int {
	size := len(l.hostOf)
	j := &job{fleet: newFleet(o), running: size, coordinator: control.NewCoordinator(size)}
	j.catchSignals()
	j.console.say(strings.Join(o.warnings, "\n"))
	if status, err := j.start(l); err != nil {
		j.closeEntrance()
		j.console.say("shmemrun: " + nameLimit(err).Error())
		return status
	}
	if o.timeout > 0 {
		j.deadline = time.Now().Add(o.timeout)
		j.after(o.timeout, j.timedOut)
	}
	j.serve(j, func() bool { return len(j.blocks) == 0 })
	j.closeEntrance()
	j.sayLast()
	return j.status
}

// sayLast prints the job's message. A job that is interrupted or out of time does not wait for a reader to take it.
func (j *job) sayLast() {
	signal.Reset(unix.SIGINT, unix.SIGTERM)
	if j.interrupted {
		time.AfterFunc(flushGrace, func() { os.Exit(j.status) })
	} else if j.timeout > 0 {
		time.AfterFunc(max(time.Until(j.deadline), 0)+handlerGrace, func() { os.Exit(j.status) })
	}
	j.reportRequest.printing.Wait()
	if j.tree.common.Debug {
		j.console.say(fmt.Sprint("shmemrun: the launcher ", &treeTraffic))
	}
	j.console.say(j.message)
}

func (j *job) name(rank int) string {
	if j.elastic != nil {
		return j.elastic.authority.Name(rank)
	}
	if host := j.blockOf[rank].name; host != "" {
		return fmt.Sprintf("PE %d on %s", rank, host)
	}
	return fmt.Sprint("PE ", rank)
}

func (j *job) handle(m control.Message) {
	if j.elastic != nil && j.elastic.handle(m) {
		return
	}
	switch m.Kind {
	case control.Report:
		j.answered(m.Number, string(m.Data))
	case kindPMI:
		j.fail(j.pmi.Handle(m.Rank, string(m.Data)))
	case kindExited:
		j.exited(m.Rank, syscall.WaitStatus(m.Number))
	case kindFault:
		j.end(m.Number, "shmemrun: "+string(m.Data))
	case kindNote:
		j.reportRequest.printing.Go(func() { j.console.say(string(m.Data)) })
	case kindLost:
		j.end(m.Number, "shmemrun: "+string(m.Data))
		j.finished(j.blockOf[m.Rank])
		for rank, b := range j.blockOf {
			if b.host == nil {
				j.remove(rank, "is on a host that has been lost")
			}
		}
	case kindUnreached:
		j.takeBack(j.blockOf[m.Rank])
	case kindBorrow, kindLoanData, kindLoanEnd:
		j.serveLoan(m)
	case kindAnswered:
	case kindFinished:
		j.finished(j.blockOf[m.Rank])
	default:
		decision, err := j.coordinator.Handle(m.Rank, m)
		j.apply(decision)
		if errors.Is(err, control.ErrMalformed) {
			j.fail(fmt.Errorf("%s wrote stray bytes to the launcher's socket (%s)", j.name(m.Rank), control.SocketVariable))
		} else if err != nil {
			j.fail(j.otherRelease(m.Rank))
		}
	}
}

func (j *job) otherRelease(rank int) error {
	return fmt.Errorf("the library of %s is from another release. Use the shmemrun that came with it", j.name(rank))
}

func (j *job) apply(decision control.Decision) {
	if decision.Ending != nil {
		j.beginEnding(decision, 0)
	} else {
		j.send(decision.Send...)
	}
}

func (j *job) fail(err error) {
	if err != nil {
		j.end(statusFailure, "shmemrun: "+err.Error())
	}
}

func (j *job) exited(rank int, status syscall.WaitStatus) {
	pe := j.coordinator.PE(rank)
	switch {
	case status != 0:
		j.failed(rank, status)
	case pe.Active():
		j.after(selfExitGrace, func() { j.exitedUnfinalized(rank) })
	}
	reason := "exited while the others wait for it. Every PE must call shmem_init and shmem_finalize equally often"
	if pe.Stage == control.BeforeInit {
		reason = "exited without calling shmem_init. Every PE must call it"
	}
	j.remove(rank, reason)
	j.fail(j.pmi.Leave(rank))
}

// failed ends the job for a PE that a signal has killed, or that has exited with a failure.
func (j *job) failed(rank int, status syscall.WaitStatus) {
	delay := selfExitGrace
	if status.Signaled() || j.coordinator.PE(rank).Stage == control.Initialized {
		delay = 0
	}
	j.endAfter(delay, shellStatus(status), fmt.Sprintf("shmemrun: %s %s%s", j.name(rank), fate(status), limitOfSignal(status.Signal())))
}

// fate completes a sentence that begins "PE 3".
func fate(status syscall.WaitStatus) string {
	if s := status.Signal(); status.Signaled() {
		return fmt.Sprintf("was killed by signal %d (%s, %v)", s, cmp.Or(unix.SignalName(s), "real-time"), s)
	}
	return fmt.Sprint("exited with status ", status.ExitStatus())
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return statusSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}

// exitedUnfinalized ends the job if PEs go on that may wait for one that has left by _exit(0), unseen by its library.
func (j *job) exitedUnfinalized(rank int) {
	if j.coordinator.AnyActive() {
		j.fail(fmt.Errorf("%s exited without calling shmem_finalize, while the others go on. Every PE must call it", j.name(rank)))
	}
}

// remove stops waiting for a PE.
func (j *job) remove(rank int, reason string) {
	if j.coordinator.PE(rank).Removed {
		return
	}
	j.apply(j.coordinator.Remove(rank, reason))
	j.running--
	if j.running == 0 {
		j.send(control.Message{Kind: kindFinish, Rank: control.Everyone})
	}
}
