package main

import (
	"fmt"
	"strings"
)

// section is a titled part of a header, and one file of entry points.
type section struct {
	file, title string
	families    []family
}

func standard() []section {
	return []section{
		{"setup", "Set-up, memory, teams and contexts", management()},
		{"rma", "Remote memory access and signals", transfers()},
		{"atomics", "Atomic operations", atomicOperations()},
		{"waits", "Waiting, ordering and locks", synchronisation()},
		{"collectives", "Collectives", append(dataMovement(), reductions()...)},
	}
}

func management() []family {
	return []family{
		{declaration: "void shmem_init(void)"},
		{declaration: "int shmem_init_thread(int requested, int *provided)"},
		{declaration: "void start_pes(int npes)"},
		{declaration: "void shmem_finalize(void)"},
		{declaration: "SHMEM_NORETURN_ void shmem_global_exit(int status)", body: "gs_global_exit(status);"},
		{declaration: "void shmem_query_initialized(int *initialized)", body: "*initialized = gs_initialized();"},
		{declaration: "void shmem_query_thread(int *provided)"},
		{declaration: "int shmem_my_pe(void)", body: "return gs_identity(SITE)->rank;"},
		{declaration: "int _my_pe(void)", body: "return gs_identity(SITE)->rank;"},
		{declaration: "int shmem_n_pes(void)", body: "return gs_identity(SITE)->size;"},
		{declaration: "int _num_pes(void)", body: "return gs_identity(SITE)->size;"},
		{declaration: "int shmem_pe_accessible(int pe)"},
		{declaration: "int shmem_addr_accessible(const void *addr, int pe)"},
		{declaration: "void *shmem_ptr(const void *dest, int pe)"},
		{declaration: "void *shmem_team_ptr(shmem_team_t team, const void *dest, int pe)"},
		{declaration: "void shmem_info_get_version(int *major, int *minor)"},
		{declaration: "void shmem_info_get_name(char *name)"},
		{declaration: "void shmem_pcontrol(int level, ...)", body: "(void)level;"},

		{declaration: "void *shmem_malloc(size_t size)"},
		{declaration: "void *shmem_malloc_with_hints(size_t size, long hints)"},
		{declaration: "void *shmem_calloc(size_t count, size_t size)"},
		{declaration: "void *shmem_align(size_t alignment, size_t size)"},
		{declaration: "void *shmem_realloc(void *ptr, size_t size)"},
		{declaration: "void shmem_free(void *ptr)"},
		{declaration: "void *shmalloc(size_t size)", body: "=shmem_malloc"},
		{declaration: "void *shmemalign(size_t alignment, size_t size)", body: "=shmem_align"},
		{declaration: "void *shrealloc(void *ptr, size_t size)", body: "=shmem_realloc"},
		{declaration: "void shfree(void *ptr)", body: "=shmem_free"},

		{declaration: "int shmem_team_my_pe(shmem_team_t team)"},
		{declaration: "int shmem_team_n_pes(shmem_team_t team)"},
		{declaration: "int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)"},
		{declaration: "int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)"},
		{declaration: "int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size, " +
			"const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)"},
		{declaration: "int shmem_team_split_2d(shmem_team_t parent_team, int xrange, " +
			"const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, " +
			"const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)"},
		{declaration: "void shmem_team_destroy(shmem_team_t team)"},

		{declaration: "int shmem_ctx_create(long options, shmem_ctx_t *ctx)"},
		{declaration: "int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)"},
		{declaration: "void shmem_ctx_destroy(shmem_ctx_t ctx)"},
		{declaration: "int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)"},
		{declaration: "void shmem_ctx_session_start(shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t *config, long config_mask)"},
		{declaration: "void shmem_ctx_session_stop(shmem_ctx_t ctx)"},
	}
}

// completions pairs the suffix of a routine's name with whether it blocks.
var completions = [][2]string{{"", "GS_BLOCKING"}, {"_nbi", "GS_NONBLOCKING"}}

func transfers() []family {
	families := []family{
		{"void shmem_ctx_?T_p(TYPE *dest, TYPE value, int pe)", "gs_put_value(SITE, CTX, dest, &value, WIDTH, pe);", rma, true},
		{"TYPE shmem_ctx_?T_g(const TYPE *source, int pe)", "TYPE value; gs_get_value(SITE, CTX, &value, source, WIDTH, pe); return value;", rma, true},
		{"void shmem_ctx_?signal_set(uint64_t *sig_addr, uint64_t signal, int pe)", "gs_atomic(SITE, CTX, GS_SET, sig_addr, &signal, NULL, NULL, 8, pe, GS_BLOCKING);", 0, false},
		{"void shmem_ctx_?signal_add(uint64_t *sig_addr, uint64_t signal, int pe)", "gs_atomic(SITE, CTX, GS_ADD, sig_addr, &signal, NULL, NULL, 8, pe, GS_BLOCKING);", 0, false},
		{"uint64_t shmem_signal_fetch(const uint64_t *sig_addr)", "return gs_signal_fetch(SITE, sig_addr);", 0, false},
	}
	for _, way := range []string{"put", "get"} {
		for _, c := range completions {
			families = append(families, family{
				"void shmem_ctx_?T_" + way + "_B" + c[0] + "(" + buffers + "size_t nelems, int pe)",
				"gs_" + way + "(SITE, CTX, dest, source, nelems, WIDTH, pe, " + c[1] + ");", rma | sized | bytewise, true,
			})
		}
		families = append(families, family{
			"void shmem_ctx_?T_i" + way + "_B(" + buffers + "ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)",
			"gs_" + way + "_rows(SITE, CTX, dest, source, dst, sst, 1, nelems, WIDTH, pe, GS_BLOCKING);", rma | sized, true,
		}, family{
			"void shmem_ctx_?T_ib" + way + "_B(" + buffers + "ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe)",
			"gs_" + way + "_rows(SITE, CTX, dest, source, dst, sst, bsize, nblocks, WIDTH, pe, GS_BLOCKING);", rma | sized, true,
		})
	}
	for _, c := range completions {
		families = append(families, family{
			"void shmem_ctx_?T_put_B_signal" + c[0] + "(" + buffers + "size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)",
			"gs_put_signal(SITE, CTX, dest, source, nelems, WIDTH, (struct gs_signal){sig_addr, signal, sig_op, 8}, pe, " + c[1] + ");",
			rma | sized | bytewise, true,
		})
	}
	return families
}

func atomicOperations() []family {
	const value, one = "TYPE *dest, TYPE value", "&(TYPE){1}"
	var families []family
	for _, a := range []struct {
		plain, fetching, oldPlain, oldFetching string // names after shmem_TYPE_; a form without a name does not exist
		params, op, operand, compare           string
		types                                  typeSet
	}{
		{"", "fetch", "", "fetch", "const TYPE *source", "GS_FETCH", "NULL", "NULL", extendedAtomic},
		{"set", "swap", "set", "swap", value, "GS_SET", "&value", "NULL", extendedAtomic},
		{"", "compare_swap", "", "cswap", "TYPE *dest, TYPE cond, TYPE value", "GS_COMPARE_SWAP", "&value", "&cond", standardAtomic},
		{"inc", "fetch_inc", "inc", "finc", "TYPE *dest", "GS_ADD", one, "NULL", standardAtomic},
		{"add", "fetch_add", "add", "fadd", value, "GS_ADD", "&value", "NULL", standardAtomic},
		{"and", "fetch_and", "", "", value, "GS_AND", "&value", "NULL", bitwiseAtomic},
		{"or", "fetch_or", "", "", value, "GS_OR", "&value", "NULL", bitwiseAtomic},
		{"xor", "fetch_xor", "", "", value, "GS_XOR", "&value", "NULL", bitwiseAtomic},
	} {
		call := func(fetched, completion string) string {
			target := parseParams(a.params)[0].name
			return fmt.Sprintf("gs_atomic(SITE, CTX, %s, %s, %s, %s, %s, WIDTH, pe, %s);", a.op, target, a.operand, a.compare, fetched, completion)
		}
		add := func(name, declaration, body string) {
			if name != "" {
				families = append(families, family{fmt.Sprintf(declaration, name, a.params), body, a.types, true})
			}
		}
		plain, fetching := call("NULL", "GS_BLOCKING"), "TYPE old; "+call("&old", "GS_BLOCKING")+" return old;"
		add(a.plain, "void shmem_ctx_?T_atomic_%s(%s, int pe)", plain)
		add(a.fetching, "TYPE shmem_ctx_?T_atomic_%s(%s, int pe)", fetching)
		add(a.fetching, "void shmem_ctx_?T_atomic_%s_nbi(TYPE *fetch, %s, int pe)", call("fetch", "GS_NONBLOCKING"))
		add(a.oldPlain, "void shmem_T_%s(%s, int pe)", plain)
		add(a.oldFetching, "TYPE shmem_T_%s(%s, int pe)", fetching)
	}
	return families
}

func synchronisation() []family {
	families := []family{
		{"void shmem_T_wait_until(TYPE *ivar, int cmp, TYPE cmp_value)", "gs_wait(SITE, ivar, ELEMENT, cmp, (uint64_t)cmp_value);", scalarWait, true},
		{"int shmem_T_test(TYPE *ivar, int cmp, TYPE cmp_value)", "return gs_test(SITE, ivar, ELEMENT, cmp, (uint64_t)cmp_value);", scalarWait, true},
		{"void shmem_T_wait(TYPE *ivar, TYPE cmp_value)", "gs_wait(SITE, ivar, ELEMENT, SHMEM_CMP_NE, (uint64_t)cmp_value);", oldWait, false},
		{"void shmem_wait_until(long *ivar, int cmp, long cmp_value)", "gs_wait(SITE, ivar, GS_INT64, cmp, (uint64_t)cmp_value);", 0, false},
		{"void shmem_wait(long *ivar, long cmp_value)", "gs_wait(SITE, ivar, GS_INT64, SHMEM_CMP_NE, (uint64_t)cmp_value);", 0, false},
		{"uint64_t shmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)", "return gs_wait(SITE, sig_addr, GS_UINT64, cmp, cmp_value);", 0, false},
		{"void shmem_ctx_?fence(void)", "gs_fence(SITE, CTX);", 0, false},
		{"void shmem_ctx_?quiet(void)", "gs_quiet(SITE, CTX);", 0, false},
		{"void shmem_ctx_?pe_quiet(const int *target_pes, size_t npes)", "gs_quiet_pes(SITE, CTX, target_pes, npes);", 0, false},
		{"void shmem_set_lock(long *lock)", "gs_lock(SITE, lock, GS_BLOCKING);", 0, false},
		{"int shmem_test_lock(long *lock)", "return !gs_lock(SITE, lock, GS_NONBLOCKING);", 0, false},
		{"void shmem_clear_lock(long *lock)", "gs_unlock(SITE, lock);", 0, false},
	}
	for _, w := range arrayWaits() {
		body := w.call + ";"
		if w.result != "void" {
			body = "return (" + w.result + ")" + body
		}
		families = append(families, family{w.result + " shmem_T_" + w.name + "(" + w.params + ")", body, scalarWait, true})
	}
	return families
}

// arrayWait is a routine that waits for or tests several variables.
type arrayWait struct{ result, name, params, call string }

func arrayWaits() []arrayWait {
	var waits []arrayWait
	for _, w := range []struct{ result, name, quorum, completion string }{
		{"void", "wait_until_all", "GS_ALL", "GS_BLOCKING"},
		{"size_t", "wait_until_any", "GS_ANY", "GS_BLOCKING"},
		{"size_t", "wait_until_some", "GS_SOME", "GS_BLOCKING"},
		{"int", "test_all", "GS_ALL", "GS_NONBLOCKING"},
		{"size_t", "test_any", "GS_ANY", "GS_NONBLOCKING"},
		{"size_t", "test_some", "GS_SOME", "GS_NONBLOCKING"},
	} {
		indicesParam, indices := "", "NULL"
		if w.quorum == "GS_SOME" {
			indicesParam, indices = "size_t *indices, ", "indices"
		}
		for _, v := range [][3]string{{"", "TYPE cmp_value", "&cmp_value, false"}, {"_vector", "const TYPE *cmp_values", "cmp_values, true"}} {
			waits = append(waits, arrayWait{
				w.result, w.name + v[0],
				fmt.Sprintf("TYPE *ivars, size_t nelems, %sconst int *status, int cmp, %s", indicesParam, v[1]),
				fmt.Sprintf("gs_await(SITE, ivars, nelems, ELEMENT, %s, status, cmp, %s, %s, %s)", indices, v[2], w.quorum, w.completion),
			})
		}
	}
	return waits
}

const (
	buffers      = "TYPE *dest, const TYPE *source, "
	activeSet    = "int PE_start, int logPE_stride, int PE_size, "
	onTeam       = ".team = (uintptr_t)team"
	onActiveSet  = ".active = true, .start = PE_start, .log_stride = logPE_stride, .size = PE_size, .sync = pSync"
	overBuffers  = ".dest = dest, .source = source, .width = WIDTH"
	teamResult   = "return "
	legacyResult = ""
)

// collective is the body of a collective routine, from the fields of struct gs_collective that it sets.
func collective(result, kind string, fields ...string) string {
	return result + "gs_collective(&(struct gs_collective){.site = SITE, .kind = " + kind + ", " + strings.Join(fields, ", ") + "});"
}

func dataMovement() []family {
	families := []family{
		{"void shmem_barrier_all(void)", "gs_barrier(SITE, (uintptr_t)SHMEM_TEAM_WORLD, GS_BARRIER);", 0, false},
		{"void shmem_sync_all(void)", "gs_barrier(SITE, (uintptr_t)SHMEM_TEAM_WORLD, GS_SYNC);", 0, false},
		{"int shmem_team_sync(shmem_team_t team)", "return gs_barrier(SITE, (uintptr_t)team, GS_SYNC);", 0, false},
		{"void shmem_barrier(" + activeSet + "long *pSync)", collective(legacyResult, "GS_BARRIER", onActiveSet), 0, false},
		{"void shmem_sync(" + activeSet + "long *pSync)", collective(legacyResult, "GS_SYNC", onActiveSet), 0, false},
	}
	for _, c := range []struct{ name, kind, params, fields string }{
		{"broadcast", "GS_BROADCAST", "size_t nelems, int PE_root", ".count = nelems, .root = PE_root"},
		{"collect", "GS_COLLECT", "size_t nelems", ".count = nelems"},
		{"fcollect", "GS_FCOLLECT", "size_t nelems", ".count = nelems"},
		{"alltoall", "GS_ALL_TO_ALL", "size_t nelems", ".count = nelems, .dest_stride = 1, .source_stride = 1"},
		{"alltoalls", "GS_ALL_TO_ALL", "ptrdiff_t dst, ptrdiff_t sst, size_t nelems", ".count = nelems, .dest_stride = dst, .source_stride = sst"},
	} {
		families = append(families, family{
			"int shmem_T_" + c.name + "_B(shmem_team_t team, " + buffers + c.params + ")",
			collective(teamResult, c.kind, onTeam, overBuffers, c.fields), rma | bytewise, true,
		}, family{
			"void shmem_" + c.name + "_B(" + buffers + c.params + ", " + activeSet + "long *pSync)",
			collective(legacyResult, c.kind, onActiveSet, overBuffers, c.fields), sizedLegacy, false,
		})
	}
	return families
}

var arithmetic = []struct {
	name, op        string
	team, activeSet typeSet
	halves          bool
}{
	{"and", "GS_BIT_AND", bitwiseReduce, bitwiseToAll, false},
	{"or", "GS_BIT_OR", bitwiseReduce, bitwiseToAll, false},
	{"xor", "GS_BIT_XOR", bitwiseReduce, bitwiseToAll, false},
	{"max", "GS_MAX", orderedReduce, orderedToAll, true},
	{"min", "GS_MIN", orderedReduce, orderedToAll, true},
	{"sum", "GS_SUM", arithmeticReduce, arithmeticToAll, true},
	{"prod", "GS_PRODUCT", arithmeticReduce, arithmeticToAll, false},
}

// teamReduction is a routine that combines count elements over a team.
func teamReduction(name, count, kind, op string, set typeSet) family {
	return family{
		"int " + name + "(shmem_team_t team, " + buffers + "size_t " + count + ")",
		collective(teamResult, kind, onTeam, overBuffers, ".count = "+count, ".element = ELEMENT, .reduction = "+op), set, set != half,
	}
}

func reductions() []family {
	families := []family{
		teamReduction("shmem_T_sum_inscan", "nelems", "GS_INCLUSIVE_SCAN", "GS_SUM", arithmeticReduce),
		teamReduction("shmem_T_sum_exscan", "nelems", "GS_EXCLUSIVE_SCAN", "GS_SUM", arithmeticReduce),
	}
	for _, a := range arithmetic {
		families = append(families, teamReduction("shmem_T_"+a.name+"_reduce", "nreduce", "GS_REDUCE", a.op, a.team), family{
			"void shmem_T_" + a.name + "_to_all(" + buffers + "int nreduce, " + activeSet + "TYPE *pWrk, long *pSync)",
			"(void)pWrk; " + collective(legacyResult, "GS_REDUCE", onActiveSet, overBuffers, ".count = (size_t)nreduce, .element = ELEMENT, .reduction = "+a.op),
			a.activeSet, false,
		})
	}
	return families
}
