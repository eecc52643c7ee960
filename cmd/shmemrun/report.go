package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"goshmem/impl/bootstrap/control"
)

// answerLimit is how long a PE gets to describe the job.
const answerLimit = 2500 * time.Millisecond

// inquiry is the open request for a report, if there is one.
type inquiry struct {
	number   int
	asked    int      // the PE
	then     []func() // empty when no request is open
	printing sync.WaitGroup
}

// inquire prints what the PEs are doing and then calls then. One initialised PE describes the whole job.
func (j *job) inquire(then func()) {
	q := &j.inquiry
	if q.then = append(q.then, then); len(q.then) > 1 {
		return
	}
	q.number++
	// Taking turns means that a second request gets past a PE that is stopped.
	var able []int
	for rank, p := range j.pes {
		if p.stage == attending && !p.exited {
			able = append(able, rank)
		}
	}
	number := q.number
	if q.asked = -1; able == nil {
		j.answered(number, "")
		return
	}
	q.asked = able[(number-1)%len(able)]
	j.send(control.Message{Kind: control.Ask, Rank: q.asked, Number: number})
	j.after(answerLimit, func() { j.answered(number, "") })
}

func (j *job) answered(number int, report string) {
	q := &j.inquiry
	if number != q.number || len(q.then) == 0 {
		return
	}
	if report == "" || slices.ContainsFunc(j.pes, func(p pe) bool { return p.stage != attending || p.exited }) {
		report = j.describe(report == "") + report
	}
	q.printing.Go(func() { j.console.say("shmemrun: the state of the job:\n" + report) })
	for _, then := range q.then {
		then()
	}
	q.then = nil
}

// describe says what the launcher knows without the PEs' help.
func (j *job) describe(unanswered bool) string {
	states := make([]string, len(j.pes))
	var distinct []string
	for rank, p := range j.pes {
		switch {
		case p.exited:
			states[rank] = "exited"
		case p.stage == beforeInit:
			states[rank] = "in application code, before shmem_init"
		case p.stage == attending && unanswered && rank == j.inquiry.asked:
			states[rank] = "initialised, but not answering (stopped, or in a debugger?)"
		case p.stage == attending:
			states[rank] = "initialised"
		case p.stage == inInit || j.gathering.Waits(rank):
			states[rank] = "in shmem_init, waiting for the other PEs"
		default:
			states[rank] = "in application code, after shmem_finalize"
		}
		if !slices.Contains(distinct, states[rank]) {
			distinct = append(distinct, states[rank])
		}
	}
	var text strings.Builder
	for _, state := range distinct {
		fmt.Fprintf(&text, "  %s: %s\n", control.NamePEs(len(states), func(rank int) bool { return states[rank] == state }), state)
	}
	return text.String()
}
