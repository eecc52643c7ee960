package ucx

import "structs"

// What we use of UCP's binary interface, which has only grown since version 1.12. UCX reads the fields that a mask
// names, so a struct may stop early. A test compares every tag and constant with the real headers.

const (
	apiMajor, apiMinor = 1, 12

	statusOK         status = 0
	statusInProgress status = 1
	statusBusy       status = -15
	statusLast       status = -100

	contextFeatures, contextEndpoints     = 1 << 0, 1 << 6
	featureRMA, featureWakeup, featureAM  = 1 << 1, 1 << 4, 1 << 6
	printValues                           = 1 << 0
	workerThreadMode, threadsSerialized   = 1 << 0, 1
	endpointAddress, endpointErrorMode    = 1 << 0, 1 << 1
	endpointErrorHandler, errorModePeer   = 1 << 2, 1
	mapAddress, mapLength, mapProtection  = 1 << 0, 1 << 1, 1 << 3
	localAccess, remoteAccess             = 1<<0 | 1<<1, 1<<8 | 1<<9 // a request: UCX may grant both to any registration
	handlerID, handlerFlags               = 1 << 0, 1 << 1
	handlerCallback, handlerArgument      = 1 << 2, 1 << 3
	wholeMessages, receivedRendezvous     = 1 << 0, 1 << 17
	requestFlags, sendEager, closeByForce = 1 << 4, 1 << 1, 1 << 0
	requestRegistration                   = 1 << 8 // UCX 1.12 and 1.13 ignore it, and find ours in their cache
)

type status int8

type contextParams struct {
	_         structs.HostLayout `c:"ucp_params_t"`
	mask      uint64             `c:"field_mask"`
	features  uint64             `c:"features"`
	_         [5]uint64
	endpoints uint64 `c:"estimated_num_eps"`
}

type workerParams struct {
	_          structs.HostLayout `c:"ucp_worker_params_t"`
	mask       uint64             `c:"field_mask"`
	threadMode uint32             `c:"thread_mode"`
}

type endpointParams struct {
	_         structs.HostLayout `c:"ucp_ep_params_t"`
	mask      uint64             `c:"field_mask"`
	address   *byte              `c:"address"`
	errorMode uint32             `c:"err_mode"`
	callback  uintptr            `c:"err_handler.cb"`
	argument  uintptr            `c:"err_handler.arg"`
}

type mapParams struct {
	_          structs.HostLayout `c:"ucp_mem_map_params_t"`
	mask       uint64             `c:"field_mask"`
	address    uintptr            `c:"address"`
	length     uint64             `c:"length"`
	_          uint32
	protection uint32 `c:"prot"`
}

type handlerParams struct {
	_        structs.HostLayout `c:"ucp_am_handler_param_t"`
	mask     uint64             `c:"field_mask"`
	id       uint32             `c:"id"`
	flags    uint32             `c:"flags"`
	callback uintptr            `c:"cb"`
	argument uintptr            `c:"arg"`
}

type requestParams struct {
	_            structs.HostLayout `c:"ucp_request_param_t"`
	mask         uint32             `c:"op_attr_mask"`
	flags        uint32             `c:"flags"`
	_            [7]uint64
	registration uintptr   `c:"memh"`
	_            [7]uint64 // some versions load a field before they look at the mask
}

type messageParams struct {
	_          structs.HostLayout `c:"ucp_am_recv_param_t"`
	attributes uint64             `c:"recv_attr"`
}
