- name: shmem_malloc
  summary: allocate symmetric memory
  routines: [shmem_malloc, shmem_calloc, shmem_align, shmem_malloc_with_hints]
  deprecated: [shmalloc, shmemalign]
  description: |
    All PEs make the call with the same arguments, and each gets its own copy of a new symmetric block. The call ends with a
    barrier, so the block can be accessed on any PE as soon as it returns. A size of 0 gives NULL, with no barrier.

    `shmem_calloc` fills the block with zeroes, and the others leave its contents open. Every block is aligned to at least 64
    bytes.

    The heap needs no size in advance. It grows as far as the host's memory allows, or up to `SHMEM_SYMMETRIC_SIZE` if that is set.
  arguments:
    hints: 0, or a sum of `SHMEM_MALLOC_ATOMICS_REMOTE` and `SHMEM_MALLOC_SIGNAL_REMOTE`. It changes nothing, since the whole heap suits every operation.
  returns: |
    The caller's copy of the block. If any PE has no room, all get NULL, one prints the reason, and the job goes on.
  diagnostics: |
    These end the job with a message:

    - The PEs pass different sizes or alignments, or one is in another collective call.
    - `alignment` is not a power of two.
  see: [shmem_free(3), shmem_realloc(3), shmemx_query_heap(3), aclshmem_malloc(3)]

- name: shmem_realloc
  summary: change the size of a symmetric block
  routines: [shmem_realloc]
  deprecated: [shrealloc]
  description: |
    All PEs make the call, for the same block and size. It begins and ends with a barrier. The block may move, and each
    PE's copy keeps its contents as far as the smaller size reaches. Complete the operations of other contexts on it first.

    With `ptr` NULL this is `shmem_malloc`, and with `size` 0 it is `shmem_free`.
  arguments:
    ptr: What a symmetric allocation returned, or NULL.
  returns: |
    The block's address from now on. If any PE has no room, all get NULL, one prints the reason, and the old block stays as it was.
  diagnostics: |
    These end the job with a message:

    - The PEs pass different blocks or sizes.
    - `ptr` is not the start of a block that is allocated.
  see: [shmem_malloc(3), shmem_free(3)]

- name: shmem_free
  summary: release a symmetric block
  routines: [shmem_free]
  deprecated: [shfree]
  description: |
    All PEs make the call, each with its copy of the same block. It begins with a barrier, so no PE loses its copy while
    another still uses it on the default context. Complete the operations of other contexts first.
  arguments:
    ptr: What a symmetric allocation returned. NULL is ignored, with no barrier.
  diagnostics: |
    These end the job with a message:

    - The block was freed already.
    - `ptr` points into the middle of a block, or not into a symmetric heap.
    - The PEs pass different blocks.
  see: [shmem_malloc(3)]
