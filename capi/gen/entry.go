package main

import (
	"fmt"
	"slices"
	"strings"
)

// definitions writes the entry points of a section. Each is defined under its profiling name, and its public name
// is a weak alias that a tool may replace.
func definitions(s section) string {
	var out strings.Builder
	for _, r := range expand(s.families) {
		helpers, body := "", r.definition()
		if slices.Contains(tableQueries, r.name) {
			helpers, body = r.queryDefinition()
		}
		fmt.Fprintf(&out, "\n%s%s { %s }\n", helpers, r.signature(r.twin()), body)
		fmt.Fprintf(&out, "%s __attribute__((weak, alias(%q)));\n", r.signature("("+r.name+")"), r.twin())
	}
	return out.String()
}

// cleanUps are the routines that exit handlers and destructors call.
var cleanUps = []string{
	"shmem_finalize", "shmem_free", "shmem_team_destroy", "shmem_ctx_destroy", "shmemx_device_free",
	"aclshmem_finalize", "aclshmemx_finalize", "aclshmemx_free", "aclshmem_team_destroy",
	"gpu_finalize", "gpu_free", "gpu_destroy", "gpu_unregister", "gpu_unregister_all", "gpu_unregister_symmetric", "gpu_unload",
}

// definition is the routine's body. A body of "=name" forwards to the Go function of another routine, and one
// of "=name(arguments)" does so with those arguments.
func (r routine) definition() string {
	target, shared := strings.CutPrefix(r.body, "=")
	if !shared && r.body != "" {
		return r.body
	}
	if !shared {
		target = r.name
	}
	target, arguments, given := strings.Cut(strings.TrimSuffix(target, ")"), "(")
	if !given {
		arguments = r.argumentsForGo()
	}
	start := earlyAnswers[target] + "struct gs_site site = " + r.site() + "; "
	if cleans := slices.Contains(cleanUps, target); cleans && r.result == "void " {
		start = "if (gs_departed()) { return; } " + start
	} else if cleans {
		start = "if (gs_departed()) { return 0; } " + start
	}
	return start + r.entryIntoGo(target, arguments)
}

// entryIntoGo is the statements that call a Go function with the variable site and some arguments, and return its result.
func (r routine) entryIntoGo(target, arguments string) string {
	call := "go_" + target + strings.TrimSuffix("(&site, "+arguments, ", ") + "); gs_leave();"
	if r.result == "void " {
		return "gs_enter(site); " + call
	}
	return "gs_enter(site); " + r.result + "result = " + call + " return result;"
}

func (r routine) argumentsForGo() string {
	return joinParams(r.params, func(p param) string { return "(" + strings.TrimSpace(forGo(p.c)) + ")" + p.name })
}

// forGo is a parameter's type as Go receives it. Handles are small numbers, which Go must never see as pointers.
func forGo(c string) string {
	switch {
	case strings.HasSuffix(c, "*"):
		return "void *"
	case c == "shmem_team_t ", c == "shmem_ctx_t ", c == "aclshmem_stream_t ", c == "shmemx_stream_t ", c == "shmemx_request_t ":
		return "uintptr_t "
	case c == "shmemx_type_t ", c == "shmemx_op_t ":
		return "int "
	}
	return c
}

// forwarded declares the Go functions behind routines without a body, so that the compiler holds both sides to one signature.
func forwarded(sections []section) string {
	var out strings.Builder
	for _, r := range routinesOf(sections) {
		if r.body == "" {
			params := append([]param{{"struct gs_site *", "site"}}, r.params...)
			for i := 1; i < len(params); i++ {
				params[i].c = forGo(params[i].c)
			}
			fmt.Fprintf(&out, "%s;\n", routine{result: forGo(r.result), params: params}.signature("go_"+r.name))
		}
	}
	return out.String()
}

func exportList(sections []section) string {
	var out strings.Builder
	for _, r := range routinesOf(sections) {
		fmt.Fprintf(&out, "    %s;\n    %s;\n", r.name, r.twin())
	}
	return out.String()
}
