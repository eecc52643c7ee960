package main

// lifecycleFamilies serve a PE that lives in an interpreter, or in another program that is more than the job.
func lifecycleFamilies() []family {
	return []family{
		{declaration: "int shmemx_get_uniqueid_for_host(shmemx_uniqueid_t *id, const char *host)"},
		{declaration: "int shmemx_init_flags(const shmemx_uniqueid_t *id, int my_pe, int n_pes, int requested, unsigned flags)"},
		{declaration: "int shmemx_cancel_on_signal(int signal)"},
		{declaration: "void *shmemx_keep_mapped(const void *address, size_t size, int pe)"},
		{declaration: "int shmemx_prepare_finalize(int together)"},
	}
}
