- name: shmemx_device_select
  summary: use an accelerator's memory and streams as local buffers and streams
  routines: [shmemx_device_select, shmemx_device_query, shmemx_device_synchronize]
  description: |
    After `shmemx_device_select`, every routine takes that device's memory as a local buffer, and the routines that end in `_nb`
    take its streams. No other PE takes part, and no heap opens. Any thread may call it, as often as it likes. The library works in
    the device's primary or default context, which the vendor's runtime and the frameworks use too.

    A PE has one device until it finalizes. Selecting another is an error.

    `shmemx_device_synchronize` waits until a stream has finished the tasks that it has now. Unlike the vendor's own wait, it
    appears in the report of a stuck job, and `shmemx_cancel` ends it.
  arguments:
    kind: Either `SHMEMX_DEVICE_CUDA` or `SHMEMX_DEVICE_ASCEND`. The query gives `SHMEMX_DEVICE_NONE` if the PE has selected none.
    index: The device's number in this process. `SHMEMX_DEVICE_CURRENT` stands for the selected device, or else the calling thread's, or else 0.
    stream: A stream of the device, NULL for its default stream, or `SHMEMX_NO_STREAM` for no wait. It must not be in a capture.
  returns: |
    0 on success. An error ends the job, unless errors return, and then the result is its code.
  see: [shmemx_device_malloc(3), shmemx_get_error(3)]

- name: shmemx_device_malloc
  summary: allocate symmetric memory on the selected device
  routines: [shmemx_device_malloc, shmemx_device_calloc, shmemx_device_free]
  description: |
    All PEs call these together, with the same arguments, as they call `shmem_malloc`, `shmem_calloc` and `shmem_free`. Each must
    have selected a device, all of one kind. The heap opens at the first allocation, and closes when the PE finalizes. On a GPU it grows
    as needed. On an NPU, and where a GPU's cannot grow, it has `SHMEM_DEVICE_HEAP_SIZE`.

    A block is aligned to 512 bytes. The CPU cannot load from it or store to it, and every routine of the library can. `shmem_ptr`
    gives the address at which this PE's device reaches a peer's block, or NULL.

    The heap is separate from those of `nvshmem_malloc` and `aclshmem_malloc`, which a job may have too. Finish the streams' work
    on a block before it is freed.
  arguments:
    size: The block's bytes, or those of one element for `shmemx_device_calloc`.
    count: The number of elements, which are cleared.
    block: What an allocation returned, or NULL.
  returns: |
    The block, or NULL on all PEs if the size is 0 or any PE cannot allocate. One PE then prints the reason.
  see: [shmemx_device_select(3), shmem_malloc(3)]
