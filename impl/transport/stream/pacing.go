package stream

import "goshmem/impl/memory"

const (
	flagBytes  = 256          // a larger put is no flag
	eagerRun   = 8            // writes that leave at once before a run of them counts as a flood
	mostFenced = 2 * eagerRun // a fence may stand before each flag's data too
	// A flag that waits for the background goroutine is late by as much as this many packets cost.
	eagerCredit = 256
)

// pacing decides which small writes leave at once. Somebody may be polling for one while its sender makes no further
// call, but each packet costs microseconds. The engine's lock guards it.
//
// Signals are meant to be waited for. Puts and other atomics may be flags or data, so they leave at once for as long
// as that is not seen to be wasted on a thread that goes on to drive the network anyway.
type pacing struct {
	// These count from the last time that the engine was driven.
	signals, flags    int
	fenced, following int // the first writes behind fences, and the next few
	eager, held       int // flags that left at once, and those that stayed for want of credit

	followersLeft int  // of the latest fence
	flooded       bool // the run before was too long
	credit        int
}

func (p *pacing) signalLeavesNow(at memory.Address) bool {
	p.signals++
	return at.Segment == memory.Control || p.signals <= eagerRun
}

// fencedFlagLeavesNow favours the first write behind a fence, which is what ends a flood of data.
func (p *pacing) fencedFlagLeavesNow() bool {
	p.fenced++
	p.followersLeft = eagerRun - 1
	return p.fenced <= mostFenced && p.useCredit()
}

func (p *pacing) flagLeavesNow() bool { return p.likelyFlag() && p.useCredit() }

func (p *pacing) likelyFlag() bool {
	p.flags++
	if p.followersLeft > 0 && p.following < mostFenced {
		p.followersLeft--
		p.following++
		return true
	}
	return p.flags <= eagerRun && !p.flooded
}

// holdsFlags reports whether no flag will leave at once before the next fence or restart.
func (p *pacing) holdsFlags() bool {
	return p.flags > eagerRun && (p.followersLeft == 0 || p.following >= mostFenced)
}

func (p *pacing) useCredit() bool {
	if p.credit <= 0 {
		p.held++
		return false
	}
	p.eager++
	return true
}

// threadPolls notes that a thread drives the engine, and so would have sent the latest flags itself.
func (p *pacing) threadPolls() { p.credit -= p.eager }

// leftToBackground notes that no thread has come to send what is queued.
func (p *pacing) leftToBackground() {
	if p.held > 0 {
		p.credit = eagerCredit
	}
}

func (p *pacing) restart() {
	*p = pacing{flooded: p.flags > 8*eagerRun, credit: p.credit}
}
