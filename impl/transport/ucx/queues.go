package ucx

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"goshmem/impl/config"
)

// leastBufferBytes is what the smallest of UCX's receive buffers takes: one datagram at the usual MTU.
const leastBufferBytes = 4 << 10

type setting struct{ prefix, name, value string }

// Small queues replace pools of thousands of buffers. Segment sizes stay, since all PEs need the same. The sizes of one
// group depend on each other.
var (
	smallReceiveQueue = []setting{{"IB_", "RX_QUEUE_LEN", "64"}, {"IB_", "RX_BUFS_GROW", "32"}}
	// UCX 1.13 aborts when its pool of send buffers is at a maximum, so the completion queue bounds that, with an entry for
	// every send. It also aborts if that queue is shorter than a send queue.
	smallSendQueue = []setting{{"IB_", "TX_QUEUE_LEN", "128"}, {"RC_", "TX_CQ_LEN", "128"}, {"RC_", "TX_CQ_MODERATION", "0"}}
	// UCX 1.13 retries for ever, within one call, when it cannot lock the next step of that pool.
	smallSendSteps = []setting{{"IB_", "TX_BUFS_GROW", "32"}}
)

var (
	transportPrefixes = []string{"RC_", "UD_", "DC_", "RC_VERBS_", "UD_VERBS_", "RC_MLX5_", "UD_MLX5_", "DC_MLX5_"}
	verbsPrefixes     = append([]string{"IB_"}, transportPrefixes...)
)

// shrinkQueues leaves a whole group to a user who has set one of its sizes.
func (o options) shrinkQueues() (err error) {
	for _, group := range [][]setting{smallReceiveQueue, smallSendQueue, smallSendSteps} {
		if slices.ContainsFunc(group, func(s setting) bool { return isSet(s.name, verbsPrefixes...) }) {
			continue
		}
		for _, s := range group {
			err = errors.Join(err, o.set(s.prefix+s.name, s.value))
		}
	}
	return err
}

// checkReceiveQueue refuses a length that surely exceeds the room. UCX finds that out only while it connects, and may
// then abort. It does not judge a queue that a more specific setting could make smaller.
func checkReceiveQueue(room uint64) error {
	const name = "UCX_IB_RX_QUEUE_LEN"
	length, err := strconv.ParseUint(strings.TrimSpace(variable(name)), 10, 32)
	if err != nil {
		return nil // UCX reports a bad value itself
	}
	if isSet("RX_QUEUE_LEN", transportPrefixes...) || isSet("SEG_SIZE", verbsPrefixes...) || isSet("RX_MAX_BUFS", verbsPrefixes...) {
		return nil
	}
	if need := length * leastBufferBytes; need > room {
		return fmt.Errorf("%w, since %s=%d needs more than %v and %v are free", errLockedMemory, name, length, config.Size(need), config.Size(room))
	}
	return nil
}
