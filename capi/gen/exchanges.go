package main

import "strings"

// exchanges are the collectives on any buffer. Each parameter sets the field of struct gs_exchange that has its name.
func exchanges() []family {
	const (
		dest, source   = "void *dest, ", "const void *source, "
		count          = "size_t count, "
		dests, sources = "void *const *dests, ", "const void *const *sources, "
		destCounts     = "const size_t *dest_counts, "
		sourceCounts   = "const size_t *source_counts, "
		kind, op, root = "shmemx_type_t type, ", "shmemx_op_t op, ", "int root, "
	)
	var families []family
	for _, row := range []struct{ name, pattern, params string }{
		{"sync", "SYNC", ""},
		{"allreduce", "ALL_REDUCE", dest + source + count + kind + op},
		{"reduce", "REDUCE", dest + source + count + kind + op + root},
		{"reduce_scatter", "REDUCE_SCATTER", dest + source + count + kind + op},
		{"broadcast", "BROADCAST", "void *buffer, " + count + kind + root},
		{"allgather", "ALL_GATHER", dest + source + count + kind},
		{"alltoall", "ALL_TO_ALL", dest + source + count + kind},
		{"allgatherv", "ALL_GATHER_V", dests + destCounts + source + count + kind},
		{"gatherv", "GATHER_V", dests + destCounts + source + count + kind + root},
		{"scatterv", "SCATTER_V", dest + count + sources + sourceCounts + kind + root},
		{"reduce_scatterv", "REDUCE_SCATTER_V", dest + sources + sourceCounts + kind + op},
		{"alltoallv", "ALL_TO_ALL_V", dests + destCounts + sources + sourceCounts + kind},
	} {
		params := strings.TrimSuffix("shmem_team_t team, "+row.params, ", ")
		declaration := "int shmemx_team_" + row.name + "(" + params + ")"
		start := "return gs_exchange(&(struct gs_exchange){.site = SITE, .pattern = GS_TEAM_" + row.pattern + ", " + exchangeFields(params)
		families = append(families,
			family{declaration: declaration, body: start + "});"},
			family{declaration: nonblocking(declaration), body: start + ", .nonblocking = true, .after = (uintptr_t)after, .request = request});"})
	}
	return families
}

func exchangeFields(params string) string {
	return joinParams(parseParams(params), func(p param) string {
		switch p.name {
		case "team":
			return ".team = (uintptr_t)team"
		case "buffer":
			return ".dest = buffer, .source = buffer"
		}
		return "." + p.name + " = " + p.name
	})
}
