package ucx

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"goshmem/tests/harness"
)

// assertions is a C source that compiles only against headers that agree with abi.go.
func assertions() string {
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <ucp/api/ucp.h>\n")
	expect := func(expression string, value any) {
		fmt.Fprintf(&source, "_Static_assert((%s) == %d, %q);\n", expression, value, expression)
	}
	for _, value := range []any{contextParams{}, workerParams{}, endpointParams{}, mapParams{}, handlerParams{}, requestParams{}, messageParams{}} {
		layout := reflect.TypeOf(value)
		name := layout.Field(0).Tag.Get("c")
		for field := range layout.Fields() {
			if member := field.Tag.Get("c"); member != "" && member != name {
				expect(fmt.Sprintf("offsetof(%s, %s)", name, member), field.Offset)
				expect(fmt.Sprintf("sizeof(((%s *)0)->%s)", name, member), field.Type.Size())
			}
		}
	}
	for expression, value := range map[string]any{
		"sizeof(ucs_status_t)": 1, "UCS_OK": statusOK, "UCS_INPROGRESS": statusInProgress, "UCS_ERR_BUSY": statusBusy, "UCS_ERR_LAST": statusLast,
		"UCP_PARAM_FIELD_FEATURES": contextFeatures, "UCP_PARAM_FIELD_ESTIMATED_NUM_EPS": contextEndpoints,
		"UCP_FEATURE_RMA": featureRMA, "UCP_FEATURE_WAKEUP": featureWakeup, "UCP_FEATURE_AM": featureAM,
		"UCP_WORKER_PARAM_FIELD_THREAD_MODE": workerThreadMode, "UCS_THREAD_MODE_SERIALIZED": threadsSerialized,
		"UCP_EP_PARAM_FIELD_REMOTE_ADDRESS": endpointAddress, "UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE": endpointErrorMode,
		"UCP_EP_PARAM_FIELD_ERR_HANDLER": endpointErrorHandler, "UCP_ERR_HANDLING_MODE_PEER": errorModePeer,
		"UCP_MEM_MAP_PARAM_FIELD_ADDRESS": mapAddress, "UCP_MEM_MAP_PARAM_FIELD_LENGTH": mapLength,
		"UCP_MEM_MAP_PARAM_FIELD_PROT": mapProtection, "UCP_OP_ATTR_FIELD_MEMH": requestRegistration,
		"UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE":   localAccess,
		"UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE": remoteAccess,
		"UCP_AM_HANDLER_PARAM_FIELD_ID":                                handlerID, "UCP_AM_HANDLER_PARAM_FIELD_FLAGS": handlerFlags,
		"UCP_AM_HANDLER_PARAM_FIELD_CB": handlerCallback, "UCP_AM_HANDLER_PARAM_FIELD_ARG": handlerArgument,
		"UCP_AM_FLAG_WHOLE_MSG": wholeMessages, "UCP_AM_RECV_ATTR_FLAG_RNDV": receivedRendezvous,
		"UCP_OP_ATTR_FIELD_FLAGS": requestFlags, "UCP_AM_SEND_FLAG_EAGER": sendEager, "UCP_EP_CLOSE_FLAG_FORCE": closeByForce,
		"UCP_API_MAJOR": apiMajor, "UCS_CONFIG_PRINT_CONFIG": printValues,
	} {
		expect(expression, value)
	}
	expect(fmt.Sprint("sizeof(ucp_request_param_t) <= ", reflect.TypeFor[requestParams]().Size()), 1)
	return source.String()
}

func TestLayoutsMatchTheHeaders(t *testing.T) {
	include := "/usr/include"
	if library := os.Getenv("SHMEM_UCX_LIBRARY"); filepath.IsAbs(library) {
		include = filepath.Join(library, "../../include")
	}
	harness.Need(t, include+"/ucp/api/ucp.h", "libucx-dev")
	harness.Command{Args: []string{"cc", "-fsyntax-only", "-I", include, "-x", "c", "-"}, Stdin: assertions()}.Run(t).RequireSuccess(t)
}
