package main

import "strings"

func requests() []family {
	return []family{
		{declaration: "int shmemx_request_test(shmemx_request_t request, double seconds)"},
		{declaration: "int shmemx_request_wait(shmemx_request_t *request, shmemx_status_t *status)"},
		{declaration: "void shmemx_request_cancel(shmemx_request_t request)"},
		{declaration: "int shmemx_team_set_timeout(shmem_team_t team, double seconds)"},
		{declaration: "int shmemx_team_destroy_nb(shmem_team_t team, shmemx_request_t *request)"},
	}
}

// nonblocking returns the declaration of a routine's _nb form.
func nonblocking(declaration string) string {
	name, params, _ := strings.Cut(strings.TrimSuffix(declaration, ")"), "(")
	return name + "_nb(" + params + ", shmemx_stream_t after, shmemx_request_t *request)"
}
