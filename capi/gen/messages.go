package main

func messages() []family {
	const (
		send    = "int shmemx_send(shmem_team_t team, const void *source, size_t count, shmemx_type_t type, int pe, int tag"
		receive = "int shmemx_recv(shmem_team_t team, void *dest, size_t count, shmemx_type_t type, int pe, int tag"
	)
	return []family{
		{declaration: send + ")"},
		{declaration: nonblocking(send + ")")},
		{declaration: receive + ", shmemx_status_t *status)"},
		{declaration: nonblocking(receive + ")")},
		{declaration: "int shmemx_team_create(shmem_team_t parent, const int *members, int n_members, int tag, shmem_team_t *new_team)"},
	}
}
