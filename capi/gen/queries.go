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

// queryDefinition returns a function that asks Go, two for a profile, and a body that calls them when needed. Within the
// body, they would make every call save registers.
func (r routine) queryDefinition() (helpers, body string) {
	withSite := routine{result: r.result, params: append(slices.Clone(r.params), param{"struct gs_site ", "site"})}
	define := func(attribute, suffix, body string) {
		helpers += fmt.Sprintf("%s static %s { %s }\n", attribute, withSite.signature(r.name+suffix), body)
	}
	call := func(suffix, site string) string {
		return fmt.Sprintf("%s%s(%s, %s)", r.name, suffix, joinParams(r.params, func(p param) string { return p.name }), site)
	}
	const apart = "__attribute__((noinline))"
	answered := fmt.Sprintf("GS_LIKELY(gs_answer_%s(%s, &answer))", strings.TrimPrefix(r.name, "shmem_"), r.argumentsForGo())
	define("GS_COLD", "_in_go", r.entryIntoGo(r.name, r.argumentsForGo()))
	define(apart, "_watched", fmt.Sprintf("%sanswer; GS_WATCH(site, GS_KIND_QUERY, answer = %s ? answer : %s); return answer;", r.result, answered, call("_in_go", "site")))
	define(apart, "_counted", fmt.Sprintf("%sanswer = 0; return GS_WATCH_QUERY(site, %s) ? answer : %s;", r.result, answered, call("_watched", "site")))
	body = fmt.Sprintf("if (GS_WATCHED) { return %s; } %sanswer; return %s ? answer : %s;", call("_counted", r.site()), r.result, answered, call("_in_go", r.site()))
	return helpers, body
}
