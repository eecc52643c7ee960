package main

func devices() []family {
	return []family{
		{declaration: "int shmemx_device_select(int kind, int index)"},
		{declaration: "int shmemx_device_query(int *kind, int *index)"},
		{declaration: "int shmemx_device_synchronize(shmemx_stream_t stream)"},
		{declaration: "void *shmemx_device_malloc(size_t size)"},
		{declaration: "void *shmemx_device_calloc(size_t count, size_t size)"},
		{declaration: "void shmemx_device_free(void *block)"},
	}
}
