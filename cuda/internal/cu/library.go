// Package cu binds the CUDA driver's C interface. Most calls act on the calling thread's context, so the caller locks
// its goroutine to the thread.
package cu

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Name is what the loader knows the driver by.
const Name = "libcuda.so.1"

// LeastVersion is the oldest driver that has all of Functions, as cuDriverGetVersion gives it.
const LeastVersion = 12000

// Functions holds the entry points. A field stands for the function of its name with the prefix cu. Where cuda.h
// renames that by a macro, the plain symbol is an obsolete one, and a tag gives the suffix of the right one.
type Functions struct {
	Init, DriverGetVersion, GetErrorName, GetErrorString Function

	DeviceGetCount, DeviceGet, DeviceGetName, DeviceGetAttribute Function
	DeviceCanAccessPeer, DeviceGetP2PAttribute                   Function
	DeviceGetUuid, DeviceTotalMem                                Function `suffix:"_v2"`

	DevicePrimaryCtxRetain, CtxGetCurrent, CtxSetCurrent, CtxGetDevice         Function
	CtxSynchronize, CtxGetStreamPriorityRange, ThreadExchangeStreamCaptureMode Function
	DevicePrimaryCtxRelease, CtxPushCurrent, CtxPopCurrent                     Function `suffix:"_v2"`

	MemHostAlloc, MemFreeHost, MemHostUnregister, PointerGetAttributes Function
	MemGetInfo, MemAlloc, MemFree, MemGetAddressRange                  Function `suffix:"_v2"`
	MemHostRegister, MemHostGetDevicePointer                           Function `suffix:"_v2"`

	MemcpyAsync, MemsetD8Async Function
	Memcpy2DAsync              Function `suffix:"_v2"`

	StreamCreateWithPriority, StreamQuery, StreamSynchronize, StreamIsCapturing Function
	EventCreate, EventRecord, EventSynchronize, EventQuery                      Function
	StreamDestroy, EventDestroy                                                 Function `suffix:"_v2"`

	MemGetAllocationGranularity, MemAddressReserve, MemAddressFree  Function
	MemCreate, MemRelease, MemMap, MemUnmap, MemSetAccess           Function
	MemExportToShareableHandle, MemImportFromShareableHandle        Function
	MemRetainAllocationHandle, MemGetAllocationPropertiesFromHandle Function

	IpcGetMemHandle, IpcCloseMemHandle Function
	IpcOpenMemHandle                   Function `suffix:"_v2"`

	ModuleLoadData, ModuleUnload, ModuleGetFunction, LibraryGetGlobal Function
	FuncGetAttribute, LaunchKernel                                    Function
	ModuleGetGlobal                                                   Function `suffix:"_v2"`
}

// Library is a loaded and initialised driver. It is never unloaded, because the driver keeps threads and exit handlers.
type Library struct {
	Functions
	// Version is the newest CUDA that the driver supports: 1000 times the major number plus 10 times the minor.
	Version int
	// Emulated is true for our stand-in.
	Emulated bool
}

// Function is one entry point.
type Function struct {
	name    string
	address uintptr
	library *Library
}

// Load opens and initialises the driver. The loader prefers one that the process has already, as it must: the
// application's streams and memory would mean nothing to a second copy.
func Load() (*Library, error) {
	runtime.LockOSThread() // dlerror is per thread
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(Name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; install NVIDIA's driver (in a container, pass it in, as with --gpus all), or %s",
			ErrNoDriver, err, EmulatorHint)
	}
	library := new(Library)
	missing := library.resolve(handle)
	if err := library.checkVersion(); err != nil {
		return nil, err
	}
	if missing != nil {
		return nil, fmt.Errorf("%w: %s lacks %s; install NVIDIA's driver, or %s", ErrNoDriver, Name, strings.Join(missing, ", "), EmulatorHint)
	}
	if err := library.Init.Call(0); err != nil {
		return nil, explainStart(err)
	}
	_, err = purego.Dlsym(handle, "gpuemu_count")
	library.Emulated = err == nil
	return library, nil
}

// Symbol returns the name that a field of Functions stands for.
func Symbol(field reflect.StructField) string { return "cu" + field.Name + field.Tag.Get("suffix") }

func (l *Library) resolve(handle uintptr) (missing []string) {
	for field, value := range reflect.ValueOf(&l.Functions).Elem().Fields() {
		address, err := purego.Dlsym(handle, Symbol(field))
		if err != nil {
			missing = append(missing, Symbol(field))
		}
		value.Set(reflect.ValueOf(Function{"cu" + field.Name, address, l}))
	}
	return missing
}

// checkVersion leaves a library that cannot tell its version to the check for missing functions.
func (l *Library) checkVersion() error {
	if l.DriverGetVersion.address == 0 {
		return nil
	}
	version, err := l.DriverGetVersion.Int()
	if err != nil {
		return explainStart(err)
	}
	l.Version = version
	if version < LeastVersion {
		return fmt.Errorf("%w: the installed one supports CUDA %s, and at least %s is needed; update it to release 525 or later",
			ErrOldDriver, FormatVersion(version), FormatVersion(LeastVersion))
	}
	return nil
}

// FormatVersion writes a driver's version as in 12.4.
func FormatVersion(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// Call calls a function that returns a status.
//
//go:uintptrescapes
func (f *Function) Call(arguments ...uintptr) error {
	status, _, _ := purego.SyscallN(f.address, arguments...)
	return f.check(Code(status))
}

func (f *Function) check(code Code) error {
	if code == 0 {
		return nil
	}
	name := cmp.Or(f.library.GetErrorName.describe(code), fmt.Sprint("code ", int32(code)))
	return &Error{Call: f.name, Code: code, Name: name, Message: f.library.GetErrorString.describe(code)}
}

// Create calls a function whose first argument receives an address, a handle or a size.
//
//go:uintptrescapes
func (f *Function) Create(arguments ...uintptr) (uintptr, error) {
	var created uintptr
	var a [4]uintptr // the C calling conventions ignore surplus arguments
	copy(a[:], arguments)
	err := f.Call(uintptr(unsafe.Pointer(&created)), a[0], a[1], a[2], a[3])
	return created, err
}

// Int calls a function whose first argument receives an int.
func (f *Function) Int(arguments ...uintptr) (int, error) {
	value, err := f.Create(arguments...) // both architectures are little-endian
	return int(int32(value)), err
}

// OpenIPCHandle calls cuIpcOpenMemHandle. It takes a structure by value, which Call cannot pass.
func (l *Library) OpenIPCHandle(handle IPCHandle) (uintptr, error) {
	type words struct{ A, B, C, D, E, F, G, H uint64 }
	var open func(address *uintptr, handle words, flags uint32) int32
	purego.RegisterFunc(&open, l.IpcOpenMemHandle.address)
	address := new(uintptr)
	status := open(address, *(*words)(unsafe.Pointer(&handle)), IPCLazyEnablePeerAccess)
	return *address, l.IpcOpenMemHandle.check(Code(status))
}
