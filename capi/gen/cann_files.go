package main

import (
	"fmt"
	"regexp"
	"strings"
)

// clashRemedy follows each name of CANN's that has no prefix. It is short, since compilers cut lines to the terminal's width.
const clashRemedy = "/* Clash? Use -DSHMEM_NO_ACLSHMEM */"

var unprefixedPrototype = regexp.MustCompile(`(?m)^\w+ util_.*;$`)

// cannOutputs returns the generated files of CANN's interface by their paths.
func cannOutputs() map[string]string {
	const heapChoice = "aclshmem_mem_type_t mem_type"
	prototypes := declarations(cann(), func(r routine) string { return r.name })
	prototypes = unprefixedPrototype.ReplaceAllString(prototypes, "$0 "+clashRemedy)
	files := map[string]string{
		"include/aclshmem.h": render("aclshmem.h.tmpl", map[string]string{
			"Layouts":      layoutAssertions(),
			"TypeLists":    typeListMacros(),
			"Declarations": strings.ReplaceAll(prototypes, heapChoice, heapChoice+" ACLSHMEM_DEFAULT_(DEVICE_SIDE)"),
			"Aliases":      defines(harmlessAliases()),
			"Remedy":       clashRemedy,
		}),
		"include/aclshmem_unless_SHMEM_NO_ACLSHMEM.h": render("aclshmem_optional.h.tmpl", nil),

		"include/cann/shmem.h": render("cann.h.tmpl", defines(conflictingAliases())),
		"capi/entry/cann.h":    render("cann_forwarded.h.tmpl", forwarded(cann())),
	}
	for _, s := range cann() { // CANN has no profiling names
		entries := notice + "#include \"../../include/shmem.h\"\n#include \"cann.h\"\n#include \"early.h\"\n#include \"watched.h\"\n"
		for _, r := range expand(s.families) {
			entries += fmt.Sprintf("\n%s { %s }\n", r.signature(r.name), r.definition())
		}
		files["capi/entry/z_"+s.file+".c"] = entries
	}
	// Some programs include the parts of CANN's shmem.h by name.
	for part := range strings.FieldsSeq(`host/shmem_host_def.h host/init/shmem_host_init.h host/mem/shmem_host_heap.h
		host/team/shmem_host_team.h host/utils/shmem_log.h host/data_plane/shmem_host_rma.h host/data_plane/shmem_host_so.h
		host/data_plane/shmem_host_p2p_sync.h host/data_plane/shmem_host_cc.h host_device/shmem_common_types.h`) {
		files["include/cann/"+part] = notice + `#include "` + strings.Repeat("../", strings.Count(part, "/")) + "shmem.h\"\n"
	}
	return files
}

func cannExports() string {
	var out strings.Builder
	for _, r := range routinesOf(cann()) {
		fmt.Fprintf(&out, "    %s;\n", r.name)
	}
	return out.String()
}

// layout is a structure's size, unless that is 0, and the offsets of some fields, written as field@offset.
type layout struct {
	name    string
	size    int
	offsets string
}

// hostLayouts are CANN's sizes and offsets, which kernels and built programs share.
var hostLayouts = []layout{
	{"aclshmem_init_optional_attr_t", 24, "data_op_engine_type@4 shm_init_timeout@8 shm_create_timeout@12 control_operation_timeout@16 sockFd@20"},
	{"aclshmemx_init_attr_t", 120, "n_pes@4 ip_port@8 local_mem_size@72 option_attr@80 comm_args@104 instance_id@112"},
	{"aclshmemx_uniqueid_t", 136, "my_pe@4 n_pes@8 internal@12"},
	{"aclshmem_team_config_t", 64, "num_contexts@4 uniqueid@8 padding@16"},
	{"aclshmem_handle_t", 4, ""},
	{"aclshmem_instance_ctx", 16, "instance@8"},
	{"aclshmem_prof_block_t", 16384, "cycles@8192"},
	{"aclshmem_prof_pe_t", 1048584, "block_prof@8"},
}

// condition is a C expression that holds if the structure has this layout.
func (l layout) condition() string {
	var terms []string
	if l.size != 0 {
		terms = append(terms, fmt.Sprintf("sizeof(%s) == %d", l.name, l.size))
	}
	for place := range strings.FieldsSeq(l.offsets) {
		field, offset, _ := strings.Cut(place, "@")
		terms = append(terms, fmt.Sprintf("offsetof(%s, %s) == %s", l.name, field, offset))
	}
	return strings.Join(terms, "\n    && ")
}

func layoutAssertions() string {
	var out strings.Builder
	for _, l := range hostLayouts {
		fmt.Fprintf(&out, "ACLSHMEM_ASSERT_(%s, %s);\n", l.name, l.condition())
	}
	return out.String()
}

// typeListMacros apply a program's macro to each type or size of a family. The order is CANN's, which has char last.
func typeListMacros() string {
	var out strings.Builder
	for _, list := range []struct {
		name  string
		types typeSet
	}{{"ACLSHMEM_TYPE_FUNC", cannRMA}, {"ACLSHMEM_P2P_SYNC_TYPE_FUNC", cannWait}, {"ACLSHMEM_SIZE_FUNC", sized}} {
		var calls, last []string
		for _, t := range (family{types: list.types}).rows() {
			switch t.c {
			case "void":
				calls = append(calls, fmt.Sprintf("FUNC(%s)", t.name))
			case "char":
				last = append(last, "FUNC(char, char)")
			default:
				calls = append(calls, fmt.Sprintf("FUNC(%s, %s)", t.name, t.c))
			}
		}
		fmt.Fprintf(&out, "#ifndef %s\n#define %[1]s(FUNC) \\\n    %s\n#endif\n", list.name, strings.Join(append(calls, last...), "; \\\n    "))
	}
	return out.String()
}

// alias is a macro that gives a routine or type a second name.
type alias struct{ name, target string }

func defines(aliases []alias) string {
	var out strings.Builder
	for _, a := range aliases {
		fmt.Fprintf(&out, "#define %s %s\n", a.name, a.target)
	}
	return out.String()
}

// prefixed pairs the names that differ only in their prefixes.
func prefixed(namePrefix, targetPrefix, rests string) []alias {
	var aliases []alias
	for rest := range strings.FieldsSeq(rests) {
		aliases = append(aliases, alias{namePrefix + rest, targetPrefix + rest})
	}
	return aliases
}

// harmlessAliases are CANN's shmem_* names that OpenSHMEM does not have.
func harmlessAliases() []alias {
	aliases := []alias{
		{"shmem_mte_set_ub_params", "aclshmemx_set_mte_config"},
		{"shmem_rdma_set_ub_params", "aclshmemx_set_rdma_config"},
		{"shmemx_get_ffts_config", "util_get_ffts_config"},
	}
	aliases = append(aliases, prefixed("shmem_", "aclshmem_", "error_code_t transport_t init_optional_attr_t decrypt_handler")...)
	aliases = append(aliases, prefixed("shmem_", "aclshmemx_", `init_attr_t init_status_t uniqueid_t init_attr init_status get_uniqueid
		set_attr_uniqueid_args set_conf_store_tls set_config_store_tls_key set_extern_logger set_log_level handle_wait
		signal_op_on_stream signal_wait_until_on_stream`)...)
	aliases = append(aliases, prefixed("shmemx_", "aclshmemx_", `bootstrap_t finalize putmem_on_stream getmem_on_stream
		quiet_on_stream barrier_on_stream barrier_all_on_stream`)...)
	for _, t := range (family{types: cannRMA}).rows() {
		aliases = append(aliases, prefixed("shmem_put_"+t.name+"_mem_", "aclshmem_"+t.name+"_put_", "nbi signal signal_nbi")...)
		aliases = append(aliases,
			alias{"shmem_put_" + t.name + "_mem", "aclshmem_" + t.name + "_put"},
			alias{"shmem_get_" + t.name + "_mem", "aclshmem_" + t.name + "_get"},
			alias{"shmem_get_" + t.name + "_mem_nbi", "aclshmem_" + t.name + "_get_nbi"})
	}
	return aliases
}

// conflictingAliases are CANN's shmem_* names that are also routines of OpenSHMEM.
func conflictingAliases() []alias {
	aliases := prefixed("shmem_", "aclshmem_", `finalize global_exit info_get_version info_get_name my_pe n_pes malloc calloc
		align free ptr team_split_strided team_split_2d team_translate_pe team_destroy team_my_pe team_n_pes team_get_config
		putmem getmem putmem_nbi getmem_nbi`)
	aliases = append(aliases, prefixed("shmem_", "aclshmemx_", "putmem_signal putmem_signal_nbi")...)
	for _, t := range (family{types: cannRMA}).rows() {
		aliases = append(aliases, prefixed("shmem_"+t.name, "aclshmem_"+t.name, "_p _g")...)
	}
	return aliases
}
