package impl

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/device/engine"
	"goshmem/impl/diag"
	"goshmem/impl/ivar"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
)

// withDevice runs body on PEs whose device heap is yet to open. It starts with 1 MiB, and can grow to 64.
func withDevice(t *testing.T, hosts []int, body func(*PE, *devicetest.Driver) error) {
	var machine devicetest.Machine
	runJob(t, hosts, nil, func(pe *PE) error {
		driver := machine.NewDriver()
		pe.Accelerator.AttachOnFirstUse(memory.Device, driver.Opener(engine.HeapOptions{Size: 1 << 20, GrowTo: 64 << 20}))
		return errors.Join(body(pe, driver), pe.Accelerator.Detach(testCall))
	})
}

func onDevice(pe *PE, n uint64) (unsafe.Pointer, error) {
	return pe.Allocate(testCall, symheap.Request{Segment: memory.Device, Size: n})
}

// passRound puts a pattern into the next PE's block, and checks the one from the PE before.
func passRound(pe *PE, block unsafe.Pointer, n uint64) error {
	found := make([]byte, n)
	if err := pe.Accelerator.Copy(memory.Pointer(found), block, n); err != nil || !bytes.Equal(found, make([]byte, n)) {
		return errors.Join(err, errors.New("new memory is not zero"))
	}
	mine := bytes.Repeat([]byte{byte(pe.Rank() + 1)}, int(n))
	put := Transfer{Direction: Put, Dest: block, Source: memory.Pointer(mine), Width: 1, Block: n, Blocks: 1, PE: (pe.Rank() + 1) % pe.Size()}
	err := errors.Join(
		pe.World().Barrier(testCall),
		pe.Transfer(testCall, pe.DefaultContext(), put),
		pe.World().Barrier(testCall),
		pe.Accelerator.Copy(memory.Pointer(found), block, n))
	if before := byte((pe.Rank()+pe.Size()-1)%pe.Size() + 1); bytes.Count(found, []byte{before}) != int(n) {
		return errors.Join(err, fmt.Errorf("PE %d has not got the pattern", pe.Rank()))
	}
	return err
}

func TestADeviceHeapOpensAtItsFirstAllocationAndGrows(t *testing.T) {
	for _, hosts := range [][]int{{0, 0, 0}, {0, 1, 0}} {
		withDevice(t, hosts, func(pe *PE, _ *devicetest.Driver) error {
			if pe.Accelerator.Heap(memory.Device) != nil {
				return errors.New("the heap is open too early")
			}
			for _, n := range []uint64{4096, 3 << 20, 100, 5 << 20} {
				block, err := onDevice(pe, n)
				if err == nil {
					err = passRound(pe, block, n)
				}
				if err != nil {
					return err
				}
			}
			if backed := pe.Accelerator.Heap(memory.Device).Backed(); backed < 8<<20 || backed > 16<<20 {
				return fmt.Errorf("%d bytes are backed", backed)
			}
			_, err := onDevice(pe, 60<<20)
			return expectError(pe, err, diag.System, "returns NULL for 62914560 bytes: the device heap of 64")
		})
	}
}

func TestAWaitOnAStreamCanBeCancelled(t *testing.T) {
	withDevice(t, []int{0, 0}, func(pe *PE, driver *devicetest.Driver) error {
		word, err := onDevice(pe, 8)
		if err != nil {
			return err
		}
		var handle device.Stream
		if handle, err = driver.CreateStream(); err != nil {
			return err
		}
		never := ivar.Condition{Words: word, Count: 1, Element: memory.Int64, Values: unsafe.Pointer(new(int64(1)))}
		if err := pe.Accelerator.Stream(handle).Await(testCall, never); err != nil {
			return err
		}
		processOf(pe).cancelling.Store(true)
		cancelled := <-processOf(pe).onStream
		processOf(pe).cancelling.Store(false)
		return errors.Join(expectError(pe, cancelled, diag.Cancelled, "shmemx_cancel"), driver.SynchronizeStream(handle), driver.DestroyStream(handle))
	})
}
