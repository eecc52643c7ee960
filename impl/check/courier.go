// Package check is the checking mode. It holds operations back and reorders them as a network may, and it knows where
// each symmetric object ends.
package check

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"goshmem/impl/route"
	"goshmem/impl/system"
)

const (
	longestHold, shortestHold = 100 * time.Millisecond, 50 * time.Microsecond
	timerGrain                = time.Millisecond // Go's timers are no finer
	mostOperations, mostBytes = 1024, 64 << 20
)

// Courier holds the operations of one PE's lanes. It delivers them when the program demands it or, since a program
// may just wait for their effect, in rounds that a timer starts.
type Courier struct {
	router *route.Router

	mu      sync.Mutex
	random  *rand.Rand
	held    []*operation // oldest first
	copied  uint64       // bytes that they hold
	exposed map[int]bool // the PEs that the program can reach with plain stores
	sites   map[uintptr]*site
	rounds  int
	due     time.Time
	timer   *time.Timer
	napping bool
}

// site counts the rounds that have delivered operations from one place in the program.
type site struct{ rounds, last int }

// NewCourier serves a router's PE. The seed decides the lengths of the delays and the order of delivery.
func NewCourier(router *route.Router, seed int) *Courier {
	return &Courier{
		router: router, random: rand.New(rand.NewPCG(uint64(seed), uint64(router.Rank))),
		exposed: map[int]bool{router.Rank: true}, sites: map[uintptr]*site{},
	}
}

// Expose notes that the program has a pointer to a PE's memory. A fence orders stores too, and those cannot be held.
func (c *Courier) Expose(pe int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.exposed[pe] {
		c.exposed[pe] = true
		c.deliver(func(o *operation) bool { return o.pe == pe && o.epoch < o.stream.epoch })
	}
}

// hold takes an operation, and makes sure that a round will come.
func (c *Courier) hold(o *operation) {
	if len(c.held) == mostOperations || c.copied+o.copied > mostBytes {
		c.deliver(everything)
	}
	o.patience = c.patience(o.caller)
	c.held, c.copied = append(c.held, o), c.copied+o.copied
	if due := time.Now().Add(o.patience); len(c.held) == 1 || due.Before(c.due) {
		c.due = due
		c.wakeIn(o.patience)
	}
}

// patience is how long an operation may wait for a round. A missing synchronisation nearly always shows the first few
// times that a line runs, so the delays shrink, and a program that exchanges a million signals still ends.
func (c *Courier) patience(caller uintptr) time.Duration {
	times := 1.0
	if s := c.sites[caller]; s != nil {
		times += float64(s.rounds)
	}
	mean := max(float64(longestHold)/(times*times)/(1+float64(len(c.sites))/4), float64(shortestHold))
	return time.Duration(mean * (0.5 + c.random.Float64()))
}

func (c *Courier) wakeIn(delay time.Duration) {
	if c.timer == nil {
		c.timer = time.AfterFunc(delay-timerGrain, c.wake)
	} else {
		c.timer.Reset(delay - timerGrain)
	}
}

func (c *Courier) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.held) > 0 && !c.napping {
		switch left := time.Until(c.due); {
		case left > timerGrain:
			c.wakeIn(left)
			return
		case left > 0:
			c.napping = true
			c.mu.Unlock()
			system.Nap(left)
			c.mu.Lock()
			c.napping = false
		default:
			c.round(everything)
			pause, _ := c.leastPatience(everything)
			c.due = time.Now().Add(pause)
		}
	}
}

func everything(*operation) bool { return true }

func (c *Courier) leastPatience(among func(*operation) bool) (least time.Duration, found bool) {
	for _, o := range c.held {
		if among(o) && (!found || o.patience < least) {
			least, found = o.patience, true
		}
	}
	return least, found
}

// complete delivers some operations. It takes its time too, since other PEs go on while one is in a quiet.
// For the operations that stay behind, that time does not count.
func (c *Courier) complete(among func(*operation) bool) {
	for range 2 {
		if pause, found := c.leastPatience(among); found && pause > 2*shortestHold {
			system.Nap(pause)
			c.due = c.due.Add(pause)
			c.round(among)
		}
	}
	c.deliver(among)
}

// round lets the newest of some operations, which is the likeliest to be a flag, and a few others overtake the oldest.
// No operation is passed over twice.
func (c *Courier) round(among func(*operation) bool) {
	var candidates []*operation
	for _, o := range c.held {
		if among(o) {
			candidates = append(candidates, o)
		}
	}
	due := map[*operation]bool{}
	for i, o := range candidates {
		due[o], o.passed = o.passed || i == len(candidates)-1 || (i > 0 && c.random.IntN(4) == 0), true
	}
	c.rounds++
	for _, o := range c.deliver(func(o *operation) bool { return due[o] }) {
		if c.sites[o.caller] == nil {
			c.sites[o.caller] = &site{}
		}
		if s := c.sites[o.caller]; s.last != c.rounds {
			s.rounds, s.last = s.rounds+1, c.rounds
		}
	}
	c.router.Waiter.Progress() // sends them now
}

// deliver performs the chosen operations, and those that a fence puts before them, in an order that only fences limit.
// It returns them all.
func (c *Courier) deliver(choose func(*operation) bool) (chosen []*operation) {
	type target struct {
		*stream
		pe int
	}
	latest := map[target]uint64{}
	for _, o := range slices.Backward(c.held) {
		to := target{o.stream, o.pe}
		if o.chosen = choose(o) || (o.fenced && o.epoch < latest[to]); !o.chosen {
			continue
		}
		if chosen, c.copied = append(chosen, o), c.copied-o.copied; o.fenced {
			latest[to] = max(latest[to], o.epoch)
		}
	}
	c.held = slices.DeleteFunc(c.held, func(o *operation) bool { return o.chosen })
	c.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	slices.SortStableFunc(chosen, func(a, b *operation) int { return cmp.Compare(a.epoch, b.epoch) })
	for _, o := range chosen {
		o.enter(o.epoch)
		o.perform()
	}
	return chosen
}
