package main

import (
	"cmp"
	"regexp"
	"strings"
)

// family is one row of the routine table: a declaration and its body, written once for all of its types.
//
// In both, T_ is a type's name before the operation and _B its name after it, as in shmem_int_put and shmem_put64:
// each appears only for its kind of type. TYPE, ELEMENT and WIDTH come from the type table, and SITE names the call
// in messages. A declaration whose name contains ctx_? comes with and without a context, which the body calls CTX.
type family struct {
	declaration string
	body        string // empty for a routine that goes straight to the Go function named go_ and the routine's name
	types       typeSet
	generic     bool // also offered as a C11 generic and as C++ overloads, named without the type
}

// routine is one exported function.
type routine struct {
	result, name string
	params       []param
	body         string
	generic      string // the generic that can select it, if any
	hasContext   bool
	cType        cType
}

type param struct{ c, name string }

var (
	declarationPattern = regexp.MustCompile(`^(.*?)(\w+)\((.*)\)$`)
	paramPattern       = regexp.MustCompile(`^(.*?)(\w+|\.\.\.)$`)
)

func expand(families []family) []routine {
	var routines []routine
	for _, f := range families {
		for _, t := range f.rows() {
			routines = append(routines, f.instances(t)...)
		}
	}
	return routines
}

// instances returns the routine for a type, and its form with a context if it has one.
func (f family) instances(t cType) []routine {
	routines := []routine{f.instance(t, false)}
	if strings.Contains(f.declaration, "ctx_?") {
		routines = append(routines, f.instance(t, true))
	}
	return routines
}

// untypedName is the family's name without a context, type or size.
func (f family) untypedName() string {
	untyped := strings.NewReplacer("ctx_?", "", "T_", "", "_B", "").Replace(f.declaration)
	return declarationPattern.FindStringSubmatch(untyped)[2]
}

func (f family) rows() []cType {
	if f.types == 0 {
		return []cType{{}}
	}
	var rows []cType
	for _, t := range types {
		if t.sets&f.types != 0 {
			rows = append(rows, t)
		}
	}
	return rows
}

func (f family) instance(t cType, withContext bool) routine {
	prefix, suffix, contextName, context := t.name+"_", "", "", "SHMEM_CTX_DEFAULT"
	if t.c == "void" {
		prefix, suffix = "", t.name
	}
	if withContext {
		contextName, context = "ctx_", "ctx"
	}
	words := []string{"TYPE", t.c, "ELEMENT", t.element, "WIDTH", cmp.Or(t.width, "sizeof("+t.c+")")}
	names := strings.NewReplacer(append(words, "ctx_?", contextName, "T_", prefix, "_B", suffix)...)
	parts := declarationPattern.FindStringSubmatch(names.Replace(f.declaration))
	r := routine{result: parts[1], name: parts[2], params: parseParams(parts[3]), hasContext: withContext, cType: t}
	if withContext {
		r.params = append([]param{{"shmem_ctx_t ", "ctx"}}, r.params...)
	}
	r.body = strings.NewReplacer(append(words, "(SITE, CTX", "("+r.site()+", (uintptr_t)"+context, "SITE", r.site())...).Replace(f.body)
	if f.generic && t.c != "void" {
		r.generic = f.untypedName()
	}
	return r
}

func parseParams(list string) []param {
	var params []param
	for text := range strings.SplitSeq(list, ", ") {
		if text != "void" {
			parts := paramPattern.FindStringSubmatch(text)
			params = append(params, param{parts[1], parts[2]})
		}
	}
	return params
}

func (r routine) site() string { return `GS_SITE("` + r.name + `")` }

// twin is the name that a profiler calls from its own definition of the routine.
func (r routine) twin() string { return "p" + r.name }

func (r routine) signature(name string) string {
	list := joinParams(r.params, func(p param) string { return p.c + p.name })
	return r.result + name + "(" + cmp.Or(list, "void") + ")"
}

func joinParams(params []param, spell func(param) string) string {
	texts := make([]string, len(params))
	for i, p := range params {
		texts[i] = spell(p)
	}
	return strings.Join(texts, ", ")
}
