package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
)

// The kinds of message between the job and its hosts, beside those that the PEs send and receive.
const (
	kindPMI       = control.Private + iota // a line of PMI to or from a PE
	kindExited                             // a PE has ended; Number is its wait status
	kindSignal                             // send signal Number to a PE
	kindKillAfter                          // kill a PE once it has had Number milliseconds of grace
	kindFinish                             // all PEs have ended: pass on the rest of their output
	kindFinished                           // a host has done so, and all below it
	kindFault                              // the job cannot go on; Number is its status and Data the reason
	kindLost                               // a host and those below it will say nothing more; Rank is its first PE
	kindPlan                               // tells an agent what to run; its login has taken Number milliseconds
	kindData                               // bytes of a PE's descriptor Number; none means the end of input
	kindTaken                              // the last kindData has been written, so the next may come
	kindAddresses                          // an agent's host has these addresses
	kindNote                               // Data is for the user
	kindStart                              // start a newcomer; Data is its plannedPE
	kindSilent                             // a PE has not answered for SHMEM_PEER_TIMEOUT
	kindExpel                              // kill a PE that has been given up
	kindAnswered                           // a remote host's agent runs
	kindUnreached                          // an agent cannot log in to a child, and hands back its Number PEs, of which Rank is the first

	// Between an agent and shmemrun, about a loan, which Rank and Number name.
	kindBorrow   // log in to the host, and relay to the agent that Data names
	kindLoanData // bytes to or from that login
	kindLoanEnd  // end it; from shmemrun, it has ended with the last word in Data

	// Between a job and a shmemrun that joins it.
	kindKnock    // begins each connection; Data names the visit, and Number counts its earlier connections
	kindApply    // Data is an application
	kindWelcome  // Data is a welcome
	kindNumber   // a process is now PE Number
	kindVanished // a process was lost with its host
	kindLeaving  // the shmemrun is ending its PEs, and starts no more
	kindVerdict  // it is to end with status Number and message Data
)

// lingering is how long a PE's own children may go on writing after the last PE has ended.
const lingering = 200 * time.Millisecond

// localHost runs PEs on this machine.
type localHost struct {
	plan
	emit   func(control.Message)
	output func(rank, descriptor int, chunk []byte) // returns once the chunk is written

	// Only the main thread starts PEs, and uses these.
	children *children
	programs map[int]*executable // by position in the job
	allowed  []int               // CPUs
	bindings [][]int             // the CPUs of each place

	mu       sync.Mutex
	pes      map[int]*process          // by rank
	starting map[int][]control.Message // what has come for each newcomer that has yet to start

	paused        atomic.Bool // by Ctrl-Z
	streams       sync.WaitGroup
	foreignReport sync.Once
}

// fault says why a PE, or the whole host in the name of its first, cannot go on.
func (h *localHost) fault(rank, status int, format string, values ...any) {
	h.emit(control.Message{Kind: kindFault, Rank: rank, Number: status, Data: fmt.Appendf(nil, format, values...)})
}

// start starts the PEs. After a failure, those that did not start count as ended. Only a late host may be started from
// another thread than the main one.
func (h *localHost) start(c *children, stdin *os.File) {
	h.children = c
	h.programs = map[int]*executable{}
	h.pes = map[int]*process{}
	h.starting = map[int][]control.Message{}
	if h.Elastic && h.PeerTimeout > 0 {
		go h.watchSilence()
	}
	if h.Late {
		for _, pe := range h.PEs {
			h.startNewcomer(pe)
		}
		return
	}
	if started, status, err := h.startAll(h.PEs, stdin); err != nil {
		go h.reportUnstarted(h.PEs[started:], status, err)
		return
	}
	go h.watchLibraries(h.processes())
}

func (h *localHost) reportUnstarted(pes []plannedPE, status int, err error) {
	h.fault(pes[0].Rank, status, "%v", nameLimit(err))
	for _, pe := range pes {
		h.emit(control.Message{Kind: kindExited, Rank: pe.Rank, Number: int(exitedWith(status))})
	}
}

// exitedWith is the wait status of a process that has called exit.
func exitedWith(status int) syscall.WaitStatus { return syscall.WaitStatus(status << 8) }

func (h *localHost) startAll(pes []plannedPE, stdin *os.File) (started, status int, err error) {
	if status, err := h.findPrograms(h.programs, pes); err != nil {
		return 0, status, err
	}
	if h.bindings == nil {
		if status, err := h.prepare(); err != nil {
			return 0, status, err
		}
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, statusFailure, err
	}
	defer null.Close()
	defer confine(h.allowed) //nolint:errcheck // they were allowed a moment ago
	for i, pe := range pes {
		program := h.programs[pe.Program]
		input := null.Fd()
		if pe.Rank == h.Reader {
			input = stdin.Fd()
		}
		cpus := h.allowed // for a PE that a lost host has added to this one's
		if pe.Local < len(h.bindings) {
			cpus = h.bindings[pe.Local]
		}
		h.describe(program.env, pe)
		program.describeEmulatedGPUs(pe)
		if err := confine(cpus); err != nil {
			return i, statusFailure, fmt.Errorf("cannot bind %s to CPUs %v: %w. Try --bind-to none", h.nameAtStart(pe.Rank), cpus, err)
		}
		if err := h.startPE(pe.Rank, program, input); errors.Is(err, unix.ENOENT) && isProgram(program.path) {
			return i, statusNotFound, fmt.Errorf("cannot run %s: its interpreter is missing. Check its #! line, and for DOS line ends", program.path)
		} else if err != nil {
			return i, statusNotExecutable, fmt.Errorf("cannot run %s as %s: %w", program.path, h.nameAtStart(pe.Rank), err)
		}
	}
	return len(pes), 0, nil
}

// prepare comes before the host's first PE.
func (h *localHost) prepare() (status int, err error) {
	if h.bindings, h.allowed, status, err = h.bind(); err != nil {
		return status, err
	}
	if h.Binding.Report {
		h.reportBindings()
	}
	relaxTimers(len(h.PEs), len(h.allowed))
	return 0, nil
}

// bind checks this machine's limits, and returns the CPUs of each place and all that are allowed.
func (p *plan) bind() (bindings [][]int, allowed []int, status int, err error) {
	count := len(p.PEs)
	if err := requireDescriptors(descriptorsPerPE*count, fmt.Sprintf("%d PEs on one host", count)); err != nil {
		return nil, nil, statusFailure, err
	}
	cores, err := readTopology()
	if err != nil {
		return nil, nil, statusFailure, err
	}
	if bindings, err = p.Binding.place(cores, count); err != nil {
		return nil, nil, statusUsage, err
	}
	return bindings, threadsOf(cores), 0, nil
}

func (h *localHost) reportBindings() {
	name, _ := os.Hostname()
	var text strings.Builder
	for i, cpus := range h.bindings {
		format := "shmemrun: %s on %s is bound to CPUs %s\n"
		if len(cpus) == len(h.allowed) {
			format = "shmemrun: %s on %s is bound to CPUs %s, which are all that the job may use\n"
		}
		fmt.Fprintf(&text, format, h.nameAtStart(h.PEs[i].Rank), name, nameCPUs(cpus))
	}
	h.emit(control.Message{Kind: kindNote, Rank: h.first(), Data: []byte(text.String())})
}

// processes lists those that have started, and in an elastic job only until their output has ended.
func (h *localHost) processes() []*process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.pes), func(a, b *process) int { return a.rank - b.rank })
}

// deliver acts on a message from the job, without waiting.
func (h *localHost) deliver(m control.Message) {
	switch m.Kind {
	case kindFinish:
		go h.finish()
		return
	case kindStart:
		h.startNewcomer(decodePlace(m))
		return
	case kindSignal:
		h.notePause(unix.Signal(m.Number))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for rank, held := range h.starting {
		if m.Rank == rank || m.Rank == control.Everyone {
			h.starting[rank] = append(held, m)
		}
	}
	if m.Rank == control.Everyone {
		spread := control.NewSpread(m)
		for _, rank := range slices.Sorted(maps.Keys(h.pes)) {
			h.pes[rank].deliver(spread.For(rank))
		}
	} else if pe := h.pes[m.Rank]; pe != nil {
		pe.deliver(m)
	}
}

func (h *localHost) finish() {
	for _, pe := range h.processes() {
		go pe.endOutput(lingering)
	}
	h.streams.Wait()
	h.emit(control.Message{Kind: kindFinished, Rank: h.first()})
}
