package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
)

// releaseMacros lets a program tell this library and its release from others.
func releaseMacros(release string) string {
	var major, minor, patch int
	if _, err := fmt.Sscanf(release, "%d.%d.%d", &major, &minor, &patch); err != nil {
		log.Fatalf("the release %q is not three numbers: %v", release, err)
	}
	return defines([]alias{
		{"GOSHMEM_MAJOR_VERSION", strconv.Itoa(major)},
		{"GOSHMEM_MINOR_VERSION", strconv.Itoa(minor)},
		{"GOSHMEM_PATCH_VERSION", strconv.Itoa(patch)},
		{"GOSHMEM_VERSION", strconv.Itoa(major*10000 + minor*100 + patch)},
	})
}

// declarations lists each section's prototypes under the names that nameOf gives.
func declarations(sections []section, nameOf func(routine) string) string {
	var out strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&out, "\n/* %s */\n", s.title)
		for _, r := range expand(s.families) {
			fmt.Fprintf(&out, "%s;\n", r.signature(nameOf(r)))
		}
	}
	return out.String()
}

// generic is the routines behind one type-generic name, one for each distinct C type.
type generic struct {
	name               string
	plain, withContext []routine
}

func genericsOf(sections []section) []*generic {
	var generics []*generic
	for _, r := range routinesOf(sections) {
		if r.generic == "" {
			continue
		}
		i := slices.IndexFunc(generics, func(g *generic) bool { return g.name == r.generic })
		if i < 0 {
			i, generics = len(generics), append(generics, &generic{name: r.generic})
		}
		choices := &generics[i].plain
		if r.hasContext {
			choices = &generics[i].withContext
		}
		base := func(r routine) string { return cmp.Or(r.cType.base, r.cType.name) }
		if !slices.ContainsFunc(*choices, func(other routine) bool { return base(other) == base(r) }) {
			*choices = append(*choices, r)
		}
	}
	return generics
}

// selector is the position of the parameter whose type selects the routine: the first after any handle.
func (r routine) selector() int {
	return slices.IndexFunc(r.params, func(p param) bool { return strings.HasSuffix(p.c, "*") })
}

func associations(routines []routine) string {
	var list []string
	for _, r := range routines {
		pointer := r.params[r.selector()].c
		list = append(list, pointer+": "+r.name)
		if writable, isConst := strings.CutPrefix(pointer, "const "); isConst {
			list = append(list, writable+": "+r.name)
		}
	}
	return strings.Join(list, ", \\\n    ")
}

func c11Generics(sections []section) string {
	var out strings.Builder
	for _, g := range genericsOf(sections) {
		fmt.Fprintf(&out, "#define %s(...) _Generic(SHMEM_ARG%d_(__VA_ARGS__, 0), \\\n    ", g.name, g.plain[0].selector())
		if g.withContext != nil {
			// The inner selection is compiled for calls without a context too, and so needs a default.
			fmt.Fprintf(&out, "shmem_ctx_t: _Generic(SHMEM_ARG1_(__VA_ARGS__, 0), \\\n    %s, \\\n    default: SHMEM_NO_ROUTINE_), \\\n    ", associations(g.withContext))
		}
		fmt.Fprintf(&out, "%s)(__VA_ARGS__)\n", associations(g.plain))
	}
	return out.String()
}

func overloads(sections []section) string {
	routines := routinesOf(sections)
	var out strings.Builder
	for _, g := range genericsOf(sections) {
		// One name, shmem_wait_until, is also a C function, which then serves as the overload for its type.
		same := slices.IndexFunc(routines, func(r routine) bool { return r.name == g.name })
		for _, r := range slices.Concat(g.plain, g.withContext) {
			if same < 0 || !slices.Equal(routines[same].params, r.params) {
				arguments := joinParams(r.params, func(p param) string { return p.name })
				fmt.Fprintf(&out, "SHMEM_INLINE_ %s { return %s(%s); }\n", r.signature(g.name), r.name, arguments)
			}
		}
	}
	return out.String()
}
