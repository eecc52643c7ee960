package agree_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/agree"
	"goshmem/impl/bootstrap"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/membership"
)

const pes = 3

func TestLowestFreeSkipsWhatAnyPeerHasTaken(t *testing.T) {
	taken := [pes][]int{{1, 3}, {2, 5}, {4}}
	for limit, wanted := range map[int]int{8: 6, 6: 6, 4: 4} {
		onEachPE(func(peers agree.Peers) {
			free, err := agree.LowestFree(peers, 1, limit, func(number int) bool { return slices.Contains(taken[peers.Rank()], number) })
			assert.NoError(t, err)
			assert.Equal(t, wanted, free)
		})
	}
}

func onEachPE(body func(peers agree.Peers)) {
	var running sync.WaitGroup
	sessions := bootstrap.Local(pes)
	for _, session := range sessions {
		running.Go(func() { body(membership.New(session, func() error { return nil })) })
	}
	running.Wait()
	for _, session := range sessions {
		session.Close()
	}
}

func TestAllGetEveryValue(t *testing.T) {
	onEachPE(func(peers agree.Peers) {
		values, err := agree.Values(peers, fmt.Sprint("from ", peers.Rank()), nil)
		assert.NoError(t, err)
		assert.Equal(t, []string{"from 0", "from 1", "from 2"}, values)
	})
}

func TestAllGetTheFirstFailureWithItsCodeAndSentinels(t *testing.T) {
	errFull, errUntried, errOther := diag.System.Sentinel("full"), diag.Argument.Sentinel("untried"), diag.System.Sentinel("other")
	onEachPE(func(peers agree.Peers) {
		own := []error{nil, fmt.Errorf("%w: %w", errUntried, errFull), errOther}[peers.Rank()]
		err := agree.Outcome(peers, own)
		assert.EqualError(t, err, "on PE 1: untried: full")
		assert.ErrorIs(t, err, errFull)
		assert.ErrorIs(t, err, errUntried)
		assert.NotErrorIs(t, err, errOther)
		assert.Equal(t, diag.Argument, diag.CodeOf(err))

		again, _ := errors.AsType[*agree.Failure](agree.Outcome(peers, err))
		assert.Equal(t, err, again, "a failure that is passed on keeps its PE")
	})
}

func TestAPEAtAnotherStepIsNamed(t *testing.T) {
	for contribution, message := range map[string]string{"": "PE 2 is leaving the job", "\x00{": "PE 2 runs another library", "\x07": "PE 2 runs another library"} {
		onEachPE(func(peers agree.Peers) {
			if peers.Rank() == 2 {
				_, err := peers.Allgather([]byte(contribution))
				assert.NoError(t, err)
				return
			}
			_, err := agree.Values(peers, 1, nil)
			assert.ErrorContains(t, err, message)
			assert.Equal(t, diag.Mismatch, diag.CodeOf(err))
		})
	}
}

func TestSentinelsOfOneTextDifferByPackage(t *testing.T) {
	assert.EqualError(t, device.ErrInvalid, bootstrap.ErrInvalid.Error())
	assert.NotErrorIs(t, device.ErrInvalid, bootstrap.ErrInvalid)
}
