package main

import (
	"fmt"
	"strings"
)

// cann is the host interface of CANN SHMEM, with its signatures to the letter: sources are not const, and the sized
// transfers count in 32 bits.
func cann() []section {
	return []section{
		{"cann_setup", "Set-up, memory, teams and streams", cannManagement()},
		{"cann_rma", "Remote memory access and signals", cannTransfers()},
		{"cann_waits", "Waiting", cannWaits()},
	}
}

func cannManagement() []family {
	const heap = "aclshmem_mem_type_t mem_type)"
	engine := func(name, bit string) family {
		return family{
			declaration: "int aclshmemx_set_" + name + "_config(uint64_t offset, uint32_t ub_size, uint32_t sync_id)",
			body:        "=set_engine(ACLSHMEM_DATA_OP_" + bit + ", offset, ub_size, sync_id)",
		}
	}
	return []family{
		{declaration: "int aclshmemx_init_attr(aclshmemx_bootstrap_t bootstrap_flags, aclshmemx_init_attr_t *attributes)"},
		{declaration: "int aclshmemx_init_status(void)"},
		{declaration: "int aclshmemx_get_uniqueid(aclshmemx_uniqueid_t *uid)"},
		{declaration: "int aclshmemx_set_attr_uniqueid_args(int my_pe, int n_pes, int64_t local_mem_size, " +
			"aclshmemx_uniqueid_t *uid, aclshmemx_init_attr_t *attributes)"},
		{declaration: "int aclshmem_finalize(void)"},
		{declaration: "int aclshmemx_finalize(uint64_t instance_id)"},
		{declaration: "void aclshmem_global_exit(int status)", body: "gs_global_exit(status);"},
		{declaration: "void aclshmem_info_get_version(int *major, int *minor)"},
		{declaration: "void aclshmem_info_get_name(char *name)"},
		{declaration: "aclshmem_instance_ctx *aclshmemx_instance_ctx_get(void)"},
		{declaration: "int aclshmemx_instance_ctx_set(uint64_t instance_id)"},
		{declaration: "int32_t aclshmemx_set_conf_store_tls(aclshmem_bool_t enable, const char *tls_info, uint32_t tls_info_len)"},
		{declaration: "int32_t aclshmemx_set_config_store_tls_key(const char *key, uint32_t key_len, " +
			"const char *password, uint32_t password_len, aclshmem_decrypt_handler decrypt)"},
		{declaration: "int32_t aclshmemx_set_extern_logger(aclshmem_log_handler logger)"},
		{declaration: "int32_t aclshmemx_set_log_level(int level)"},

		{declaration: "void *aclshmem_malloc(size_t size)", body: "=aclshmemx_malloc(size, DEVICE_SIDE)"},
		{declaration: "void *aclshmem_calloc(size_t count, size_t size)", body: "=aclshmemx_calloc(count, size, DEVICE_SIDE)"},
		{declaration: "void *aclshmem_align(size_t alignment, size_t size)", body: "=aclshmemx_align(alignment, size, DEVICE_SIDE)"},
		{declaration: "void aclshmem_free(void *ptr)", body: "=aclshmemx_free(ptr, DEVICE_SIDE)"},
		{declaration: "void *aclshmemx_malloc(size_t size, " + heap},
		{declaration: "void *aclshmemx_calloc(size_t count, size_t size, " + heap},
		{declaration: "void *aclshmemx_align(size_t alignment, size_t size, " + heap},
		{declaration: "void aclshmemx_free(void *ptr, " + heap},
		{declaration: "void *aclshmemx_get_heap_base(" + heap},
		{declaration: "void *aclshmem_ptr(void *ptr, int pe)"},

		{declaration: "int aclshmem_my_pe(void)", body: "=aclshmem_team_my_pe(ACLSHMEM_TEAM_WORLD)"},
		{declaration: "int aclshmem_n_pes(void)", body: "=aclshmem_team_n_pes(ACLSHMEM_TEAM_WORLD)"},
		{declaration: "int aclshmem_team_my_pe(aclshmem_team_t team)"},
		{declaration: "int aclshmem_team_n_pes(aclshmem_team_t team)"},
		{declaration: "int aclshmem_team_translate_pe(aclshmem_team_t src_team, int src_pe, aclshmem_team_t dest_team)"},
		{declaration: "int aclshmem_team_get_config(aclshmem_team_t team, aclshmem_team_config_t *config)"},
		{declaration: "int aclshmem_team_split_strided(aclshmem_team_t parent_team, int start, int stride, int size, aclshmem_team_t *new_team)"},
		{declaration: "int aclshmem_team_split_2d(aclshmem_team_t parent_team, int x_range, aclshmem_team_t *x_team, aclshmem_team_t *y_team)"},
		{declaration: "void aclshmem_team_destroy(aclshmem_team_t team)"},
		{declaration: "void aclshmem_barrier(aclshmem_team_t team)"},
		{declaration: "void aclshmem_barrier_all(void)", body: "=aclshmem_barrier(ACLSHMEM_TEAM_WORLD)"},
		{declaration: "void aclshmem_sync(aclshmem_team_t team)", body: "=aclshmem_barrier"},
		{declaration: "void aclshmem_sync_all(void)", body: "=aclshmem_barrier(ACLSHMEM_TEAM_WORLD)"},

		{declaration: "void aclshmemx_putmem_on_stream(void *dest, void *source, size_t bytes, int32_t pe, aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_getmem_on_stream(void *dest, void *source, size_t bytes, int32_t pe, aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_signal_op_on_stream(int32_t *sig_addr, int32_t signal, int sig_op, int pe, aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_signal_wait_until_on_stream(int32_t *sig_addr, int cmp, int32_t cmp_value, aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_quiet_on_stream(aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_barrier_on_stream(aclshmem_team_t team, aclshmem_stream_t stream)"},
		{declaration: "void aclshmemx_barrier_all_on_stream(aclshmem_stream_t stream)", body: "=aclshmemx_barrier_on_stream(ACLSHMEM_TEAM_WORLD, (uintptr_t)stream)"},
		{declaration: "void aclshmemx_handle_wait(aclshmem_handle_t handle, aclshmem_stream_t stream)", body: "=aclshmemx_barrier_on_stream(handle.team_id, (uintptr_t)stream)"},

		engine("mte", "MTE"),
		engine("sdma", "SDMA"),
		engine("rdma", "ROCE"),
		engine("udma", "UDMA"),
		{declaration: "uint64_t util_get_ffts_config(void)"},
		{declaration: "void aclshmemx_get_prof(aclshmem_prof_pe_t **profile, aclshmem_bool_t verbose)"},
		{declaration: "void aclshmemx_show_prof(void)", body: "=aclshmemx_get_prof(NULL, true)"},
	}
}

// CANN runs a PE's host calls one after another on a stream, and its programs count on that order. So a call that
// blocks completes the earlier ones first, and a signal is never seen before an earlier put to its PE.
const (
	complete = "gs_quiet(SITE, CTX); "
	order    = "gs_fence(SITE, CTX); "
)

func cannTransfers() []family {
	const pair = "(TYPE *dest, TYPE *source, "
	// blocking is the body of a transfer that has arrived when the call returns.
	blocking := func(call string) string { return complete + call + " " + complete }
	families := []family{
		{"void aclshmem_T_p(TYPE *dest, TYPE value, int pe)", blocking("gs_put_value(SITE, CTX, dest, &value, WIDTH, pe);"), cannRMA, false},
		{"TYPE aclshmem_T_g(TYPE *source, int pe)", "TYPE value; " + complete + "gs_get_value(SITE, CTX, &value, source, WIDTH, pe); return value;", cannRMA, false},
	}
	for _, way := range []string{"put", "get"} {
		call := "gs_" + way + "(SITE, CTX, dest, source, nelems, WIDTH, pe, %s);"
		for _, form := range []struct {
			count string
			types typeSet
		}{{"size_t", cannRMA | bytewise}, {"uint32_t", sized}} {
			params := pair + form.count + " nelems, int pe)"
			families = append(families,
				family{"void aclshmem_T_" + way + "_B" + params, blocking(fmt.Sprintf(call, "GS_BLOCKING")), form.types, false},
				family{"void aclshmem_T_" + way + "_B_nbi" + params, fmt.Sprintf(call, "GS_NONBLOCKING"), form.types, false})
		}
		families = append(families, family{
			"void aclshmem_T_i" + way + "_B" + pair + "ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)",
			blocking("gs_" + way + "_rows(SITE, CTX, dest, source, dst, sst, 1, nelems, WIDTH, pe, GS_BLOCKING);"), cannRMA | sized, false,
		})
	}
	// The signal is an int32, whatever its pointer's type.
	const call = "gs_put_signal(SITE, CTX, dest, source, nelems, WIDTH, (struct gs_signal){(void *)sig_addr, (uint32_t)signal, sig_op, 4}, pe, %s);"
	for _, form := range []struct {
		name, word string
		types      typeSet
	}{{"aclshmem_T_put", "uint8_t", cannRMA}, {"aclshmem_put_B", "int32_t", sized}, {"aclshmemx_put_B", "void", bytewise}} {
		params := pair + "size_t nelems, " + form.word + " *sig_addr, int32_t signal, int sig_op, int pe)"
		families = append(families,
			family{"void " + form.name + "_signal" + params, blocking(fmt.Sprintf(call, "GS_BLOCKING")), form.types, false},
			family{"void " + form.name + "_signal_nbi" + params, order + fmt.Sprintf(call, "GS_NONBLOCKING"), form.types, false})
	}
	return families
}

func cannWaits() []family {
	// one is the body of a routine that looks at a single variable.
	one := func(element, cmp, completion string) string {
		return "gs_await(SITE, ivar, 1, " + element + ", NULL, NULL, " + cmp + ", &cmp_value, false, GS_ALL, " + completion + ")"
	}
	// answer stores a result, which may go to device memory.
	answer := func(c, call string) string {
		return complete + c + " value = (" + c + ")" + call + "; " +
			"struct gs_site site = SITE; gs_enter(site); go_store(&site, result, &value, sizeof value); gs_leave();"
	}
	families := []family{
		{"void aclshmem_signal_wait_until(int32_t *ivar, int cmp, int32_t cmp_value)", complete + one("GS_INT32", "cmp", "GS_BLOCKING") + ";", 0, false},
		{"void aclshmem_T_wait_until(TYPE *ivar, int cmp, TYPE cmp_value)", complete + one("ELEMENT", "cmp", "GS_BLOCKING") + ";", cannWait, false},
		{"void aclshmem_T_wait(TYPE *ivar, TYPE cmp_value)", complete + one("ELEMENT", "SHMEM_CMP_NE", "GS_BLOCKING") + ";", cannWait, false},
		{"void aclshmem_T_test(TYPE *ivar, int cmp, TYPE cmp_value, int *result)", answer("int", one("ELEMENT", "cmp", "GS_NONBLOCKING")), cannWait, false},
	}
	for _, w := range arrayWaits() {
		if w.name == "test_all" { // CANN has only its vector form
			continue
		}
		declaration := "void aclshmem_T_" + w.name + "(" + strings.Replace(w.params, "const TYPE", "TYPE", 1)
		if w.result == "void" {
			families = append(families, family{declaration + ")", complete + w.call + ";", cannWait, false})
		} else {
			families = append(families, family{declaration + ", " + w.result + " *result)", answer(w.result, w.call), cannWait, false})
		}
	}
	return families
}
