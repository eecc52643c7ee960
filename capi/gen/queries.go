package main

import (
	"fmt"
	"slices"
	"strings"
)

// tableQueries are the routines for which capi/entry/queries.h has a function, named gs_answer_ and the rest of their name.
var tableQueries = []string{
	"shmem_pe_accessible", "shmem_addr_accessible", "shmem_ptr", "shmem_team_ptr",
	"shmem_team_my_pe", "shmem_team_n_pes", "shmem_team_translate_pe",
}

// queryDefinition returns a function that asks Go, and a body that calls it when the table has no answer. Within the body, that
// would make every call save registers.
func (r routine) queryDefinition() (fallback, body string) {
	inGo := routine{result: r.result, params: append(slices.Clone(r.params), param{"struct gs_site ", "site"})}
	name := r.name + "_in_go"
	fallback = fmt.Sprintf("GS_COLD static %s { %s }\n", inGo.signature(name), r.entryIntoGo(r.name, r.argumentsForGo()))
	answer := "gs_answer_" + strings.TrimPrefix(r.name, "shmem_")
	arguments := joinParams(r.params, func(p param) string { return p.name })
	body = fmt.Sprintf("%sanswer; return GS_LIKELY(%s(%s, &answer)) ? answer : %s(%s, %s);", r.result, answer, r.argumentsForGo(), name, arguments, r.site())
	return fallback, body
}
