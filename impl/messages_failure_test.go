package impl

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/message"
	"goshmem/tests/harness/seeded"
)

func onBothRoutes(t *testing.T, body func(*PE) error) {
	for name, hosts := range map[string][]int{"mapped": {0, 0}, "network": {0, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runJob(t, hosts, nil, body)
		})
	}
}

func TestAMessageThatDoesNotFitIsDroppedAndExplained(t *testing.T) {
	onBothRoutes(t, func(pe *PE) (err error) {
		buffer := make([]byte, largeMessage)
		for _, c := range []struct {
			sent, room uint64
			element    memory.Element // of the receive
			text       string
		}{
			{10, 9, memory.Uint8, "PE 0 sent 10 of uint8, and PE 1 expects up to 9 of uint8. Give the receive room"},
			{8, 100, memory.Float32, "PE 0 sent 8 of uint8, and PE 1 expects up to 100 of float. Use the same type"},
			{largeMessage, 0, memory.Uint8, "with tag 3 on SHMEM_TEAM_WORLD does not fit its receive, and is dropped: PE 0 sent 600001 of"},
			{100_000, 50_000, memory.Int32, "PE 0 sent 100000 of uint8, and PE 1 expects up to 50000 of int32"},
		} {
			o := receiveFrom(0, 3, buffer[:c.room])
			o.Element = c.element
			if pe.Rank() == 0 {
				o = sendTo(1, 3, contents(0, int(c.sent)))
			}
			outcome := pe.world.run(o)
			if pe.Rank() == 1 || c.sent > pe.job.Messages.EagerLimit() {
				outcome = expectError(pe, outcome, diag.Mismatch, c.text)
			}
			err = errors.Join(err, outcome)
		}
		if !bytes.Equal(buffer, make([]byte, largeMessage)) {
			err = errors.Join(err, errors.New("the receive's buffer has changed"))
		}
		return errors.Join(err, pe.world.passLargeRound())
	})
}

// Far more transfers are cut short than there are pieces. One that succeeds must be right although its sender changes the
// source as soon as it may, and the race detector sees any later use of a private buffer.
func TestCancellingAtAnyMomentFreesTheBuffer(t *testing.T) {
	const rounds, cancelled = 60, 1000
	seed := seeded.Seed()
	onBothRoutes(t, func(pe *PE) (err error) {
		random, other := rand.New(rand.NewPCG(seed, 0)), 1-pe.Rank()
		heap := symmetricBytes(pe, largeMessage)
		var buffers [][]byte
		for tag := range rounds {
			buffer, canceller, steps := make([]byte, largeMessage), random.IntN(2), random.IntN(12)
			o := receiveFrom(other, tag, buffer)
			if symmetric := random.IntN(2) == 0; pe.Rank() == 0 {
				if symmetric {
					buffer = heap
				}
				copy(buffer, contents(tag, largeMessage))
				o = sendTo(other, tag, buffer)
			}
			request := pe.world.start(o)
			if pe.Rank() != canceller {
				err = errors.Join(err, pe.world.run(sendTo(other, cancelled, nil)), pe.world.expectMessage(other, cancelled, nil))
			} else {
				err = errors.Join(err, pe.world.expectMessage(other, cancelled, nil))
				for range steps {
					_, _ = request.Await(testCall, 0)
				}
			}
			request.Cancel()
			outcome := resultOf(request)
			if outcome != nil && diag.CodeOf(outcome) != diag.Cancelled || outcome == nil && !bytes.Equal(buffer, contents(tag, largeMessage)) {
				err = errors.Join(err, fmt.Errorf("message %d has wrong data, or the error %w", tag, outcome))
			}
			clear(buffer)
			buffers = append(buffers, buffer)
			if pe.Rank() == canceller {
				err = errors.Join(err, pe.world.run(sendTo(other, cancelled, nil)))
			}
		}
		err = errors.Join(err, pe.world.passLargeRound())
		zeros := make([]byte, largeMessage)
		for tag, buffer := range buffers {
			if !bytes.Equal(buffer, zeros) {
				err = errors.Join(err, fmt.Errorf("the buffer of message %d was written after its end", tag))
			}
		}
		return err
	})
}

func TestATimeOutNamesTheMessageAndLeavesNothingBehind(t *testing.T) {
	onBothRoutes(t, func(pe *PE) (err error) {
		team := duplicate(pe)
		if pe.Rank() == 0 {
			team.group.SetTimeout(time.Millisecond)
			source := symmetricBytes(pe, largeMessage)
			late := team.start(receiveFrom(message.Any, message.Any, make([]byte, 1)))
			err = errors.Join(
				expectError(pe, resultOf(late), diag.Timeout, "PE 0: in test: waiting for a message from any PE with any tag on the team of PEs 0-1"),
				expectError(pe, team.run(sendTo(1, 7, source)), diag.Timeout, "waiting for PE 1 to receive a message of 600001 bytes with tag 7"))
			team.group.SetTimeout(0)
			return errors.Join(err, team.run(sendTo(1, 7, contents(0, 10))), pe.world.Barrier(testCall), team.expectMessage(1, 7, contents(1, 1)))
		}
		symmetricBytes(pe, largeMessage)
		// The offer that was withdrawn comes first, and would not fit.
		return errors.Join(pe.world.Barrier(testCall), team.expectMessage(0, 7, contents(0, 10)), team.run(sendTo(0, 7, contents(1, 1))))
	})
}

func TestCancellingAWaitEndsACallButNotARequest(t *testing.T) {
	onBothRoutes(t, func(pe *PE) error {
		other, dest := 1-pe.Rank(), make([]byte, 5)
		request := pe.world.start(receiveFrom(other, 0, dest))
		processOf(pe).cancelling.Store(true)
		_, interrupted := request.Await(testCall, NoLimit)
		err := errors.Join(expectError(pe, interrupted, diag.Cancelled, "shmemx_cancel"),
			expectError(pe, pe.world.run(receiveFrom(other, 0, make([]byte, 5))), diag.Cancelled, "shmemx_cancel"))
		processOf(pe).cancelling.Store(false)
		err = errors.Join(err, pe.world.Barrier(testCall),
			pe.world.run(sendTo(other, 0, contents(0, 5))), pe.world.run(sendTo(other, 0, contents(1, 5))),
			pe.world.expectMessage(other, 0, contents(1, 5)), resultOf(request))
		if !bytes.Equal(dest, contents(0, 5)) {
			err = errors.Join(err, errors.New("the request has not got the first message"))
		}
		return err
	})
}

func TestALostPEEndsRequestsThatNobodyWaitsFor(t *testing.T) {
	runJob(t, []int{0}, nil, func(pe *PE) error {
		var lost atomic.Bool
		service := message.NewService(message.Options{Router: pe.router, Layout: pe.job.Messages, Exits: pe.members.Exits, Failure: func() error {
			if lost.Load() {
				return diag.PEFailed.Errorf("the job has lost a PE")
			}
			return nil
		}})
		defer service.Close()
		team := service.Join(pe.world.group)
		request, err := team.Start(testCall, receiveFrom(0, 0, make([]byte, 1)), nil)
		for lost.Store(true); err == nil && !request.Ended(); {
			time.Sleep(time.Millisecond)
		}
		_, later := team.Run(testCall, sendTo(0, 0, nil))
		return errors.Join(err, expectError(pe, resultOf(request), diag.PEFailed, "has lost a PE"), expectError(pe, later, diag.PEFailed, "has lost a PE"))
	})
}

// Each team takes the slot and the handle's index of the one before. Together they leave more than the credit unreceived.
func TestADestroyedTeamsMessagesReachNoOther(t *testing.T) {
	onBothRoutes(t, func(pe *PE) (err error) {
		other := 1 - pe.Rank()
		for i := range 40 {
			team, refusal := pe.Create(testCall, pe.world, []int{0, 1}, 0)
			if refusal != nil {
				return refusal
			}
			err = errors.Join(err, team.run(sendTo(other, 0, contents(i, 10))), team.run(sendTo(other, 0, contents(0, 10_000))),
				team.expectMessage(other, 0, contents(i, 10)))
			left := []Request{team.start(sendTo(other, 1, contents(0, largeMessage))), team.start(receiveFrom(other, 2, nil))}
			err = errors.Join(err, pe.Destroy(testCall, team),
				expectError(pe, resultOf(left[0]), diag.Cancelled, "destroyed"), expectError(pe, resultOf(left[1]), diag.Cancelled, "destroyed"))
		}
		return errors.Join(err, pe.world.passLargeRound())
	})
}

// PE 1 is in a barrier that needs PE 0, which waits for a message that PE 1 has already started.
func TestAMessageBehindAGateIsNoDeadlock(t *testing.T) {
	onBothRoutes(t, func(pe *PE) error {
		if pe.Rank() == 0 {
			return errors.Join(pe.world.expectMessage(1, 0, contents(0, largeMessage)), pe.world.Barrier(testCall))
		}
		opens := time.Now().Add(500 * time.Millisecond)
		request, err := pe.world.messages.Start(testCall, sendTo(0, 0, contents(0, largeMessage)), func() (bool, error) { return time.Now().After(opens), nil })
		return errors.Join(err, pe.world.Barrier(testCall), resultOf(request))
	})
}
