package main

import (
	"cmp"
	"slices"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

// A job on more hosts than the fan-out starts as a tree. shmemrun logs in to a few hosts, its children, and each of their
// agents does the same for a share of the rest. This file has the tree's shape and shmemrun's part; subtree.go has an agent's.

// treeTraffic counts the messages between this process and its parent and children, for SHMEM_DEBUG.
var treeTraffic control.Traffic

// plannedHost is another machine and its PEs.
type plannedHost struct {
	Name string
	PEs  []plannedPE
}

// branch is a child's host, and then all the hosts below it.
type branch []plannedHost

// branchesOf cuts hosts into at most fanOut equal runs, so that neighbours in the list, which often share a switch, stay
// together. With a fan-out of 0 each host is a branch.
func branchesOf(hosts []plannedHost, fanOut int) (branches []branch) {
	count := childCount(len(hosts), fanOut)
	for i := range count {
		branches = append(branches, hosts[i*len(hosts)/count:(i+1)*len(hosts)/count])
	}
	return branches
}

// chooseFanOut keeps an elastic job flat, since a lost host would take those below it along.
func (o *options) chooseFanOut(settings config.Settings) int {
	switch {
	case o.isElastic || o.joinFile != "":
		return 0
	case o.fanOut != nil:
		return *o.fanOut
	}
	return settings.FanOut
}

func childCount(hosts, fanOut int) int { return min(hosts, cmp.Or(fanOut, hosts)) }

// forBranch returns the plan of a branch's first host.
func (p plan) forBranch(b branch) plan {
	p.PEs, p.Below = b[0].PEs, b[1:]
	return p
}

// allRanks lists the PEs of a host and of those below it, in rising order.
func (p *plan) allRanks() []int {
	ranks := p.ranks()
	for _, h := range p.Below {
		ranks = append(ranks, ranksOf(h.PEs)...)
	}
	slices.Sort(ranks)
	return ranks
}

// launchTree is what shmemrun keeps for the hosts that an agent hands back.
type launchTree struct {
	common plan              // what the plans of all other hosts share
	missed []control.Message // the signals and the end that all PEs have been sent
}

// addTree logs in to the children among the other hosts. The host that gets the input is one of them.
func (f *fleet) addTree(names []string, plans []plan) {
	var hosts []plannedHost
	for i, p := range plans {
		if names[i] == thisHost {
			continue
		}
		f.tree.common = p
		position := len(hosts)
		if p.indexOf(p.Reader) >= 0 {
			position = 0
		}
		hosts = slices.Insert(hosts, position, plannedHost{names[i], p.PEs})
	}
	for _, b := range branchesOf(hosts, f.tree.common.FanOut) {
		f.delegate(f.addHost(b[0].Name, f.tree.common.forBranch(b)), b[1:])
	}
}

// delegate records the hosts that are reached through a parent.
func (f *fleet) delegate(parent *block, hosts []plannedHost) {
	for _, b := range branchesOf(hosts, f.tree.common.FanOut) {
		child := &block{host: parent.host, name: b[0].Name, pes: b[0].PEs, parent: parent}
		parent.children = append(parent.children, child)
		for _, pe := range child.pes {
			f.assign(pe.Rank, child)
		}
		f.delegate(child, b[1:])
	}
}

// subtree lists a block and all that are reached through it.
func (b *block) subtree() []*block {
	all := []*block{b}
	for _, child := range b.children {
		all = append(all, child.subtree()...)
	}
	return all
}

// takeBack logs in to a host that its parent could not reach. So it does to all below that: their logins would most
// likely fail too, one level after another.
func (f *fleet) takeBack(top *block) {
	if top.parent == nil {
		return
	}
	top.parent.children = slices.DeleteFunc(top.parent.children, func(other *block) bool { return other == top })
	for _, b := range top.subtree() {
		direct := f.addHost(b.name, f.tree.common.forBranch(branch{{b.name, b.pes}}))
		for _, m := range f.tree.missed {
			direct.deliver(m)
		}
	}
}

// note keeps a message to all if a host that starts later must have it too.
func (t *launchTree) note(m control.Message) {
	if t.common.FanOut > 0 && (m.Kind == kindSignal || m.Kind == control.Exit) {
		t.missed = append(t.missed, m)
	}
}
