package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// Each side proves the secret over the other's fresh nonce. Then the lower rank chooses the pair's one connection,
// which settles simultaneous dials, and both say how much of the other's stream they have:
//
//	dialler    hello      its nonce
//	acceptor   challenge  its nonce
//	higher     claim      the last epoch that it knows; only if it dialled
//	lower      choice     a new epoch, and bytes received
//	higher     resume     bytes received
const (
	stepHello byte = iota + 1
	stepChallenge
	stepClaim
	stepChoice
	stepResume
)

const (
	magic         = "goshme1"
	nonceBytes    = 16
	signedBytes   = 32 + nonceBytes
	greetingBytes = signedBytes + sha256.Size
	maxCandidates = 2 * maxAddresses
)

var (
	errUnproven   = errors.New("it did not prove the job's secret")
	errSuperseded = errors.New("another connection was chosen")
)

// greeting is a step of the handshake.
type greeting struct {
	step            byte
	from, to        uint32
	epoch, received uint64
	nonce           [nonceBytes]byte // the sender's
}

// seal encodes a greeting and signs it together with the receiver's nonce.
func (g greeting) seal(secret *[32]byte, theirs [nonceBytes]byte) []byte {
	b := append(append(make([]byte, 0, greetingBytes), magic...), g.step)
	b = binary.LittleEndian.AppendUint32(b, g.from)
	b = binary.LittleEndian.AppendUint32(b, g.to)
	b = binary.LittleEndian.AppendUint64(b, g.epoch)
	b = binary.LittleEndian.AppendUint64(b, g.received)
	b = append(b, g.nonce[:]...)
	mac := hmac.New(sha256.New, secret[:])
	mac.Write(b)
	mac.Write(theirs[:])
	return mac.Sum(b)
}

// unseal decodes a greeting and reports whether it is signed for the holder of a nonce.
func unseal(b *[greetingBytes]byte, secret *[32]byte, ours [nonceBytes]byte) (greeting, bool) {
	g := greeting{
		step: b[7], from: binary.LittleEndian.Uint32(b[8:]), to: binary.LittleEndian.Uint32(b[12:]),
		epoch: binary.LittleEndian.Uint64(b[16:]), received: binary.LittleEndian.Uint64(b[24:]),
		nonce: [nonceBytes]byte(b[32:]),
	}
	return g, hmac.Equal(b[:], g.seal(secret, ours))
}

// handshake is a socket's progress towards carrying a stream.
type handshake struct {
	ours, theirs [nonceBytes]byte // zero until chosen or heard
	incoming     [greetingBytes]byte
	filled       int
}

// greet sends a step and moves on to the next stage. A new socket always has room for it.
func (c *carrier) greet(s *socket, step byte, next stage) error {
	if step <= stepChallenge {
		_, _ = rand.Read(s.ours[:]) // never fails
	}
	l := s.link
	g := greeting{step: step, from: uint32(c.config.Rank), to: uint32(l.Rank), nonce: s.ours}
	if step > stepChallenge {
		g.epoch, g.received = l.epoch, l.Received()
	}
	s.stage = next
	n, err := unix.SendmsgN(s.fd, g.seal(&c.config.Secret, s.theirs), nil, nil, unix.MSG_NOSIGNAL)
	if err == nil && n < greetingBytes {
		return unix.ENOBUFS
	}
	return err
}

// shake reads towards the next greeting, and not a byte further.
func (c *carrier) shake(s *socket) {
	n, err := s.receive(s.incoming[s.filled:])
	if s.filled += n; s.filled == greetingBytes {
		s.filled = 0
		err = c.answer(s)
	}
	if err != nil {
		c.broken(s, err)
	}
}

func (c *carrier) answer(s *socket) error {
	g, proven := unseal(&s.incoming, &c.config.Secret, s.ours)
	from, rank := int(g.from), c.config.Rank
	if !proven || g.step != stepHello+byte(s.stage-awaitHello) || int(g.to) != rank || from == rank || from >= c.config.Size ||
		s.link != nil && s.link.Rank != from {
		return errUnproven
	}
	s.theirs = g.nonce
	l := c.link(from)
	if l.Gone() {
		return errSuperseded
	}
	switch g.step {
	case stepHello:
		c.befriend(s, l)
		if rank < from {
			return c.greet(s, stepChallenge, awaitClaim)
		}
		return c.greet(s, stepChallenge, awaitChoice)
	case stepChallenge:
		if l.socket != nil {
			return errSuperseded
		}
		if rank > from {
			return c.greet(s, stepClaim, awaitChoice)
		}
	case stepClaim:
		// A claim from before the present connection is a duplicate. One that knows of it says that it is broken.
		if l.socket != nil && g.epoch < l.epoch {
			return errSuperseded
		}
	case stepChoice:
		if g.epoch <= l.epoch {
			return errSuperseded
		}
		c.choose(s, g.epoch)
		if err := c.greet(s, stepResume, awaitResume); err != nil {
			return err
		}
		return c.resume(s, g.received)
	case stepResume:
		return c.resume(s, g.received)
	}
	c.choose(s, l.epoch+1)
	return c.greet(s, stepChoice, awaitResume)
}
