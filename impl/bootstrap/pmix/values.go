package pmix

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

// ErrDisconnected is the failure of a read after Finalize.
var ErrDisconnected = errors.New("the process has disconnected from PMIx")

// Share offers a value, unless that is nil, waits for all processes to do so, and returns a way to read theirs.
// A read asks the owner's host if it must, and then gets no answer if all processes there have exited.
func (c *Client) Share(data []byte) (of func(rank int) ([]byte, error), err error) {
	key, err := c.offer(data)
	return func(rank int) ([]byte, error) {
		if theirs, err := c.readCollected(rank, key); err == nil {
			return theirs, nil
		}
		c.missed = true
		return c.readBytes(rank, key, nil)
	}, err
}

// Collects says whether this host has had every shared value that was read. PMIx 5.0's server finds none of another
// host's, even after a fence that was to collect them.
func (c *Client) Collects() bool { return !c.missed }

// Collect is Share with reads that never leave this host, and that are safe for concurrent use.
func (c *Client) Collect(data []byte) (of func(rank int) ([]byte, error), err error) {
	key, err := c.offer(data)
	return func(rank int) ([]byte, error) { return c.readCollected(rank, key) }, err
}

// offer enters the fence even if the value cannot be stored, since the others wait there.
func (c *Client) offer(data []byte) (key string, err error) {
	c.round++
	key = fmt.Sprint("goshmem.", c.round)
	err = c.write(key, data)
	everyone := process{namespace: c.self.namespace, rank: wildcardRank}
	status := c.fence(&everyone, 1, directive("pmix.collect"), 1)
	return key, errors.Join(err, c.check("PMIx_Fence", status))
}

func (c *Client) write(key string, data []byte) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if data != nil {
		data = append([]byte{0}, data...) // never empty
		var pin runtime.Pinner            // until PMIx_Put has copied it
		defer pin.Unpin()
		pin.Pin(&data[0])
		offered := value{kind: typeByteObject, data: [3]uint64{uint64(uintptr(unsafe.Pointer(&data[0]))), uint64(len(data))}}
		err = c.check("PMIx_Put", c.put(globalScope, key, &offered))
	}
	return errors.Join(err, c.check("PMIx_Commit", c.commit()))
}

func (c *Client) readCollected(rank int, key string) ([]byte, error) {
	return c.readBytes(rank, key, directive("pmix.immediate"))
}

func (c *Client) readBytes(rank int, key string, option *info) (data []byte, err error) {
	err = c.read(uint32(rank), key, option, typeByteObject, func(v *value) {
		object := v.object()
		data = bytes.Clone(unsafe.Slice(object.bytes, object.size)[min(object.size, 1):])
		c.free(unsafe.Pointer(object.bytes))
	})
	return data, err
}

// readCount reads one of the launcher's numbers about the job.
func (c *Client) readCount(key string) (count int, err error) {
	err = c.read(wildcardRank, key, nil, typeUint32, func(v *value) { count = int(*(*uint32)(unsafe.Pointer(&v.data))) })
	return count, err
}

// read takes an option that may be nil.
func (c *Client) read(rank uint32, key string, option *info, kind uint16, use func(*value)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.disconnected {
		return ErrDisconnected
	}
	var options uintptr
	if option != nil {
		options = 1
	}
	owner := process{namespace: c.self.namespace, rank: rank}
	var v *value
	if err := c.check("PMIx_Get of "+key, c.get(&owner, key, option, options, &v)); err != nil {
		return err
	}
	if v == nil {
		return fmt.Errorf("PMIx_Get of %s gave no value", key)
	}
	defer c.free(unsafe.Pointer(v))
	if v.kind != kind {
		return fmt.Errorf("PMIx_Get of %s gave a value of type %d", key, v.kind)
	}
	use(v)
	return nil
}
