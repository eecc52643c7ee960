package main

import (
	"fmt"
	"hash/fnv"
	"log"
	"slices"
	"strings"
)

// gpuServices is what libnvshmem_host asks of libshmem, which may export no name of NVSHMEM's: another copy of that
// library can be in the process. Each is exported as goshmem_ and its name, and takes the call's site first.
func gpuServices() []section {
	const (
		config   = "const nvshmem_team_config_t *%[1]sconfig, long %[1]smask, nvshmem_team_t *%[1]steam"
		occupied = "(const char *failure, int per_multiprocessor, "
	)
	families := []family{
		{declaration: "int gpu_my_pe(void)", body: "return gs_identity(site)->rank;"},
		{declaration: "int gpu_n_pes(void)", body: "return gs_identity(site)->size;"},
		{declaration: "void gpu_global_exit(int status)", body: "gs_global_exit(status);"},
		{declaration: "void gpu_add_module(struct goshmem_module *module)", body: "gs_add_module(module);"},
		{declaration: "void gpu_remove_module(struct goshmem_module *module)", body: "gs_remove_module(module);"},
	}
	for _, declaration := range []string{
		"uint64_t gpu_perform(struct goshmem_operation *operation)",
		"int gpu_enqueue(struct goshmem_operation *operation, uintptr_t stream)",
		"bool gpu_require(bool has_results)",
		"int gpu_init(unsigned int flags, nvshmemx_init_attr_t *attributes, int requested, int *provided)",
		"int gpu_init_status(void)",
		"void gpu_query_thread(int *provided)",
		"void gpu_finalize(void)",
		"int gpu_get_uniqueid(nvshmemx_uniqueid_t *id)",
		"int gpu_set_uniqueid(int rank, int size, const nvshmemx_uniqueid_t *id, nvshmemx_init_attr_t *attributes)",
		"int gpu_set_communicator(void *communicator, nvshmemx_init_attr_t *attributes)",
		"void *gpu_align(size_t alignment, size_t size)",
		"void *gpu_calloc(size_t count, size_t size)",
		"void gpu_free(void *block)",
		"void *gpu_ptr(const void *address, int pe)",
		"int gpu_register(void *buffer, size_t size)",
		"int gpu_unregister(void *buffer)",
		"void gpu_unregister_all(void)",
		"void *gpu_register_symmetric(void *buffer, size_t size)",
		"int gpu_unregister_symmetric(void *block, size_t size)",
		"int gpu_load(uintptr_t code, bool is_library)",
		"int gpu_unload(uintptr_t code)",
		"int gpu_team_my_pe(nvshmem_team_t team)",
		"int gpu_team_n_pes(nvshmem_team_t team)",
		"int gpu_translate_pe(nvshmem_team_t from, int member, nvshmem_team_t to)",
		"void gpu_team_config(nvshmem_team_t team, nvshmem_team_config_t *config)",
		"int gpu_split(nvshmem_team_t parent, int start, int stride, int size, " + fmt.Sprintf(config, "") + ")",
		"int gpu_split_2d(nvshmem_team_t parent, int row_length, " + fmt.Sprintf(config, "x_") + ", " + fmt.Sprintf(config, "y_") + ")",
		"void gpu_destroy(nvshmem_team_t team)",
		"int gpu_resident_blocks" + occupied + "int *blocks)",
		"int gpu_admit_launch" + occupied + "uint64_t blocks, int *resident)",
		"int gpu_fail_launch(const char *failure)",
	} {
		families = append(families, family{declaration: declaration})
	}
	return []section{{families: families}}
}

// gpuEnums are the constants that kernels take from Go.
var gpuEnums = []sharedConstants{
	elements,
	reductionOps,
	{"impl/memory/atomic.go", "AtomicOp", ""},
	{"impl/ivar/condition.go", "Quorum", ""},
	{"impl/collective/call.go", "Kind", ""},
}

// gpuRoutine is a routine of NVSHMEM's, with its bodies.
type gpuRoutine struct {
	routine
	host, kernel string
}

func gpuRoutines() []gpuRoutine {
	var routines []gpuRoutine
	for _, f := range nvshmem() {
		for _, t := range (family{types: f.types}).rows() {
			if slices.Contains(strings.Fields(f.without), t.name) {
				continue
			}
			host := family{declaration: f.declaration, body: f.host}.instance(t, false)
			kernel := family{declaration: f.declaration, body: f.kernel}.instance(t, false)
			words := strings.NewReplacer("ROUTINE", fmt.Sprintf("%#08xu", nameHash(host.name)), "NAMED", "GS_SITE", "GS_SITE", "GS_SITE", "GS_", "GOSHMEM_")
			routines = append(routines, gpuRoutine{host, words.Replace(host.body), words.Replace(kernel.body)})
		}
	}
	return routines
}

// nameHash stands for a routine's name in kernels. Unlike a number in a list, it stays the same in every release.
func nameHash(name string) uint32 {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return hash.Sum32()
}

// listing is the routine's line in the public header.
func (r gpuRoutine) listing() string {
	start := strings.TrimSpace(r.result) + ", " + r.name + ", " + strings.TrimPrefix(r.signature(""), r.result)
	switch {
	case r.kernel == "":
		return "GOSHMEM_HOST(" + start + ")\n"
	case r.host == "":
		return "GOSHMEM_KERNEL(" + start + ", " + r.kernel + ")\n"
	}
	return "GOSHMEM_BOTH(" + start + ", (" + joinParams(r.params, func(p param) string { return p.name }) + "), " + r.kernel + ")\n"
}

// nvshmemOutputs returns the generated files of NVSHMEM's interface by their paths.
func nvshmemOutputs() map[string]string {
	var listed, listedForCxx, defined, names strings.Builder
	byHash := map[uint32]string{}
	for _, r := range gpuRoutines() {
		if other, taken := byHash[nameHash(r.name)]; taken {
			log.Fatalf("%s and %s have the same hash", r.name, other)
		}
		byHash[nameHash(r.name)] = r.name
		names.WriteString(r.name + "\n")
		if r.cType.sets&gpuHalf != 0 {
			listedForCxx.WriteString(r.listing())
		} else {
			listed.WriteString(r.listing())
		}
		if r.host != "" {
			fmt.Fprintf(&defined, "%s { %s }\n", r.signature(r.name), r.host)
		}
	}
	prototypes, definitions := serviceEntries()
	return map[string]string{
		"cuda/include/goshmem/routines.h": notice + listed.String() + "#ifdef __cplusplus /* C has no 16-bit reals */\n" + listedForCxx.String() + "#endif\n",
		"cuda/include/goshmem/enums.h":    strings.ReplaceAll(enums(gpuEnums...), " GS_", " GOSHMEM_"),
		"cuda/gpu/routines.txt":           names.String(),
		"capi/nvshmem/host/z_routines.c":  notice + "#include \"host.h\"\n\n" + defined.String(),
		"capi/entry/gpu.h":                render("gpu.h.tmpl", map[string]string{"Services": prototypes, "Forwarded": forwarded(gpuServices())}),
		"capi/entry/z_gpu.c":              notice + "#include \"gpu.h\"\n#include \"modules.h\"\n#include \"watched.h\"\n" + definitions,
	}
}

func serviceEntries() (prototypes, definitions string) {
	for _, r := range routinesOf(gpuServices()) {
		body := strings.Replace(r.definition(), "struct gs_site site = "+r.site()+"; ", "", 1)
		r.params = append([]param{{"struct gs_site ", "site"}}, r.params...)
		prototypes += r.signature("goshmem_"+r.name) + ";\n"
		definitions += fmt.Sprintf("\n%s { (void)site; %s }\n", r.signature("goshmem_"+r.name), body)
	}
	return prototypes, definitions
}

func gpuExports() string {
	var out strings.Builder
	for _, r := range routinesOf(gpuServices()) {
		fmt.Fprintf(&out, "    goshmem_%s;\n", r.name)
	}
	return out.String()
}
