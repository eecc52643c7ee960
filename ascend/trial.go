package ascend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
)

// trial is one of the two PEs that try an Assumption. Its methods that try one run on both, within the context.
type trial struct {
	*Runtime
	instance    *Instance
	peers       device.Peers
	rank, other int
	heap        device.Heap
	queue       device.Queue
	streams     [4]uintptr
	warnings    []string
	release     engine.Cleanup
}

const (
	trialSize = 8 << 20
	// wordPitch lets a stream of any release copy each of a trial's words.
	wordPitch = 64
	// raceTime is how long a trial looks for a fault that needs bad luck.
	raceTime = 200 * time.Millisecond
)

func (t *trial) open(settings config.Device) (err error) {
	options := Options{LocalRank: t.peers.Rank(), Warn: func(message string) { t.warnings = append(t.warnings, message) }}
	if t.Runtime, err = Open(settings, options); err == nil {
		t.instance, err = t.NewInstance(InstanceOptions{Size: trialSize, Engines: MTE})
	}
	if err != nil {
		return t.use(device.Refuse(err))
	}
	if err := t.use(t.instance.OpenDeviceHeap); err != nil {
		return err
	}
	return agree.Outcome(t.peers, t.engine.WithContext(t.prepare))
}

// prepare makes the streams and clears the words.
func (t *trial) prepare() (err error) {
	for i := range t.streams {
		if t.streams[i], err = t.acl.CreateStream.Create(); err != nil {
			return err
		}
		callLater(&t.release, &t.acl.DestroyStream, t.streams[i])
	}
	return t.acl.Zero(t.own(0), 8*wordPitch)
}

func (t *trial) use(opener device.Opener) error {
	opened, err := opener(t.peers)
	if err != nil {
		return err
	}
	t.release.Add(opened.Close)
	t.heap = opened
	if t.queue, err = opened.NewQueue(); err == nil {
		t.release.Add(t.queue.Close)
	}
	return err
}

// word returns the address of one of the 8-byte words at the start of a PE's free part.
func (t *trial) word(pe, index int) uintptr {
	return t.heap.PeerBase(pe) + reservedSize + uintptr(wordPitch*index)
}

func (t *trial) own(index int) uintptr { return t.word(t.rank, index) }

func (t *trial) needMappedPeer() error {
	if t.heap.PeerBase(t.other) == 0 {
		return fmt.Errorf("%w: the PEs do not map each other. %s", ErrUntried, strings.Join(t.warnings, "; "))
	}
	return nil
}

func (t *trial) needPeerOnOtherDevice() error {
	devices, err := agree.Values(t.peers, t.Device().Index, nil)
	if err != nil {
		return err
	}
	if devices[0] == devices[1] {
		return fmt.Errorf("%w: it takes two devices", ErrUntried)
	}
	return t.needMappedPeer()
}

func (t *trial) write(address uintptr, value uint64) error { return acl.Write(t.acl, address, &value) }

func (t *trial) expect(address uintptr, want uint64) error {
	got, err := acl.Read[uint64](t.acl, address)
	if err == nil && got != want {
		return fmt.Errorf("found %#x in place of %#x", got, want)
	}
	return err
}

func (t *trial) finish() (err error) {
	for _, stream := range t.streams {
		err = cmp.Or(err, t.acl.SynchronizeStream.Call(stream))
	}
	return err
}

func (t *trial) add(to, from, stream uintptr) error {
	return t.acl.ReduceAsync.Call(to, from, 4, acl.ReduceSum, acl.TypeInt32, stream, 0)
}

func (t *trial) transfers() error {
	if err := t.needMappedPeer(); err != nil {
		return err
	}
	const n = trialSize/2 + 8
	sent, back, arrived := make([]byte, n), make([]byte, n), make([]byte, n)
	for i := range sent {
		sent[i] = byte(i % 251)
	}
	rows := memory.Shape{Rows: 100, RowBytes: 8, LocalPitch: wordPitch, RemotePitch: wordPitch}
	err := agree.Outcome(t.peers, cmp.Or(
		t.queue.Put(t.other, reservedSize, memory.Pointer(sent), memory.Contiguous(n)),
		t.queue.Put(t.other, reservedSize, memory.Pointer(sent), rows),
		t.queue.Get(t.other, reservedSize, memory.Pointer(back), memory.Contiguous(n)),
		t.queue.Get(t.other, reservedSize+1, memory.Pointer(back[1:]), rows),
		t.queue.Drain(nil)))
	if err = cmp.Or(err, t.acl.Copy(memory.Pointer(arrived), memory.At(t.own(0)), n)); err != nil {
		return err
	}
	if !bytes.Equal(sent, back) || !bytes.Equal(sent, arrived) {
		return errors.New("the data changed on its way")
	}
	return nil
}

func (t *trial) hostHeap() error {
	if err := t.use(t.instance.OpenHostHeap); err != nil {
		return err
	}
	return t.transfers()
}

func (t *trial) streamWork() error {
	stream := t.streams[0]
	inWork := make(chan error, 1)
	err := cmp.Or(
		t.acl.ValueWrite.Call(t.own(0), 1, 0, stream),
		t.heap.OnStream(device.Stream(stream), func(context.Context) {
			inWork <- t.engine.WithContext(func() error { return cmp.Or(t.expect(t.own(0), 1), t.write(t.own(0), 2)) })
		}),
		t.acl.MemcpyAsync.Call(t.own(1), 8, t.own(0), 8, acl.DeviceToDevice, stream),
		t.finish(),
		t.expect(t.own(1), 2))
	if err != nil {
		return err
	}
	return <-inWork
}

func (t *trial) reductions() error {
	reducer := t.queue.(device.Reducer)
	if !reducer.CanReduce(memory.Sum, memory.Int32) {
		return fmt.Errorf("%w: the runtime has no aclrtReduceAsync, so the host does the arithmetic", ErrUntried)
	}
	err := cmp.Or(t.write(t.own(0), 21), reducer.Reduce(reservedSize+wordPitch, reservedSize, 8, []int{t.rank, t.rank}, memory.Sum, memory.Int32))
	return cmp.Or(err, t.expect(t.own(1), 42))
}

func (t *trial) fixedAddress() error {
	if !t.instance.Published() {
		return t.instance.state.whyUnpublished()
	}
	return t.expect(stateAddress(0)+unsafe.Offsetof(deviceState{}.heapBase), uint64(t.heap.PeerBase(t.rank)))
}

// wholeWords has each PE turn all bits of two of the other's words on and off, while it watches its own.
func (t *trial) wholeWords() error {
	if err := t.needMappedPeer(); err != nil {
		return err
	}
	const wide, narrow, zeros, ones = 0, 1, 2, 3
	err := t.write(t.own(ones), 1<<64-1)
	for start := time.Now(); err == nil && time.Since(start) < raceTime; {
		for i := range 64 {
			from := t.own(zeros + i%2)
			err = cmp.Or(err,
				t.acl.MemcpyAsync.Call(t.word(t.other, wide), 8, from, 8, acl.DeviceToDevice, t.streams[0]),
				t.acl.MemcpyAsync.Call(t.word(t.other, narrow), 4, from, 4, acl.DeviceToDevice, t.streams[0]),
				whole[int64](t.acl, t.own(wide)), whole[int32](t.acl, t.own(narrow)))
		}
	}
	return cmp.Or(err, t.finish())
}

func whole[T int32 | int64](library *acl.Library, address uintptr) error {
	value, err := acl.Read[T](library, address)
	if err == nil && value != 0 && value != -1 {
		return fmt.Errorf("a word of %d bytes that was only ever 0 or -1 read as %d", unsafe.Sizeof(value), value)
	}
	return err
}

func (t *trial) syncAddress() error {
	private, err := t.acl.SyncAddress()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUntried, err)
	}
	public, err := t.acl.GetHardwareSyncAddr.Create()
	if err == nil && public != private {
		return fmt.Errorf("they give %#x and %#x", public, private)
	}
	return err
}

// onPeer runs change, which must leave 42 in the first word of the other PE's heap, and has that PE look.
func (t *trial) onPeer(change func(word uintptr) error) error {
	if err := t.needPeerOnOtherDevice(); err != nil {
		return err
	}
	return cmp.Or(agree.Outcome(t.peers, cmp.Or(change(t.word(t.other, 0)), t.finish())), t.expect(t.own(0), 42))
}

func (t *trial) peerHostCopy() error {
	return t.onPeer(func(word uintptr) error { return cmp.Or(t.write(word, 42), t.expect(word, 42)) })
}

func (t *trial) peerValue() error {
	return t.onPeer(func(word uintptr) error {
		if err := t.acl.ValueWrite.Call(word, 42, 0, t.streams[0]); err != nil {
			return err
		}
		return t.acl.ValueWait.Call(word, 42, acl.WaitAtLeast, t.streams[0])
	})
}

func (t *trial) peerReduce() error {
	return t.onPeer(func(word uintptr) error {
		return cmp.Or(t.write(t.own(1), 21), t.add(word, t.own(1), t.streams[0]), t.add(word, t.own(1), t.streams[0]))
	})
}

func (t *trial) atomicReduce() error {
	var sums uint64
	err := t.write(t.own(1), 1)
	for start := time.Now(); err == nil && time.Since(start) < raceTime; sums++ {
		err = t.add(t.own(0), t.own(1), t.streams[sums%uint64(len(t.streams))])
	}
	return cmp.Or(err, t.finish(), t.expect(t.own(0), sums))
}

// clearedMemory fills each block before freeing it, since memory that was never used may be zero by chance.
func (t *trial) clearedMemory() error {
	type words [512]uint64
	var ones words
	for i := range ones {
		ones[i] = 1<<64 - 1
	}
	for range 8 {
		block, err := t.acl.Malloc.Create(unsafe.Sizeof(ones), acl.MallocHugeFirst)
		if err != nil {
			return err
		}
		found, err := acl.Read[words](t.acl, block)
		if err == nil && found != (words{}) {
			err = fmt.Errorf("a new block holds %#x", slices.Max(found[:]))
		}
		if err := cmp.Or(err, acl.Write(t.acl, block, &ones), t.acl.Free.Call(block)); err != nil {
			return err
		}
	}
	return nil
}

// hideOtherDevices leaves the process one of the devices that it sees, as job scripts and containers do.
func hideOtherDevices(rank int) error {
	const name = "ASCEND_RT_VISIBLE_DEVICES"
	own := strconv.Itoa(rank)
	if list, set := os.LookupEnv(name); set {
		visible := strings.Split(list, ",")
		if len(visible) <= rank {
			return errors.New("it takes two devices")
		}
		own = strings.TrimSpace(visible[rank])
	}
	return os.Setenv(name, own)
}

// occupyWindow puts a mapping where a Go heap at a random address could lie. It lasts as long as the process.
func occupyWindow(int) error {
	const middle = (acl.WindowStart + acl.WindowEnd) / 2
	_, err := unix.MmapPtr(-1, 0, memory.At(middle), 64<<20, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED_NOREPLACE)
	return err
}
