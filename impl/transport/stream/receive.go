package stream

import (
	"fmt"
	"slices"

	"goshmem/impl/diag"
)

// parser parses a stream that arrives in pieces of any size.
type parser struct {
	received uint64 // the position reached
	reported uint64 // the position last acknowledged
	ackDue   bool

	frame header
	sink  []byte // where the rest of the frame's payload goes
	stage []byte // the whole payload, if the sink is not its destination

	unwanted int // bytes that are still to come of a reply whose request has been dropped

	part   [headerBytes]byte // an incomplete header, or an incomplete word of the sink
	filled int
}

// Received is the number of bytes taken from the peer's stream.
func (ep *Endpoint) Received() uint64 { return ep.in.received }

// Feed applies the next bytes of the peer's stream. A frame that is not valid makes the peer fail.
func (ep *Endpoint) Feed(data []byte) {
	var err error
	for len(data) > 0 && err == nil && ep.failure == nil {
		var n int
		switch {
		case len(ep.in.sink) > 0:
			n, err = ep.parsePayload(data)
		case ep.in.unwanted > 0:
			n, err = ep.skipReply(data)
		default:
			n, err = ep.parse(data)
		}
		data = data[n:]
	}
	ep.endRound(err)
}

// Expected is the number of bytes that the present frame still lacks.
func (ep *Endpoint) Expected() int { return len(ep.in.sink) }

// Window returns where the next bytes belong while some are Expected, so that a backend with that many available
// can receive them in place. The window never ends inside a word of the destination. Filled must follow.
func (ep *Endpoint) Window(available int) []byte {
	in := &ep.in
	if n := wholeWords(in.sink, available); n > 0 && in.filled == 0 {
		return in.sink[:n]
	}
	return in.part[in.filled:in.wordBytes()]
}

// Filled records that the backend wrote these bytes at the start of the Window.
func (ep *Endpoint) Filled(data []byte) {
	if &data[0] != &ep.in.sink[0] {
		ep.Feed(data)
		return
	}
	ep.in.received += uint64(len(data))
	ep.endRound(ep.advance(len(data)))
}

func (in *parser) wordBytes() int { return min(toBoundary(in.sink), len(in.sink)) }

// endRound ends a round of parsing, so that one acknowledgement serves all its frames.
func (ep *Endpoint) endRound(err error) {
	if err == nil && ep.out.Copied()+ep.out.Extents()*headerBytes > backlogCap {
		err = fmt.Errorf("it leaves over %d MiB of replies unacknowledged", backlogCap>>20)
	}
	if err != nil {
		ep.Fail(diag.PEFailed, "sent an operation that this PE refuses: %w", err)
	} else if in := &ep.in; in.ackDue {
		in.ackDue = false
		in.reported = in.received
		ep.appendFrame(&header{kind: kindAck, first: in.received}, 0)
		ep.needFlush()
	}
}

// parse takes a header, and its payload too if all of that is there.
func (ep *Endpoint) parse(data []byte) (n int, err error) {
	in := &ep.in
	if in.filled == 0 && len(data) >= headerBytes {
		n = headerBytes
		in.frame.decode(data)
	} else {
		n = copy(in.part[in.filled:], data)
		in.filled += n
		if in.filled < headerBytes {
			in.received += uint64(n)
			return n, nil
		}
		in.filled = 0
		in.frame.decode(in.part[:])
	}
	if in.frame.length > frameLimit {
		return n, fmt.Errorf("a frame of %d bytes is too long", in.frame.length)
	}
	length := in.frame.payload()
	if len(data)-n >= length {
		in.received += uint64(n + length)
		in.endFrame()
		return n + length, ep.serve(&in.frame, data[n:n+length])
	}
	in.received += uint64(n)
	in.stage = in.stage[:0]
	if ep.answersDropped(&in.frame) {
		in.unwanted = length
		return n, nil
	}
	if in.sink, err = ep.destination(&in.frame); err != nil || in.sink != nil {
		return n, err
	}
	if length > stageLimit {
		return n, fmt.Errorf("a frame of %d bytes is too long to stage", length)
	}
	in.stage = slices.Grow(in.stage, length)[:length]
	in.sink = in.stage
	return n, nil
}

// parsePayload takes payload for the sink, keeping back the start of a word until its end has come.
func (ep *Endpoint) parsePayload(data []byte) (int, error) {
	in := &ep.in
	if n := wholeWords(in.sink, len(data)); n > 0 && in.filled == 0 {
		in.received += uint64(n)
		place(in.sink[:n], data)
		return n, ep.advance(n)
	}
	word := in.wordBytes()
	n := copy(in.part[in.filled:word], data)
	in.received += uint64(n)
	in.filled += n
	if in.filled < word {
		return n, nil
	}
	in.filled = 0
	place(in.sink[:word], in.part[:])
	return n, ep.advance(word)
}

// dropReplyInPlace discards the rest of a reply that is being received straight into its caller's buffer, if one is.
func (in *parser) dropReplyInPlace() {
	if in.frame.kind == kindReply && len(in.sink) > 0 && len(in.stage) == 0 {
		in.unwanted = len(in.sink) - in.filled
		in.sink = nil
		in.filled = 0
	}
}

func (ep *Endpoint) skipReply(data []byte) (int, error) {
	in := &ep.in
	n := min(len(data), in.unwanted)
	in.received += uint64(n)
	in.unwanted -= n
	if in.unwanted > 0 {
		return n, nil
	}
	in.endFrame()
	return n, ep.retire()
}

// advance moves past n bytes of the sink, and finishes the frame if they were its last.
func (ep *Endpoint) advance(n int) error {
	in := &ep.in
	if n < len(in.sink) {
		in.sink = in.sink[n:]
		return nil
	}
	in.sink = nil
	in.endFrame()
	switch {
	case len(in.stage) > 0:
		return ep.serve(&in.frame, in.stage)
	case in.frame.kind == kindReply:
		return ep.retire()
	}
	return nil
}

func (in *parser) endFrame() {
	if in.received-in.reported >= ackEvery {
		in.ackDue = true
	}
}
