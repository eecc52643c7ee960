package acl

import (
	"fmt"
	"unsafe"
)

// Release is a release of CANN, as far as its rules differ from the others'.
type Release uint8

// The releases, oldest first. An older or unknown one gets the strictest rules, and a newer one those of the last.
const (
	UnknownRelease Release = iota
	CANN85
	CANN90
	CANN91
)

func (r Release) String() string {
	return [...]string{"of unknown release", "8.5", "9.0", "9.1 or later"}[r]
}

// CopyAlignment is what both addresses of an asynchronous copy must be multiples of.
func (r Release) CopyAlignment() uint64 {
	if r < CANN91 {
		return 64
	}
	return 1
}

// CopiesRowsBetweenDevices reports whether aclrtMemcpy2dAsync takes two device buffers.
func (r Release) CopiesRowsBetweenDevices() bool { return r >= CANN90 }

// HugePageFlag is the flags of aclrtReserveMemAddress for addresses at which huge pages will be mapped.
func (r Release) HugePageFlag() uintptr {
	if r < CANN90 {
		return 1
	}
	return 0
}

// Version is the version of the ACL interface.
type Version struct{ Major, Minor, Patch int32 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Version asks the runtime.
func (l *Library) Version() (v Version, err error) {
	err = l.GetVersion.Call(uintptr(unsafe.Pointer(&v.Major)), uintptr(unsafe.Pointer(&v.Minor)), uintptr(unsafe.Pointer(&v.Patch)))
	return v, err
}

// Release goes by the library itself. 9.0 and 9.1 have the same ACL version, and aclsysGetVersionStr only reads a file
// of the installation, which need not be the one that is loaded.
func (l *Library) Release() (Release, error) {
	if Require(&l.GetPhyDevIdByUserDevId) == nil {
		return CANN91, nil
	}
	if Require(&l.GetVersion) != nil {
		return UnknownRelease, nil
	}
	v, err := l.Version()
	switch {
	case err != nil || v.Major != 1 || v.Minor < 16:
		return UnknownRelease, err
	case v.Minor == 16:
		return CANN85, nil
	}
	return CANN90, nil
}
