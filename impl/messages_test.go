package impl

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"goshmem/impl/config"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/memory"
	"goshmem/impl/message"
)

// largeMessage takes several windows of pieces, and is read over the network if its source is symmetric.
const largeMessage = 600_001

var noise = sync.OnceValue(func() []byte {
	all := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all) // it never fails
	return all
})

// contents returns the data of a message, which nobody may change.
func contents(number, size int) []byte { return noise()[number%4096*61:][:size] }

func sendTo(pe, tag int, source []byte) message.Operation {
	return message.Operation{Element: memory.Uint8, Buffer: memory.Pointer(source), Count: uint64(len(source)), PE: pe, Tag: tag}
}

func receiveFrom(pe, tag int, dest []byte) message.Operation {
	o := sendTo(pe, tag, dest)
	o.Receive = true
	return o
}

func (t *Team) run(o message.Operation) error {
	_, err := t.pe.Message(testCall, t, o)
	return err
}

func (t *Team) start(o message.Operation) Request {
	request, err := t.pe.StartMessage(testCall, t, o, NoStream)
	if err != nil {
		panic(err)
	}
	return request
}

// expectMessage receives one, and compares it with what it should be.
func (t *Team) expectMessage(pe, tag int, want []byte) error {
	dest := make([]byte, len(want)+1)
	status, err := t.pe.Message(testCall, t, receiveFrom(pe, tag, dest))
	if err == nil && !bytes.Equal(dest[:status.Count], want) {
		err = fmt.Errorf("PE %d has got a wrong message of %d bytes from %d with tag %d", t.pe.Rank(), status.Count, pe, tag)
	}
	return err
}

// passLargeRound shows that a team's messages work.
func (t *Team) passLargeRound() error {
	const tag = 1000
	next, previous := (t.Rank()+1)%t.Size(), (t.Rank()+t.Size()-1)%t.Size()
	sent := t.start(sendTo(next, tag, contents(t.Rank(), largeMessage)))
	return errors.Join(t.expectMessage(previous, tag, contents(previous, largeMessage)), resultOf(sent))
}

// envelope is what a message is matched by. Its PEs count in the job.
type envelope struct{ Team, From, To, Tag int }

type modelMessage struct {
	envelope
	Size, Spare             int // the receive has room for both
	Symmetric               bool
	GatedSend, GatedReceive bool
}

func drawMessage(size int) *rapid.Generator[modelMessage] {
	pes, rarely := rapid.IntRange(0, size-1), rapid.SampledFrom([]bool{false, false, false, true})
	sizes := rapid.OneOf(rapid.IntRange(0, 100), rapid.IntRange(16<<10-2, 16<<10+2), rapid.IntRange(0, 140_000), rapid.SampledFrom([]int{64 << 10, 300_000}))
	return rapid.Custom(func(t *rapid.T) modelMessage {
		return modelMessage{
			envelope: envelope{rapid.IntRange(0, 1).Draw(t, "team"), pes.Draw(t, "from"), pes.Draw(t, "to"), rapid.IntRange(0, 1).Draw(t, "tag")},
			Size:     sizes.Draw(t, "size"), Spare: rapid.IntRange(0, 9).Draw(t, "spare"), Symmetric: rapid.Bool().Draw(t, "symmetric"),
			GatedSend: rarely.Draw(t, "gated send"), GatedReceive: rarely.Draw(t, "gated receive"),
		}
	})
}

// schedule is one PE's part in some messages, which are sent in their order and received in any other.
type schedule struct {
	pe       *PE
	teams    []*Team
	messages []modelMessage
	heap     []byte
	received []bool
	gates    []func()       // each makes a buffer ready, and opens its gate
	checks   []func() error // each waits for a request
}

func (s *schedule) start(team *Team, o message.Operation, gated bool, prepare func()) (Request, error) {
	if !gated {
		prepare()
		return s.pe.StartMessage(testCall, team, o, NoStream)
	}
	var open atomic.Bool
	s.gates = append(s.gates, func() {
		prepare()
		open.Store(true)
	})
	return team.messages.Start(testCall, o, func() (bool, error) { return open.Load(), nil })
}

func (s *schedule) send(number int) error {
	m := s.messages[number]
	team, source := s.teams[m.Team], make([]byte, m.Size)
	if m.Symmetric {
		source, s.heap = s.heap[:m.Size], s.heap[m.Size:]
	}
	o := sendTo(s.pe.world.Translate(m.To, team), m.Tag, source)
	request, err := s.start(team, o, m.GatedSend, func() { copy(source, contents(number, m.Size)) })
	s.checks = append(s.checks, func() error {
		defer clear(source) // a receiver that still read it would get wrong data
		return resultOf(request)
	})
	return err
}

// receive posts one for an envelope, which must get the first such message that no earlier receive does.
func (s *schedule) receive(e envelope) error {
	number := 0
	for s.received[number] || s.messages[number].envelope != e {
		number++
	}
	s.received[number] = true
	m, team := s.messages[number], s.teams[e.Team]
	dest, source := make([]byte, m.Size+m.Spare), s.pe.world.Translate(e.From, team)
	request, err := s.start(team, receiveFrom(source, e.Tag, dest), m.GatedReceive, func() { clear(dest) })
	s.checks = append(s.checks, func() error {
		err := resultOf(request)
		status, _ := request.Result()
		want := slices.Concat(contents(number, m.Size), make([]byte, m.Spare))
		if err == nil && (!bytes.Equal(dest, want) || status != Status{Source: source, Tag: e.Tag, Count: uint64(m.Size)}) {
			err = fmt.Errorf("message %d has come wrong, as %+v", number, status)
		}
		return err
	})
	return err
}

func (s *schedule) run(random *rand.Rand) (err error) {
	var sends, receives []int
	for number, m := range s.messages {
		if m.From == s.pe.Rank() {
			sends = append(sends, number)
		}
		if m.To == s.pe.Rank() {
			receives = slices.Insert(receives, random.IntN(len(receives)+1), number)
		}
	}
	for len(sends)+len(receives) > 0 && err == nil {
		if random.IntN(len(sends)+len(receives)) < len(sends) {
			err, sends = s.send(sends[0]), sends[1:]
		} else {
			err, receives = s.receive(s.messages[receives[0]].envelope), receives[1:]
		}
	}
	// Nothing may wait for a closed gate but its own message.
	if err = errors.Join(err, s.pe.world.passSmallRound()); err != nil {
		return err
	}
	for _, i := range random.Perm(len(s.gates)) {
		s.gates[i]()
	}
	for _, i := range random.Perm(len(s.checks)) {
		err = errors.Join(err, s.checks[i]())
	}
	return err
}

// passSmallRound needs a piece, but little time.
func (t *Team) passSmallRound() error {
	const tag, size = 1001, 20_000
	sent := t.start(sendTo((t.Rank()+1)%t.Size(), tag, contents(0, size)))
	return errors.Join(t.expectMessage((t.Rank()+t.Size()-1)%t.Size(), tag, contents(0, size)), resultOf(sent))
}

func TestMessagesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.IntRange(0, rapid.IntRange(0, 2).Draw(t, "last host")), 1, 4).Draw(t, "hosts")
		order := rapid.Permutation(Triplet{0, 1, len(hosts)}.members()).Draw(t, "order of the second team")
		messages := rapid.SliceOfN(drawMessage(len(hosts)), 8, 16).Draw(t, "messages")
		seed := rapid.Uint64().Draw(t, "seed of the schedule")
		runJob(t, hosts, nil, func(pe *PE) error {
			team, err := pe.Create(testCall, pe.world, order, 0)
			if err != nil {
				return err
			}
			s := schedule{pe: pe, teams: []*Team{pe.world, team}, messages: messages, heap: symmetricBytes(pe, 5<<20), received: make([]bool, len(messages))}
			return s.run(rand.New(rand.NewPCG(seed, uint64(pe.Rank()))))
		})
	})
}

// That many fill the rings and use up the credit several times, and the receiver takes the last first.
func TestThousandsOfMessagesWaitInAnyOrder(t *testing.T) {
	const count = 3000
	for _, hosts := range [][]int{{0, 0}, {0, 1}} {
		runJob(t, hosts, nil, func(pe *PE) (err error) {
			other := 1 - pe.Rank()
			requests := make([]Request, count)
			for tag := range requests {
				requests[tag] = pe.world.start(sendTo(other, tag, contents(tag, tag%200)))
			}
			for tag := count - 1; tag >= 0 && err == nil; tag-- {
				err = pe.world.expectMessage(other, tag, contents(tag, tag%200))
			}
			for _, request := range requests {
				err = errors.Join(err, resultOf(request))
			}
			return err
		})
	}
}

func TestEagerMessagesTakeBoundedMemory(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) (err error) {
		const count, size = 200, 16 << 10
		if pe.Rank() == 1 {
			err = errors.Join(pe.world.expectMessage(0, 1, nil), pe.world.Barrier(testCall))
			for i := range count {
				err = errors.Join(err, pe.world.expectMessage(0, 0, contents(i, size)))
			}
			return err
		}
		requests := make([]Request, count)
		for i := range requests {
			requests[i] = pe.world.start(sendTo(1, 0, contents(i, size)))
		}
		// The last send overtakes the others, so the receiver has seen them all.
		err = pe.world.run(sendTo(1, 1, nil))
		var held int
		for _, request := range requests {
			if ended, _ := request.Await(testCall, 0); ended {
				held += size
			}
		}
		if held < 128<<10 || held > 256<<10 {
			err = fmt.Errorf("the receiver holds %d bytes", held)
		}
		err = errors.Join(err, pe.world.Barrier(testCall))
		for _, request := range requests {
			err = errors.Join(err, resultOf(request))
		}
		return err
	})
}

// Each sender's messages must come in their order, whichever of the patterns takes them.
func TestReceivesFromAnySourceKeepEachSendersOrder(t *testing.T) {
	const each = 12
	size := func(i int) int { return 1 + i%3*40_000 }
	onEachLayout(t, func(t *testing.T, hosts []int) {
		runJob(t, hosts, func(s *config.Settings) { s.Check = true }, func(pe *PE) (err error) {
			if pe.Rank() > 0 {
				for i := range each {
					err = errors.Join(err, pe.world.run(sendTo(0, 7, contents(pe.Rank()*each+i, size(i)))))
				}
				return err
			}
			var requests []Request
			var buffers [][]byte
			for i := range each * (pe.Size() - 1) {
				buffers = append(buffers, make([]byte, 100_000))
				o := receiveFrom(message.Any, []int{7, message.Any}[i%2], buffers[i])
				if i < pe.Size()-1 {
					o.PE = i + 1
				}
				requests = append(requests, pe.world.start(o))
			}
			counts := make([]int, pe.Size())
			for i, request := range requests {
				err = errors.Join(err, resultOf(request))
				status, _ := request.Result()
				n := counts[status.Source]
				if status.Tag != 7 || !bytes.Equal(buffers[i][:status.Count], contents(status.Source*each+n, size(n))) {
					err = errors.Join(err, fmt.Errorf("receive %d has got %+v, which is not that PE's message %d", i, status, n))
				}
				counts[status.Source]++
			}
			return err
		})
	})
}

func TestThreadsExchangeMessagesAtTheSameTime(t *testing.T) {
	for _, hosts := range [][]int{{0, 0}, {0, 1}} {
		runJob(t, hosts, nil, func(pe *PE) error {
			pe.AllowThreads()
			faults := make([]error, 4)
			var threads sync.WaitGroup
			for tag := range faults {
				threads.Go(func() {
					for i := 0; i < 40 && faults[tag] == nil; i++ {
						if data := contents(tag+i, i%5*20_000); i%2 == pe.Rank() {
							faults[tag] = pe.world.run(sendTo(1-pe.Rank(), tag, data))
						} else {
							faults[tag] = pe.world.expectMessage(1-pe.Rank(), tag, data)
						}
					}
				})
			}
			threads.Wait()
			return errors.Join(faults...)
		})
	}
}

// Both PEs sit in a barrier until the transfer is over, which no deadlock report may interrupt.
func TestRequestsGoOnWithNoCall(t *testing.T) {
	for _, hosts := range [][]int{{0, 0, 0}, {0, 1, 2}} {
		var requests [2]atomic.Pointer[message.Request]
		dest := make([]byte, largeMessage)
		runJob(t, hosts, nil, func(pe *PE) error {
			if pe.Rank() < 2 {
				o := []message.Operation{sendTo(1, 0, contents(0, largeMessage)), receiveFrom(0, 0, dest)}[pe.Rank()]
				time.Sleep(time.Duration(pe.Rank()) * 30 * time.Millisecond) // the sender's goroutine is asleep by then
				request := pe.world.start(o)
				requests[pe.Rank()].Store(request.(*message.Request))
				return errors.Join(pe.world.Barrier(testCall), resultOf(request))
			}
			for i := range requests {
				for requests[i].Load() == nil || !requests[i].Load().Ended() {
					time.Sleep(time.Millisecond)
				}
			}
			if !bytes.Equal(dest, contents(0, largeMessage)) {
				return errors.New("the message has come wrong")
			}
			return pe.world.Barrier(testCall)
		})
	}
}

func TestMessagesBetweenDeviceBuffers(t *testing.T) {
	for _, hosts := range [][]int{{0, 0}, {0, 1}} {
		withDevice(t, hosts, func(pe *PE, driver *devicetest.Driver) error {
			symmetric, err := onDevice(pe, 2*largeMessage)
			if err != nil {
				return err
			}
			private, _ := driver.AllocateDevice(2 * largeMessage)
			buffers := []unsafe.Pointer{symmetric, memory.At(private), memory.Pointer(make([]byte, 2*largeMessage))}
			for _, source := range buffers {
				for _, dest := range buffers {
					for _, size := range []int{100, largeMessage / 2} {
						err = errors.Join(err, swapThrough(pe, source, unsafe.Add(dest, largeMessage), size))
					}
				}
			}
			return errors.Join(err, driver.FreeDevice(private))
		})
	}
}

// swapThrough sends to the other PE and then to this one, between two buffers of any kind.
func swapThrough(pe *PE, source, dest unsafe.Pointer, size int) (err error) {
	for _, peer := range []int{1 - pe.Rank(), pe.Rank()} {
		got, n := make([]byte, size), uint64(size)
		err = errors.Join(err, pe.router.Copy(source, memory.Pointer(contents(pe.Rank(), size)), n), pe.router.Copy(dest, memory.Pointer(got), n))
		sent := pe.world.start(message.Operation{Element: memory.Uint8, Buffer: source, Count: n, PE: peer})
		err = errors.Join(err, pe.world.run(message.Operation{Receive: true, Element: memory.Uint8, Buffer: dest, Count: n, PE: peer}),
			resultOf(sent), pe.router.Copy(memory.Pointer(got), dest, n))
		if !bytes.Equal(got, contents(peer, size)) {
			err = errors.Join(err, fmt.Errorf("%d bytes from PE %d have come wrong", size, peer))
		}
	}
	return err
}

func TestASendWaitsForItsStream(t *testing.T) {
	withDevice(t, []int{0, 0}, func(pe *PE, driver *devicetest.Driver) error {
		words, err := onDevice(pe, 16)
		if err != nil {
			return err
		}
		one, other := []byte{1, 0, 0, 0, 0, 0, 0, 0}, 1-pe.Rank()
		source := unsafe.Add(words, 8)
		stream, _ := driver.CreateStream()
		err = errors.Join(pe.router.Copy(words, memory.Pointer(make([]byte, 16)), 16),
			driver.WaitValue(stream, uintptr(words), 1), driver.WriteValue(stream, uintptr(source), 1))
		sent, refusal := pe.StartMessage(testCall, pe.world, message.Operation{Element: memory.Uint8, Buffer: source, Count: 8, PE: other}, stream)
		if refusal != nil {
			return refusal
		}
		if ended, _ := sent.Await(testCall, time.Millisecond); ended {
			return errors.New("the send has ended before its stream")
		}
		// A small send needs no receive once its stream is through, and a later one with its tag does not overtake it.
		return errors.Join(err, pe.world.run(sendTo(other, 0, contents(0, 8))), pe.router.Copy(words, memory.Pointer(one), 8), resultOf(sent),
			pe.world.expectMessage(other, 0, one), pe.world.expectMessage(other, 0, contents(0, 8)), driver.DestroyStream(stream))
	})
}
