package main

// earlyAnswers holds, by Go function, the statement that serves a call without Go where it can. See capi/entry/early.h.
var earlyAnswers = map[string]string{
	"shmem_info_get_version":       "if (gs_answer_version(major, minor)) { return; } ",
	"shmem_info_get_name":          "if (gs_answer_name(name)) { return; } ",
	"shmemx_set_error_mode":        "if (gs_keep_error_mode(mode)) { return; } ",
	"shmemx_get_error":             "if (gs_answer_no_error(message, size)) { return 0; } ",
	"shmemx_cancel_on_signal":      "if (gs_cancel_on_signal(signal)) { return 0; } ",
	"aclshmem_info_get_version":    "if (gs_answer_cann_version(major, minor)) { return; } ",
	"aclshmem_info_get_name":       "if (gs_answer_cann_name(name)) { return; } ",
	"aclshmemx_init_status":        "if (!gs_runtime_started()) { return ACLSHMEM_STATUS_NOT_INITIALIZED; } ",
	"aclshmem_team_my_pe":          "if (!gs_runtime_started()) { return -1; } ",
	"aclshmem_team_n_pes":          "if (!gs_runtime_started()) { return -1; } ",
	"aclshmemx_set_log_level":      "if (gs_keep_log_level(level)) { return 0; } ",
	"aclshmemx_set_extern_logger":  "if (gs_keep_logger(logger)) { return 0; } ",
	"aclshmemx_set_conf_store_tls": "if (!enable && !gs_runtime_started()) { return 0; } ",
	"gpu_init_status":              "if (!gs_runtime_started()) { return NVSHMEM_STATUS_NOT_INITIALIZED; } ",
	"gpu_require":                  "if (has_results) { return true; } ",
}
