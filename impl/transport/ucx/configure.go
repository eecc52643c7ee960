package ucx

// #include <stdio.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// options is a ucp_config_t: UCX's settings for our context alone. An MPI in the same process keeps its own.
type options struct {
	ucp    *library
	handle uintptr
}

// configure chooses what the user has left open.
func (b *backend) configure(o options) error {
	transports, ports := o.list("TLS"), activePorts(portClass, deviceNodes)
	usable := usablePorts(ports, transports, o.list("NET_DEVICES"))
	b.wideSegments = len(ports) == 0 && !isSet("TX_SEG_SIZE", "TCP_") && !isSet("RX_SEG_SIZE", "TCP_")
	switch {
	case b.wideSegments:
		return o.widenSegments()
	case usable > 0:
		return errors.Join(o.set("TLS", withoutOpenTransports(transports)), o.forbidWholeMemoryKeys(), o.dropKeepalive(),
			b.fitLockedMemory(o, usable))
	case len(ports) > 0 && b.config.Settings.Transport == "auto": // our TCP is a better substitute for RDMA than UCX's
		return o.set("TLS", withoutOpenTransports(transports))
	}
	return nil
}

// usablePorts counts the RDMA ports that UCX_TLS and UCX_NET_DEVICES leave.
func usablePorts(ports []string, transports, devices list) (count int) {
	isRDMA := func(name string) bool {
		family, _, _ := strings.Cut(strings.TrimPrefix(name, `\`), "_")
		family, _, _ = strings.Cut(family, ":")
		return slices.Contains([]string{"ib", "rc", "ud", "dc", "srd"}, family)
	}
	if transports.negated && slices.Contains(transports.names, "ib") || !transports.negated && !slices.ContainsFunc(transports.names, isRDMA) {
		return 0
	}
	for _, port := range ports {
		device, _, _ := strings.Cut(port, ":")
		if named := slices.Contains(devices.names, port) || slices.Contains(devices.names, device); named != devices.negated {
			count++
		}
	}
	return count
}

// withoutOpenTransports is a value for UCX_TLS that has TCP and shared memory only if the user has named them. The one
// writes any address for whoever connects to its port, and the other lets the user's whole group send to us.
func withoutOpenTransports(transports list) string {
	if !transports.negated {
		return strings.Join(transports.names, ",")
	}
	names := slices.Clone(transports.names)
	for _, name := range []string{"tcp", "sm"} {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return "^" + strings.Join(names, ",")
}

// widenSegments lets UCX's TCP transport move 256 KiB and a header at once. It cuts every transfer into pieces of
// 8 KiB otherwise, and acknowledges each.
func (o options) widenSegments() error {
	return errors.Join(o.set(o.prefixed("TCP_", "TX_SEG_SIZE"), "257k"), o.set(o.prefixed("TCP_", "RX_SEG_SIZE"), "257k"))
}

// forbidWholeMemoryKeys removes implicit on-demand paging, whose one key opens all of the process. Old releases turn to it
// when their cache of registrations cannot start, and newer ones use it only on request.
func (o options) forbidWholeMemoryKeys() error {
	if o.ucp.since(16) || isSet("REG_METHODS", "IB_") {
		return nil
	}
	return o.set(o.prefixed("IB_", "REG_METHODS"), "rcache,direct")
}

// dropKeepalive leaves the watching of peers to our probes. UCX would add a lane for its own, and release 1.13 aborts when
// an endpoint is closed while its request to connect waits in that lane.
func (o options) dropKeepalive() error { return o.setDefault("KEEPALIVE_INTERVAL", "inf") }

// prefixed names a setting in a transport's own table.
func (o options) prefixed(prefix, name string) string {
	if o.ucp.since(17) {
		return prefix + name
	}
	return name
}

func (o options) set(name, value string) error {
	if err := o.ucp.check(o.ucp.modifyConfig.call(o.handle, uintptr(cString(name)), uintptr(cString(value)))); err != nil {
		return diag.System.Errorf("it refuses the setting %s=%s (%w)", name, value, err)
	}
	return nil
}

// setDefault leaves a user's choice alone.
func (o options) setDefault(name, value string) error {
	if isSet(name) {
		return nil
	}
	return o.set(name, value)
}

// list is the value of a setting that allows some names, or all but some.
type list struct {
	names   []string
	negated bool
}

func parseList(value string) list {
	if value == "all" {
		return list{negated: true}
	}
	value, negated := strings.CutPrefix(value, "^")
	return list{strings.FieldsFunc(value, func(r rune) bool { return r == ',' }), negated}
}

// list asks UCX for the value, which may come from its configuration files.
func (o options) list(name string) list {
	// C writes to these until the stream is closed.
	buffer, length := (**C.char)(C.calloc(1, C.sizeof_size_t)), (*C.size_t)(C.calloc(1, C.sizeof_size_t))
	defer C.free(unsafe.Pointer(buffer))
	defer C.free(unsafe.Pointer(length))
	if stream := C.open_memstream(buffer, length); stream != nil {
		o.ucp.printConfig.call(o.handle, uintptr(unsafe.Pointer(stream)), uintptr(cString("")), printValues)
		C.fclose(stream)
	}
	defer C.free(unsafe.Pointer(*buffer))
	for line := range strings.Lines(C.GoString(*buffer)) {
		if value, found := strings.CutPrefix(line, "UCX_"+name+"="); found {
			return parseList(strings.TrimSpace(value))
		}
	}
	return parseList("all")
}

// isSet reports whether the environment has a setting of UCX, for all transports or behind one of some prefixes.
func isSet(name string, prefixes ...string) bool {
	return slices.ContainsFunc(append(prefixes, ""), func(prefix string) bool {
		return C.getenv((*C.char)(cString("UCX_"+prefix+name))) != nil
	})
}

// variable reads C's environment, as UCX does.
func variable(name string) string { return C.GoString(C.getenv((*C.char)(cString(name)))) }

// since reports whether the library is UCX 1.minor or later.
func (l *library) since(minor int) bool {
	var have [2]int
	_, _ = fmt.Sscanf(text(l.version.call()), "%d.%d", &have[0], &have[1])
	return have[0] != 1 || have[1] >= minor
}

func cString(s string) unsafe.Pointer { return memory.Pointer(append([]byte(s), 0)) }
