package impl

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/elastic"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/memory"
)

// elasticJob stands in for shmemrun, so that the race detector sees regroups.
type elasticJob struct {
	mu        sync.Mutex
	authority *elastic.Authority
	inboxes   map[int]*control.SendQueue
}

// elasticSession has only what an elastic PE uses.
type elasticSession struct {
	bootstrap.Session
	member *elastic.Member
}

func (s elasticSession) Elastic() *elastic.Member       { return s.member }
func (elasticSession) Traffic() *control.Traffic        { return nil }
func (elasticSession) SetHandlers(*bootstrap.Handlers)  {}
func (elasticSession) Departures() bootstrap.Departures { return nil }

func (j *elasticJob) decide(event func() elastic.Decision) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, m := range event().Send {
		j.inboxes[m.Rank].Send(m)
	}
}

func (j *elasticJob) session(id int, newcomer bool) elasticSession {
	outbox := control.NewSendQueueFunc(func(m control.Message) (err error) {
		j.decide(func() (decision elastic.Decision) {
			decision, err = j.authority.Handle(id, m)
			return decision
		})
		return err
	})
	member := elastic.NewMember(newcomer, outbox.Send, func(string) {})
	j.inboxes[id] = control.NewSendQueueFunc(func(m control.Message) error {
		member.Receive(m)
		return nil
	})
	return elasticSession{member: member}
}

// live takes steps until the world has lost process 0, has seen process 1 leave, and has taken process 4 in.
func (j *elasticJob) live(id int, session elasticSession, host int) (_ *PE, block []byte, err error) {
	settings := config.Defaults()
	settings.HostID, settings.SymmetricSize, settings.Timeout = fmt.Sprint(host), 64<<20, time.Minute
	process := new(testProcess)
	pe, err := Start(Options{Process: process, Listener: process, Session: session, Settings: settings, Program: executable.Program{File: -1}})
	if err != nil {
		return nil, nil, err
	}
	block = symmetricBytes(pe, 1)
	block[0] = byte(10 + id)
	for regroups := 0; ; {
		leaving := id == 1 && regroups > 0
		changing, err := pe.Commit(testCall, leaving)
		switch {
		case id == 0:
			j.decide(func() elastic.Decision { return j.authority.Remove(elastic.Death{Killed: true, Text: "has died"}, id) })
			pe.members.Retire()
			_ = pe.Close(testCall)
			return nil, nil, err
		case err != nil && diag.CodeOf(err) != diag.PEFailed:
			return nil, nil, err
		case err == nil && !changing && pe.Size() == 3 && peek(pe, block, 2) == 14:
			return pe, block, nil
		case err != nil || changing:
			next, err := pe.Regroup(testCall, leaving)
			if errors.Is(err, elastic.ErrDismissed) {
				_ = pe.Close(testCall) // whose waits for the others fail
				return nil, nil, nil
			} else if err != nil {
				return nil, nil, err
			}
			pe, regroups = next, regroups+1
		}
	}
}

func peek(pe *PE, block []byte, rank int) byte {
	into := make([]byte, 1)
	_ = pe.Transfer(testCall, pe.DefaultContext(), Transfer{
		Direction: Get, Dest: memory.Pointer(into), Source: memory.Pointer(block), PE: rank, Width: 1, Block: 1, Blocks: 1,
	})
	return into[0]
}

func TestAWorldLosesAndGainsPEs(t *testing.T) {
	for _, hosts := range [][]int{{0, 0, 0, 0, 0}, {0, 1, 0, 1, 2}} {
		j := &elasticJob{authority: elastic.NewAuthority(elastic.Options{Founders: 4, HostOf: func(int) string { return "" }}), inboxes: map[int]*control.SendQueue{}}
		j.authority.Add()
		var sessions []elasticSession
		for id := range hosts {
			sessions = append(sessions, j.session(id, id == 4))
		}
		ranks := make([]int, len(hosts))
		var running sync.WaitGroup
		for id, host := range hosts {
			running.Go(func() {
				ranks[id] = diag.NoPE
				pe, block, err := j.live(id, sessions[id], host)
				if assert.NoError(t, err) && pe != nil {
					ranks[id] = pe.Rank()
					assert.Equal(t, []byte{12, 13, 14}, []byte{peek(pe, block, 0), peek(pe, block, 1), peek(pe, block, 2)})
					assert.NoError(t, errors.Join(pe.Finalize(testCall), pe.Close(testCall)))
				}
			})
		}
		running.Wait()
		require.Equal(t, []int{diag.NoPE, diag.NoPE, 0, 1, 2}, ranks)
	}
}
