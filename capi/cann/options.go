package cann

/*
#include "../entry/cann.h"
#include "../entry/early.h"

static inline int decrypt(aclshmem_decrypt_handler handler, char *cipher, size_t length, char *plain, size_t *room) {
    return handler(cipher, length, plain, room);
}
static inline void log_to(aclshmem_log_handler handler, int level, char *message) { handler(level, message); }
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl/bootstrap"
	"goshmem/impl/memory"
)

//export go_aclshmemx_get_uniqueid
func go_aclshmemx_get_uniqueid(site *C.struct_gs_site, id unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if id == nil {
		return report(call, nullArgument("uid"))
	}
	settings, err := instance.Settings()
	if err != nil {
		return report(call, InvalidValue.Errorf("%w", err))
	}
	bytes, err := instance.IDs.NewUniqueID(settings.Launch)
	if err != nil {
		return report(call, BootstrapError.Errorf("%w", err))
	}
	*(*UniqueID)(id) = UniqueID{Version: C.ACLSHMEM_UNIQUEID_VERSION, Bytes: [bootstrap.IDSize]byte(bytes)}
	return 0
}

//export go_aclshmemx_set_attr_uniqueid_args
func go_aclshmemx_set_attr_uniqueid_args(site *C.struct_gs_site, rank, pes C.int, size C.int64_t, id, attributes unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if id == nil || attributes == nil {
		return report(call, nullArgument("uid or attributes"))
	}
	a := (*C.aclshmemx_init_attr_t)(attributes)
	a.my_pe, a.n_pes = rank, pes
	a.local_mem_size = C.uint64_t(size)
	// The attributes may not be initialised, and a store of a pointer would show the old bits to Go's collector.
	*(*uintptr)(unsafe.Pointer(&a.comm_args)) = uintptr(id)
	return report(call, CheckJob(int(rank), int(pes), uint64(size)))
}

// go_aclshmem_info_get_version and go_aclshmem_info_get_name get only the calls that C cannot answer.
//
//export go_aclshmem_info_get_version
func go_aclshmem_info_get_version(site *C.struct_gs_site, major, minor unsafe.Pointer) {
	report(callOf(site), nullArgument("major or minor"))
}

//export go_aclshmem_info_get_name
func go_aclshmem_info_get_name(site *C.struct_gs_site, _ unsafe.Pointer) {
	report(callOf(site), nullArgument("name"))
}

// tls is what the program has chosen for the instances that it starts later.
var tls tlsChoice

type tlsChoice struct {
	sync.Mutex
	enabled bool
	given   bootstrap.Credentials
}

// credentials returns nil unless TLS is on.
func (c *tlsChoice) credentials() *bootstrap.Credentials {
	c.Lock()
	defer c.Unlock()
	if !c.enabled {
		return nil
	}
	return new(c.given)
}

// copied keeps text that the program may free after the call.
func copied(text unsafe.Pointer, length C.uint32_t) []byte {
	if text == nil {
		return nil
	}
	return append([]byte(nil), memory.Bytes(text, uint64(length))...)
}

//export go_aclshmemx_set_conf_store_tls
func go_aclshmemx_set_conf_store_tls(_ *C.struct_gs_site, enable C.aclshmem_bool_t, info unsafe.Pointer, length C.uint32_t) C.int32_t {
	tls.Lock()
	defer tls.Unlock()
	tls.enabled, tls.given.Info = bool(enable), string(copied(info, length))
	return 0
}

//export go_aclshmemx_set_config_store_tls_key
func go_aclshmemx_set_config_store_tls_key(_ *C.struct_gs_site, key unsafe.Pointer, keyLength C.uint32_t,
	password unsafe.Pointer, passwordLength C.uint32_t, handler C.aclshmem_decrypt_handler,
) C.int32_t {
	tls.Lock()
	defer tls.Unlock()
	credentials := &tls.given
	credentials.Key = copied(key, keyLength)
	credentials.Password = copied(password, passwordLength)
	credentials.Decrypt = nil
	if handler != nil {
		credentials.Decrypt = func(cipher []byte) ([]byte, error) {
			plain := make([]byte, len(cipher)+4096)
			length := C.size_t(len(plain))
			status := C.decrypt(handler, (*C.char)(memory.Pointer(append(cipher, 0))), C.size_t(len(cipher)), (*C.char)(memory.Pointer(plain)), &length)
			if status != 0 || length > C.size_t(len(plain)) {
				return nil, fmt.Errorf("the handler returned %d and a length of %d", status, length)
			}
			return plain[:length], nil
		}
	}
	return 0
}

// adoptEarlyLog applies what the program chose before the runtime started.
func adoptEarlyLog() {
	go_aclshmemx_set_extern_logger(nil, C.gs_early_log.handler)
	if C.gs_early_log.has_level {
		_ = log.SetLevel(Level(C.gs_early_log.level)) // C keeps only a valid one
	}
}

//export go_aclshmemx_set_extern_logger
func go_aclshmemx_set_extern_logger(_ *C.struct_gs_site, handler C.aclshmem_log_handler) C.int32_t {
	var pass func(Level, string)
	if handler != nil {
		pass = func(level Level, message string) {
			C.log_to(handler, C.int(level), (*C.char)(memory.Pointer([]byte(message+"\x00"))))
		}
	}
	log.SetHandler(pass)
	return 0
}

//export go_aclshmemx_set_log_level
func go_aclshmemx_set_log_level(site *C.struct_gs_site, level C.int) C.int32_t {
	call := callOf(site)
	defer instance.Contain(call)
	return report(call, log.SetLevel(Level(level)))
}
