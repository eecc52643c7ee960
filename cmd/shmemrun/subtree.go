package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// errUnreached ends a child to which its parent cannot log in. shmemrun then tries, and reports its own failure if it has one.
var errUnreached = errors.New("its parent cannot log in to it")

// subtree is an agent's share of the tree. All that goes up from its own PEs and from its children passes through here.
type subtree struct {
	*plan
	own host
	out *control.SendQueue

	mu         sync.Mutex
	blocks     []*block            // this host and its children
	childOf    map[int]*remoteHost // by the rank of each PE below
	unfinished map[int]bool        // the first PEs of the blocks
	exchange   *control.Branch
	batch      *time.Timer // runs while the exchange holds offers
}

func newSubtree(p *plan, own host, out *control.SendQueue) *subtree {
	t := &subtree{
		plan: p, own: own, out: out, blocks: []*block{{host: own, ranks: p.ranks()}}, childOf: map[int]*remoteHost{},
		unfinished: map[int]bool{p.first(): true}, exchange: control.NewBranch(p.Size, len(p.allRanks())),
	}
	for _, b := range branchesOf(p.Below, p.FanOut) {
		t.unfinished[b[0].PEs[0].Rank] = true
	}
	return t
}

// start logs in to the children, or hands them all back if this host has not the means. OwnLogin is how long the login
// to this host took.
func (t *subtree) start(c *children, ownLogin time.Duration) {
	branches := branchesOf(t.Below, t.FanOut)
	if branches == nil {
		return
	}
	l, err := t.loginsToChildren(c, len(branches))
	if err == nil {
		l.patience = loginPatience(ownLogin)
	}
	for _, b := range branches {
		if p := t.forBranch(b); err != nil {
			t.up(p.unreached())
		} else {
			t.addChild(startRemote(l, b[0].Name, p, t.up, nil))
		}
	}
}

func (t *subtree) addChild(child *remoteHost) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ranks := child.allRanks()
	t.blocks = append(t.blocks, &block{host: child, ranks: ranks})
	for _, rank := range ranks {
		t.childOf[rank] = child
	}
}

// unreached is the message that hands a host back.
func (p *plan) unreached() control.Message {
	return control.Message{Kind: kindUnreached, Rank: p.first(), Number: len(p.allRanks())}
}

func (p *plan) loginsToChildren(c *children, count int) (*logins, error) {
	_ = os.Chdir(p.Folder) // for relative paths in SHMEM_SSH. Without the folder, either these logins or the PEs will fail
	shell := slices.Clone(p.Shell)
	var err error
	if shell[0], err = exec.LookPath(shell[0]); err != nil {
		return nil, err
	}
	if err := requireDescriptorsFor(count, len(p.PEs)); err != nil {
		return nil, err
	}
	return newLogins(c, shell)
}

// loginPatience is how long an agent waits for a first login before it hands the host back. A firewall that drops packets
// looks like a slow login, and the agent's own login shows how slow they are here.
func loginPatience(ownLogin time.Duration) time.Duration {
	return min(2*time.Second+4*ownLogin, minLogin/2)
}

// up passes a message on towards shmemrun, as far as it cannot be merged with others or answered here.
func (t *subtree) up(m control.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.Kind == kindUnreached {
		t.exchange.Shrink(m.Number)
	}
	if m.Kind != kindAnswered && m.Kind != kindFinished {
		onward, answers := t.exchange.Up(m)
		t.send(onward...)
		t.route(answers...)
	}
	if t.exchange.Holds() && t.batch == nil {
		t.batch = time.AfterFunc(control.BatchDelay, t.endBatch)
	}
	if m.Kind == kindFinished || m.Kind == kindLost || m.Kind == kindUnreached {
		t.noteEnd(m.Rank)
	}
}

func (t *subtree) send(messages ...control.Message) {
	for _, m := range messages {
		t.out.Send(m)
	}
	if !t.exchange.Holds() && t.batch != nil { // or it would cut the next round's batch short
		t.batch.Stop()
		t.batch = nil
	}
}

func (t *subtree) endBatch() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.send(t.exchange.Flush()...)
}

// noteEnd takes the first PE of a host that will say nothing more. The subtree has finished once its last part has.
func (t *subtree) noteEnd(rank int) {
	if !t.unfinished[rank] {
		return
	}
	delete(t.unfinished, rank)
	if len(t.unfinished) > 0 {
		return
	}
	if t.Debug {
		t.send(control.Message{Kind: kindNote, Rank: t.first(), Data: fmt.Appendf(nil, "shmemrun: the agent of %s %v", diag.PEs(t.ranks()), &treeTraffic)})
	}
	t.send(control.Message{Kind: kindFinished, Rank: t.first()})
}

// down passes a message from the parent on to the hosts that it concerns.
func (t *subtree) down(m control.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.route(t.exchange.Down(m)...)
}

func (t *subtree) route(messages ...control.Message) {
	for _, m := range messages {
		if m.Rank == control.Everyone {
			sendToAll(t.blocks, m)
		} else if child := t.childOf[m.Rank]; child != nil {
			child.deliver(m)
		} else {
			t.own.deliver(m)
		}
	}
}
