package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"goshmem/impl/bootstrap/control"
)

// dealer deals the PEs of one program after another to hosts.
type dealer struct {
	*policy
	objects int            // that the policy maps to, on a host like the launcher's
	taken   map[string]int // PEs, by host
	total   int

	// A program with the same turns as the one before it goes on where that one has stopped.
	lastTurns                          []turn
	withinSlotsRound, beyondSlotsRound round
}

func newDealer(p *policy, cores []core) *dealer {
	objects := objectsOf(cores, cmp.Or(p.Binding.Map, hostLevel))
	return &dealer{policy: p, objects: len(objects), taken: map[string]int{}}
}

// turn is a host's place in a round.
type turn struct {
	name        string
	share       int // PEs that it takes in each round
	slots, most int // PEs of the whole job that it takes before any host is oversubscribed, and at all
}

// round is the turns of the hosts that have room, from the one that is next.
type round struct {
	turns []turn
	dealt int // of the first turn's share
}

// deal returns the host of each PE of a program.
func (d *dealer) deal(p, first *program, hosts []hostSlots) ([]string, error) {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h hostSlots) bool { return h.slots == 0 || d.avoidThisHost && h.name == thisHost })
	if len(hosts) == 0 && d.avoidThisHost {
		return nil, errors.New("--nolocal leaves no host to run on. Name others with --host")
	} else if len(hosts) == 0 {
		return nil, errors.New("every host has 0 slots. Give one of them some")
	}
	quota := cmp.Or(p.perHost, first.perHost)
	if quota.count == 0 && d.Binding.PerObject > 0 {
		quota.count = d.Binding.PerObject * d.objects
		d.Binding.Objects = d.objects
	}
	turns, room := d.turns(hosts, quota, p != first && p.perHost.count > 0)
	count := cmp.Or(p.count, room)
	if d.total+count > control.MaxPEs {
		return nil, fmt.Errorf("this asks for %d PEs, and a job has at most %d. Give a smaller -np", d.total+count, control.MaxPEs)
	}
	if count == 0 {
		return nil, fmt.Errorf("no slot is left for %s. Give its -np", p.Command[0])
	}
	if !slices.Equal(turns, d.lastTurns) {
		d.lastTurns = turns
		d.withinSlotsRound = round{turns: slices.Clone(turns)}
		d.beyondSlotsRound = round{turns: slices.Clone(turns)}
	}
	names := d.rounds(&d.withinSlotsRound, count, func(t turn) int { return min(t.slots, t.most) })
	if quota.count == 0 || quota.repeats {
		names = append(names, d.rounds(&d.beyondSlotsRound, count-len(names), func(t turn) int { return t.most })...)
	}
	if len(names) < count {
		return nil, d.shortage(count, len(names), quota, turns)
	}
	d.total += count
	switch {
	case d.numbering == roundRobin:
		return interleave(groupHosts(names)), nil
	case d.numbering == asDealt && (quota.repeats || d.spread == byNode || d.spread == byEntry):
		return names, nil
	}
	return slices.Concat(groupHosts(names)...), nil
}

// turns returns a round over the hosts, and the number of PEs that fills them. A program with a quota apart from the
// others' starts on the hosts that they have left empty.
func (d *dealer) turns(hosts []hostSlots, quota perHost, apart bool) (turns []turn, room int) {
	whole := map[string]turn{}
	for _, h := range hosts {
		t := whole[hostKey(h.name)]
		t.slots += h.slots
		if t.most += cmp.Or(h.most, control.MaxPEs); d.withinSlots {
			t.most = t.slots
		}
		whole[hostKey(h.name)] = t
	}
	seen := map[string]bool{}
	for _, h := range hosts {
		key := hostKey(h.name)
		t := whole[key]
		t.name, t.share = h.name, h.slots
		if quota.count > 0 {
			t.share, t.slots = quota.count, quota.count
		}
		if apart {
			t.slots += d.taken[key]
		}
		switch d.spread {
		case byNode, byEntry:
			t.share = 1
		case byObject:
			t.share = d.objects
		}
		if !seen[key] {
			room += max(t.slots-d.taken[key], 0)
		}
		if !seen[key] || quota.count == 0 && (d.spread == bySlot || d.spread == byEntry) {
			turns = append(turns, t)
		}
		seen[key] = true
	}
	if apart {
		slices.SortStableFunc(turns, func(a, b turn) int { return min(d.taken[hostKey(a.name)], 1) - min(d.taken[hostKey(b.name)], 1) })
	}
	if d.spread == byEntry && quota.count == 0 {
		return turns, len(turns) - d.total%len(turns)
	}
	return turns, room
}

// rounds deals up to count PEs, until every host has reached its limit.
func (d *dealer) rounds(r *round, count int, limit func(turn) int) (names []string) {
	for len(r.turns) > 0 && len(names) < count {
		t := r.turns[0]
		key := hostKey(t.name)
		room := max(limit(t)-d.taken[key], 0)
		share := min(t.share-r.dealt, room, count-len(names))
		names = append(names, slices.Repeat([]string{t.name}, share)...)
		d.taken[key] += share
		r.dealt += share
		if share == room {
			*r = round{turns: r.turns[1:]}
		} else if r.dealt == t.share {
			*r = round{turns: append(r.turns[1:], t)}
		}
	}
	return names
}

func (d *dealer) shortage(count, placed int, quota perHost, turns []turn) error {
	cause := "the hosts' max_slots allow"
	switch full := !slices.ContainsFunc(turns, func(t turn) bool { return d.taken[hostKey(t.name)] < t.slots }); {
	case quota.count > 0 && !quota.repeats && full:
		cause = fmt.Sprintf("%d per host (-N or ppr) on %d of them allows", quota.count, len(turns))
	case d.withinSlots:
		cause = "without oversubscription the hosts' slots allow"
	}
	return fmt.Errorf("the job needs room for %d PEs, and %s %d. Use fewer PEs or more hosts", d.total+count, cause, d.total+placed)
}

// groupHosts gathers the names of each host, in the order of their first.
func groupHosts(names []string) (groups [][]string) {
	index := map[string]int{}
	for _, name := range names {
		key := hostKey(name)
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], name)
	}
	return groups
}
