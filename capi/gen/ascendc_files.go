package main

import (
	"fmt"
	"strings"
)

// ascendCOutputs returns the headers that go in front of the user's own copy of CANN SHMEM's, by their paths.
func ascendCOutputs() map[string]string {
	return map[string]string{
		"include/ascendc/shmem.h":     render("ascendc.h.tmpl", kernelLayoutAssertions()),
		"include/ascendc/openshmem.h": render("ascendc_openshmem.h.tmpl", undefines()),
	}
}

// kernelLayouts are the structures that ascend/layout.go publishes, as far as the releases that work agree on them.
var kernelLayouts = []layout{
	{name: "aclshmem_device_host_state_t", offsets: `mype@4 npes@8 heap_base@16 host_heap_base@24 p2p_device_heap_base@32
		p2p_host_heap_base@56 topo_list@80 heap_size@16464 team_pools@16472 sync_pool@32856 sync_counter@32864
		core_sync_pool@32872 core_sync_counter@32880 mte_config@32896`},
	{"aclshmem_mte_config_t", 16, "ub_size@8 sync_id@12"},
	{"aclshmemx_team_t", 131160, "start@4 stride@8 size@12 team_idx@16 pe_mapping@88"},
}

func kernelLayoutAssertions() string {
	var out strings.Builder
	for _, l := range hostLayouts {
		fmt.Fprintf(&out, "GOSHMEM_SAME_(%s, sizeof(%[1]s) == %d);\n", l.name, l.size)
	}
	for _, l := range kernelLayouts {
		fmt.Fprintf(&out, "GOSHMEM_SAME_(%s, %s);\n", l.name, l.condition())
	}
	return out.String()
}

// undefines takes back the macros by which CANN SHMEM's host and device headers rename routines of OpenSHMEM.
func undefines() string {
	onDevice := prefixed("shmem_", "aclshmem_", "barrier barrier_all fence quiet int32_atomic_add signal_wait_until")
	var out strings.Builder
	for _, a := range append(conflictingAliases(), onDevice...) {
		fmt.Fprintf(&out, "#undef %s\n", a.name)
	}
	return out.String()
}
