// Package pmix is a client of PMIx servers, through a libpmix that it opens at run time. It uses only calls and
// layouts that have been the same since PMIx 2.
package pmix

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const (
	wildcardRank   = math.MaxUint32 - 1
	globalScope    = 3
	typeBool       = 1
	typeUint32     = 14
	typeByteObject = 27
)

// process is pmix_proc_t.
type process struct {
	namespace [256]byte
	rank      uint32
}

// value is pmix_value_t.
type value struct {
	kind uint16
	data [3]uint64
}

// byteObject is pmix_byte_object_t, one of the forms of a value's data.
type byteObject struct {
	bytes *byte
	size  int
}

func (v *value) object() *byteObject { return (*byteObject)(unsafe.Pointer(&v.data)) }

// info is pmix_info_t.
type info struct {
	key   [512]byte
	_     uint32 // flags
	value value
}

// directive makes an info that turns an option on.
func directive(key string) *info {
	on := &info{value: value{kind: typeBool, data: [3]uint64{1}}}
	copy(on.key[:], key)
	return on
}

// Client is a process's connection to the server.
type Client struct {
	self  process
	size  int
	round int

	missed bool // see Collects

	mu           sync.Mutex // keeps Finalize from freeing what a put or a get uses
	disconnected bool

	init     func(self *process, infos *info, count uintptr) int32
	finalize func(infos *info, count uintptr) int32
	abort    func(status int32, message string, processes *process, count uintptr) int32
	put      func(scope uint8, key string, v *value) int32
	commit   func() int32
	fence    func(processes *process, processCount uintptr, infos *info, count uintptr) int32
	get      func(owner *process, key string, infos *info, count uintptr, v **value) int32
	version  func() string
	describe func(status int32) string
	free     func(unsafe.Pointer)
}

// Connect opens the library and joins the job that has the given namespace.
func Connect(library, namespace string) (*Client, error) {
	c := &Client{}
	if err := c.bind(library); err != nil {
		return nil, fmt.Errorf("the launcher speaks PMIx, but its library cannot be used: %w. "+
			"Install the package libpmix2 (pmix on RPM systems), or set SHMEM_PMIX_LIBRARY to the launcher's own", err)
	}
	err := c.check("PMIx_Init", c.init(&c.self, nil, 0))
	if err == nil && unix.ByteSliceToString(c.self.namespace[:]) != namespace {
		err = errors.New("PMIx_Init found no server")
	}
	if err == nil {
		c.size, err = c.readCount("pmix.job.size")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot join the launcher's job %q: %w. If %s does not match the launcher, set SHMEM_PMIX_LIBRARY to its own",
			namespace, err, library)
	}
	return c, nil
}

func (c *Client) bind(library string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL) // its plug-ins need its symbols
	if err != nil {
		return err
	}
	for name, function := range map[string]any{
		"PMIx_Init": &c.init, "PMIx_Finalize": &c.finalize, "PMIx_Put": &c.put, "PMIx_Commit": &c.commit,
		"PMIx_Fence": &c.fence, "PMIx_Get": &c.get, "PMIx_Error_string": &c.describe, "PMIx_Get_version": &c.version,
		"PMIx_Abort": &c.abort,
	} {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(function, address)
	}
	purego.RegisterLibFunc(&c.free, purego.RTLD_DEFAULT, "free") // the program may have replaced the allocator
	return nil
}

func (c *Client) check(call string, status int32) error {
	if status != 0 {
		return fmt.Errorf("%s failed with %s", call, c.describe(status))
	}
	return nil
}

// Rank is the process's number.
func (c *Client) Rank() int { return int(c.self.rank) }

// Size is the number of processes.
func (c *Client) Size() int { return c.size }

// SpansHosts is true if the launcher says that some process is on another host.
func (c *Client) SpansHosts() bool {
	onHost, err := c.readCount("pmix.local.size")
	return err == nil && 0 < onHost && onHost < c.size
}

// CanReconnect says whether the library still works after its last client has disconnected.
func (c *Client) CanReconnect() bool {
	var major int
	_, _ = fmt.Sscanf(c.version(), "OpenPMIx %d.", &major) // older ones have no such name
	return major >= 5
}

// Abort asks the server to end the job.
func (c *Client) Abort(status int) { c.abort(int32(status), "a PE failed before it joined", nil, 0) }

// Finalize disconnects. The library counts its clients, so one of MPI's stays connected.
func (c *Client) Finalize() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disconnected = true
	c.finalize(nil, 0)
}
