package impl

import (
	"errors"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/impl/diag"
	"goshmem/impl/message"
)

func startDestroy(team *Team) Request {
	request, err := team.StartDestroy(testCall)
	if err != nil {
		panic(err)
	}
	return request
}

func resultOfTests(request Request) error {
	for ended := false; !ended; time.Sleep(time.Millisecond) {
		ended, _ = request.Await(testCall, 0)
	}
	return resultOf(request)
}

func TestMessagesFailOnceTheOtherSideHasDestroyedTheTeam(t *testing.T) {
	onBothRoutes(t, func(pe *PE) error {
		team := duplicate(pe)
		if pe.Rank() == 1 {
			err := errors.Join(team.run(sendTo(0, 1, contents(1, 10))), team.run(sendTo(0, 2, contents(2, largeMessage))))
			request := startDestroy(team)
			_, creation := pe.Create(testCall, pe.world, []int{0, 1}, 0) // meanwhile, an unknown team may be a new one
			return errors.Join(err, creation, resultOf(request))
		}
		const unsent = "PE 1 has destroyed the team before it sent the message with tag 3"
		err := team.expectMessage(1, 2, contents(2, largeMessage))
		err = errors.Join(err,
			expectError(pe, team.run(sendTo(1, 3, contents(0, largeMessage))), diag.Cancelled, "PE 1 has destroyed the team before it received"),
			expectError(pe, resultOfTests(team.start(receiveFrom(1, 3, nil))), diag.Cancelled, unsent),
			expectError(pe, team.run(receiveFrom(1, 3, nil)), diag.Cancelled, unsent),
			expectError(pe, team.run(receiveFrom(message.Any, 3, nil)), diag.Cancelled, "all other members have destroyed the team"),
			team.expectMessage(1, 1, contents(1, 10)))
		_, ofDestroyed := pe.Create(testCall, team, []int{0, 1}, 0)
		_, creation := pe.Create(testCall, pe.world, []int{0, 1}, 0)
		return errors.Join(err, expectError(pe, ofDestroyed, diag.Cancelled, "cannot make a team of it"), creation, pe.Destroy(testCall, team))
	})
}

func TestAReceiveFromAnySourceOutlastsAllButTheLastMember(t *testing.T) {
	runJob(t, []int{0, 0, 1}, nil, func(pe *PE) (err error) {
		team := duplicate(pe)
		switch pe.Rank() {
		case 0:
			err = errors.Join(team.run(receiveFrom(message.Any, 0, nil)),
				expectError(pe, team.run(receiveFrom(message.Any, 0, nil)), diag.Cancelled, "all other members"))
		case 2:
			time.Sleep(3 * diag.Refresh)
			err = team.run(sendTo(0, 0, nil))
		}
		return errors.Join(err, resultOf(startDestroy(team)))
	})
}

func TestAReceiveFailsOnceItsSourceHasDestroyedARevokedTeam(t *testing.T) {
	onBothRoutes(t, func(pe *PE) error {
		team := duplicate(pe)
		if pe.Rank() == 1 {
			_ = team.group.Revoke(testCall, ErrCancelled)
			return pe.Destroy(testCall, team)
		}
		return errors.Join(expectError(pe, team.run(receiveFrom(1, 0, nil)), diag.Cancelled, "PE 1 has destroyed the team"),
			expectError(pe, resultOf(startDestroy(team)), diag.Cancelled, "out of step"))
	})
}

// Half of the destroys end when PE 1 comes, and the job's end cancels the rest.
func TestPendingDestroysTakeNoThreadEach(t *testing.T) {
	const teams = 400
	threads := pprof.Lookup("threadcreate")
	for _, hosts := range [][]int{{0, 0}, {0, 1}} {
		before := threads.Count()
		runJob(t, hosts, nil, func(pe *PE) (err error) {
			var made []*Team
			for range teams {
				made = append(made, duplicate(pe))
			}
			if pe.Rank() == 1 {
				made = made[:teams/2]
				time.Sleep(5 * diag.Notice)
			}
			var requests []Request
			for _, team := range made {
				requests = append(requests, startDestroy(team))
			}
			for _, request := range requests[:teams/2] {
				err = errors.Join(err, resultOf(request))
			}
			if ended, _ := requests[len(requests)-1].Await(testCall, 0); ended && pe.Rank() == 0 {
				err = errors.Join(err, errors.New("a destroy has ended without PE 1"))
			}
			return err
		})
		require.Less(t, threads.Count()-before, teams/4)
	}
}
