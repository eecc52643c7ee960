package control

import (
	"errors"

	"goshmem/impl/diag"
)

// Stage is how far a PE has come, by its own messages.
type Stage uint8

// The stages. A PE that initialises again goes back from AfterFinalize to Initialized.
const (
	BeforeInit Stage = iota
	InInit
	Initialized
	AfterFinalize
)

// PE is what the coordinator knows of one PE.
type PE struct {
	Stage   Stage
	Aborted bool // it is ending the job itself
	Flushed bool // it has run its exit handlers
	Exited  bool // it has announced the end of its program
	Left    bool // it has closed its session
	Removed bool // its process or its connection has ended
}

// Active reports whether other PEs may be counting on this one, so that the job cannot go on without it.
func (p PE) Active() bool { return p.Stage == Initialized && !p.Flushed && !p.Left && !p.Removed }

// Decision is what a Coordinator's owner has to do next.
type Decision struct {
	Send   []Message // each to its Rank, in this order
	Ending *Ending   // set once in a job's life, for the first cause of its end
}

// Ending is why a job ends.
type Ending struct {
	Status  int
	Message string // for the user; it may be empty
}

// ErrVersion is Handle's error for a PE that speaks another Version.
var ErrVersion = errors.New("another version of the control protocol")

// Coordinator is the serving side of the protocol, as a state machine. It does no input or output and has no clock.
// It is not safe for concurrent use.
type Coordinator struct {
	pes          []PE
	active       int // how many of them are
	round        *Allgather
	ended        bool
	flushAwaited bool // some PE waits for the exit handlers of all
}

// NewCoordinator serves size PEs.
func NewCoordinator(size int) *Coordinator {
	return &Coordinator{pes: make([]PE, size), round: NewAllgather(size)}
}

// Add makes room for one more process of an elastic job, whose allgathers are not this coordinator's.
func (c *Coordinator) Add() { c.pes = append(c.pes, PE{}) }

// PE returns the state of one.
func (c *Coordinator) PE(rank int) PE { return c.pes[rank] }

// AnyActive reports whether some PE is.
func (c *Coordinator) AnyActive() bool { return c.active > 0 }

// Waits reports whether a PE is in an allgather.
func (c *Coordinator) Waits(rank int) bool { return c.round.waits(rank) }

// Ended reports whether the job's end has been decided.
func (c *Coordinator) Ended() bool { return c.ended }

// Handle takes a message from a PE. It ignores the kinds that ask nothing of a coordinator. The error is ErrVersion
// or ErrMalformed.
func (c *Coordinator) Handle(rank int, m Message) (Decision, error) {
	pe := c.pes[rank]
	var decision Decision
	var err error
	switch m.Kind {
	case Join:
		pe.Stage = InInit
		if m.Number != Version {
			err = ErrVersion
		}
	case Offer:
		decision.Send, err = c.round.Offer(m.Data)
	case Lookup:
		decision.Send = []Message{c.round.published.find(rank, m)}
	case Late:
		decision.Send = c.round.late(rank, m.Number)
	case InitState:
		pe.Stage = AfterFinalize
		if m.Number != 0 {
			pe.Stage = Initialized
			pe.Flushed = false
		}
	case Abort:
		pe.Aborted = true
		decision = c.End(m.Number, string(m.Data))
	case Flushed:
		pe.Flushed = true
		c.flushAwaited = true
	case Exited:
		pe.Exited = true
		decision.Send = []Message{{Kind: Exited, Rank: Everyone, Number: rank, Data: m.Data}}
	case Leave:
		pe.Left = true
	}
	decision.Send = append(decision.Send, c.update(rank, pe)...)
	return decision, err
}

// Remove notes that a PE will say nothing more, which fails every allgather that lacks it. The reason completes a
// sentence that begins "PE 3".
func (c *Coordinator) Remove(rank int, reason string) Decision {
	pe := c.pes[rank]
	pe.Removed = true
	var failures []Message
	if rank < c.round.size { // or else it was added
		failures = c.round.Remove(rank, reason)
	}
	return Decision{Send: append(failures, c.update(rank, pe)...)}
}

// ReportLoss tells all PEs of one whose connection has ended, unless it has gone in good order. It is for a job that
// outlives its PEs, in place of End.
func (c *Coordinator) ReportLoss(rank int) Decision {
	pe := c.pes[rank]
	if c.ended || pe.Exited && pe.Left {
		return Decision{}
	}
	news := Refusal(LossOf(rank, pe))
	news.Kind = Lost
	return Decision{Send: []Message{news}}
}

// LossOf is the error that the other PEs get for one that is lost in this state.
func LossOf(rank int, pe PE) error {
	fate := "has died or cannot be reached"
	if pe.Left {
		fate = "has left the job after a failure"
	}
	return diag.PEFailed.Errorf("PE %d %s. Look for the cause there, then finalize and start a new job", rank, fate)
}

// End tells all PEs to exit, unless the job has ended already.
func (c *Coordinator) End(status int, message string) Decision {
	return c.end(Ending{status, message}, Message{Kind: Exit, Rank: Everyone, Number: status})
}

// Refuse fails every PE's rendezvous, unless the job has ended already. The PEs report the cause themselves.
func (c *Coordinator) Refuse(cause error) Decision {
	return c.end(Ending{Status: 1}, Refusal(cause))
}

func (c *Coordinator) end(ending Ending, last Message) Decision {
	if c.ended {
		return Decision{}
	}
	c.ended = true
	return Decision{Send: []Message{last}, Ending: &ending}
}

// update stores a PE's state, and lets all exit if it was the last with exit handlers to run.
func (c *Coordinator) update(rank int, pe PE) []Message {
	if c.pes[rank].Active() {
		c.active--
	}
	if pe.Active() {
		c.active++
	}
	c.pes[rank] = pe
	if !c.flushAwaited || c.active > 0 {
		return nil
	}
	c.flushAwaited = false
	return []Message{{Kind: Flushed, Rank: Everyone}}
}

// Refusal is the Failed message that ends a rendezvous.
func Refusal(cause error) Message {
	return Message{Kind: Failed, Rank: Everyone, Number: int(diag.CodeOf(cause)), Data: []byte(cause.Error())}
}

// Err is the error that a Failed message carries.
func (m Message) Err() error {
	code := diag.Code(m.Number)
	if code < diag.Argument || code > diag.System {
		code = diag.PEFailed
	}
	return code.Errorf("%s", m.Data)
}
