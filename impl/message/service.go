// Package message sends tagged messages between the members of a team, from and to any buffer.
//
// Each pair of PEs has a ring of frames in either direction (link.go). A small message travels in its frame, while the
// receiver has credit for it. Any other is only offered (send.go), and moves once a receive has matched it (match.go): the
// receiver reads a symmetric source by itself (read.go), and else grants the sender pieces to fill (pieces.go). Frames
// never wait for a receive, and nothing is granted to a message that cannot move, so no message holds up another.
//
// One lock guards everything. Threads that wait drive the protocol, and a goroutine does while none waits (progress.go).
package message

import (
	"context"
	"math/bits"
	"sync/atomic"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/system"
	"goshmem/impl/transport"
	"goshmem/impl/wait"
)

var errEnded = diag.Cancelled.Errorf("the PE has ended before this message. Wait for every request before shmem_finalize")

// Options is what a Service needs from its PE.
type Options struct {
	Router *route.Router
	Layout Layout
	// Failure returns why the PEs can no longer count on each other, or nil.
	Failure func() error
	// Exits returns the PEs that have left a job that goes on. It may also find out about a Failure.
	Exits func() diag.Exits
	// Failed hears of an error that involves other PEs, if its call is still far from returning it.
	Failed func(call diag.Call, err error)
}

// Service carries one PE's messages. It touches no shared memory and starts nothing before the first of them.
type Service struct {
	router  *route.Router
	layout  Layout
	failure func() error
	exits   func() diag.Exits
	failed  func(diag.Call, error)
	context route.Context
	bell    *bell
	epoch   time.Time
	remote  bool // some PE is not mapped

	waiters atomic.Int32 // threads that drive the protocol until their requests end

	mu      system.PolledMutex
	broken  error // the result of every request from now on
	teams   map[uint64]*Team
	leaving map[uint64]bool // the teams that this PE has destroyed, and other members may not have
	forming int             // teams that this PE is making
	early   []*Team         // that messages have told of meanwhile
	serial  uint64          // of the latest request or meeting

	links     map[int]*link // by PE
	polled    []*link       // the same
	turn      int           // which of them comes first in the next step
	greetings []uint64      // those of the control area that have a link
	spare     []uint64      // pieces, the last used on top
	staging   []byte        // for what a transport is to copy
	reads     transport.Channel

	pending    list[Request]
	unattended int // of them, those that no call waits for from the start
	backlog    int // replies that have found their ring full
	gated      list[Request]
	gatesDue   time.Time

	called bool          // a thread has come since the goroutine last looked
	served chan struct{} // closed when the goroutine ends; nil if there is none
}

// NewService makes one for a PE.
func NewService(o Options) *Service {
	return &Service{
		router: o.Router, layout: o.Layout, failure: o.Failure, exits: o.Exits, failed: o.Failed, context: o.Router.NewContext(),
		bell: (*bell)(o.Router.Local(o.Layout.bell())), epoch: time.Now(), teams: map[uint64]*Team{},
	}
}

// unlock leaves to a goroutine whatever no thread will come back for.
func (s *Service) unlock() {
	if s.served == nil && s.needsGoroutine() {
		s.served = make(chan struct{})
		go s.serve(s.served)
	}
	s.mu.Unlock()
}

func (s *Service) needsGoroutine() bool {
	return s.hasUnattendedWork() || len(s.leaving) > 0 && s.broken == nil
}

func (s *Service) hasUnattendedWork() bool {
	return (s.unattended > 0 || s.backlog > 0) && s.broken == nil
}

// listening reports whether the PE takes frames out of its rings.
func (s *Service) listening() bool { return s.pending.first != nil || len(s.leaving) > 0 }

// word returns one of this PE's control area.
func (s *Service) word(at memory.Address) *atomic.Uint64 { return (*atomic.Uint64)(s.router.Local(at)) }

// open makes what a PE without messages does not need.
func (s *Service) open() {
	s.links, s.leaving = map[int]*link{}, map[uint64]bool{}
	for pe := range s.router.Size {
		s.remote = s.remote || !s.router.IsNeighbour(pe)
	}
	s.router.Watch(s.layout.start, s.layout.ringsAt, s.bell.ring)
	s.greetings = make([]uint64, greetingWords(s.router.Size))
	for piece := s.layout.pieces; piece > 0; piece-- {
		s.spare = append(s.spare, piece-1)
	}
}

// linkTo returns the state towards a PE, whose ring is polled from then on.
func (s *Service) linkTo(pe int) *link {
	l := s.links[pe]
	if l == nil {
		l = newLink(s, pe)
		s.links[pe] = l
		s.polled = append(s.polled, l)
	}
	return l
}

// linkNewPeers finds the PEs that have begun to write to this one.
func (s *Service) linkNewPeers() {
	for i, known := range s.greetings {
		for fresh := s.word(s.layout.greetings(i)).Load() &^ known; fresh != 0; fresh &= fresh - 1 {
			bit := bits.TrailingZeros64(fresh)
			s.linkTo(64*i + bit)
			s.greetings[i] |= 1 << bit
		}
	}
}

// stage returns room for up to a piece, which lasts until the next call.
func (s *Service) stage() []byte {
	if s.staging == nil {
		s.staging = make([]byte, pieceSize)
	}
	return s.staging
}

// abortAll ends the pending requests that are chosen.
func (s *Service) abortAll(err error, chosen func(*Request) bool) {
	for r := range s.pending.all {
		if chosen(r) {
			r.abort(err)
		}
	}
}

// shutDown ends all requests, later ones too. The peers hear nothing more.
func (s *Service) shutDown(err error) {
	if s.broken != nil {
		return
	}
	s.broken = err
	for _, l := range s.polled {
		l.failure = err
	}
	s.abortAll(err, func(*Request) bool { return true })
}

// Abort ends all requests, later ones too, with an error.
func (s *Service) Abort(err error) {
	s.mu.Lock()
	defer s.unlock()
	s.shutDown(err)
}

// finishLimit bounds the wait of Finish, since a peer that has given up may never take what is left.
const finishLimit = time.Second

// Finish is for a PE whose program has ended while the others go on. It cancels the program's requests, and gets the
// library's own frames on their way.
func (s *Service) Finish() {
	s.mu.Lock()
	s.abortAll(errEnded, func(r *Request) bool { return r.unattended && r.Tag <= MaxTag })
	s.unlock()
	ctx, cancel := context.WithTimeout(context.Background(), finishLimit)
	defer cancel()
	_ = wait.Poll(ctx, func() (bool, error) {
		s.mu.Lock()
		defer s.unlock()
		return !s.hasUnattendedWork(), nil
	})
}

// Release gives up the queues on accelerators and the channel on the network. A later message acquires them anew.
func (s *Service) Release() error {
	s.mu.Lock()
	defer s.unlock()
	return s.context.Release()
}

// Close cancels the requests that are left. Neither their buffers nor the job's memory are touched afterwards.
func (s *Service) Close() {
	s.mu.Lock()
	s.shutDown(errEnded)
	if s.reads != nil {
		s.reads.Close()
		s.reads = nil
	}
	served := s.served
	s.unlock()
	if served != nil {
		s.bell.ring()
		<-served
	}
}
