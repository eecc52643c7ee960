package main

// earlyAnswers holds, by Go function, the statement that serves a call without Go where it can. See early.h and queries.h in
// capi/entry.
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
	"shmem_pe_accessible":          fromTable("int ", "gs_answer_pe_accessible(pe"),
	"shmem_addr_accessible":        fromTable("int ", "gs_answer_addr_accessible(addr, pe"),
	"shmem_ptr":                    fromTable("void *", "gs_answer_ptr(dest, pe"),
	"shmem_team_ptr":               fromTable("void *", "gs_answer_team_ptr((uintptr_t)team, dest, pe"),
	"shmem_team_my_pe":             fromTable("int ", "gs_answer_team_my_pe((uintptr_t)team"),
	"shmem_team_n_pes":             fromTable("int ", "gs_answer_team_n_pes((uintptr_t)team"),
	"shmem_team_translate_pe":      fromTable("int ", "gs_answer_translate_pe((uintptr_t)src_team, src_pe, (uintptr_t)dest_team"),
	"gpu_require":                  "if (has_results) { return true; } ",
}

// fromTable is the statement for a query, given its result's type and its call up to the last argument.
func fromTable(result, call string) string {
	return result + "answer; if (GS_LIKELY(" + call + ", &answer))) { return answer; } "
}
