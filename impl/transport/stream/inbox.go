package stream

import (
	"fmt"
	"slices"
)

// inbox parses a stream that arrives in pieces of any size.
type inbox struct {
	received uint64 // the position reached
	reported uint64 // the position last acknowledged
	ackDue   bool

	frame header
	sink  []byte // where the rest of the frame's payload goes
	stage []byte // the whole payload, if the sink is not its destination

	part   [headerBytes]byte // an incomplete header, or an incomplete word of the sink
	filled int
}

// Received is the number of bytes taken from the peer's stream.
func (p *Peer) Received() uint64 { return p.in.received }

// Feed applies the next bytes of the peer's stream. A frame that is not valid ends the job.
func (p *Peer) Feed(data []byte) {
	var err error
	for len(data) > 0 && err == nil && !p.gone {
		var n int
		if len(p.in.sink) > 0 {
			n, err = p.pour(data)
		} else {
			n, err = p.parse(data)
		}
		data = data[n:]
	}
	p.conclude(err)
}

// Expected is the number of bytes that the present frame still lacks.
func (p *Peer) Expected() int { return len(p.in.sink) }

// Window returns where the next bytes belong while some are Expected, so that a carrier with that many available
// can receive them in place. The window never ends inside a word of the destination. Filled must follow.
func (p *Peer) Window(available int) []byte {
	in := &p.in
	if n := wholeWords(in.sink, available); n > 0 && in.filled == 0 {
		return in.sink[:n]
	}
	return in.part[in.filled:in.wordBytes()]
}

// Filled records that the carrier wrote these bytes at the start of the Window.
func (p *Peer) Filled(data []byte) {
	if &data[0] != &p.in.sink[0] {
		p.Feed(data)
		return
	}
	p.in.received += uint64(len(data))
	p.conclude(p.advance(len(data)))
}

func (in *inbox) wordBytes() int { return min(toBoundary(in.sink), len(in.sink)) }

// conclude ends a round of parsing, so that one acknowledgement serves all its frames.
func (p *Peer) conclude(err error) {
	if err == nil && p.out.held()+p.out.loans.Len()*headerBytes > backlogCap {
		err = fmt.Errorf("it leaves over %d MiB of replies unacknowledged", backlogCap>>20)
	}
	if err != nil {
		p.Fail("sent an operation that this PE refuses: %w", err)
	} else if in := &p.in; in.ackDue {
		in.ackDue, in.reported = false, in.received
		p.out.frame(&header{kind: kindAck, first: in.received}, 0)
		p.touch()
	}
}

// parse takes a header, and its payload too if all of that is there.
func (p *Peer) parse(data []byte) (n int, err error) {
	in := &p.in
	if in.filled == 0 && len(data) >= headerBytes {
		n = headerBytes
		in.frame.decode(data)
	} else {
		n = copy(in.part[in.filled:], data)
		if in.filled += n; in.filled < headerBytes {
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
		return n + length, p.serve(&in.frame, data[n:n+length])
	}
	in.received += uint64(n)
	in.stage = in.stage[:0]
	if in.sink, err = p.destination(&in.frame); err != nil || in.sink != nil {
		return n, err
	}
	if length > stageLimit {
		return n, fmt.Errorf("a frame of %d bytes is too long to stage", length)
	}
	in.stage = slices.Grow(in.stage, length)[:length]
	in.sink = in.stage
	return n, nil
}

// pour takes payload for the sink, keeping back the start of a word until its end has come.
func (p *Peer) pour(data []byte) (int, error) {
	in := &p.in
	if n := wholeWords(in.sink, len(data)); n > 0 && in.filled == 0 {
		in.received += uint64(n)
		place(in.sink[:n], data)
		return n, p.advance(n)
	}
	word := in.wordBytes()
	n := copy(in.part[in.filled:word], data)
	in.received += uint64(n)
	if in.filled += n; in.filled < word {
		return n, nil
	}
	in.filled = 0
	place(in.sink[:word], in.part[:])
	return n, p.advance(word)
}

// advance moves past n bytes of the sink, and finishes the frame if they were its last.
func (p *Peer) advance(n int) error {
	in := &p.in
	if n < len(in.sink) {
		in.sink = in.sink[n:]
		return nil
	}
	in.sink = nil
	in.endFrame()
	switch {
	case len(in.stage) > 0:
		return p.serve(&in.frame, in.stage)
	case in.frame.kind == kindReply:
		return p.retire()
	}
	return nil
}

func (in *inbox) endFrame() {
	if in.received-in.reported >= ackEvery {
		in.ackDue = true
	}
}
