- name: shmemx_init_uniqueid
  summary: start a job without a launcher
  routines: [shmemx_get_uniqueid, shmemx_init_uniqueid]
  description: |
    One process calls `shmemx_get_uniqueid`, and the program copies the id's 128 bytes to the others by any means. Then all of
    them, the first included, call `shmemx_init_uniqueid` in place of `shmem_init_thread`. They connect to the process that made the id.

    The id holds the job's secret, so keep it from other users. `SHMEM_UID_SOCK_IFNAME` chooses the network interface, and
    `SHMEM_BOOTSTRAP_TIMEOUT` limits the wait for the others.
  arguments:
    id: The id, which the first routine writes and the second reads.
    provided: Receives the thread level that is in force, unless it is NULL.
  returns: |
    0 on success. After a failure they print the cause and return 1, and the process goes on.
  see: [shmem_init(3), shmem_finalize(3)]

- name: shmemx_get_error
  summary: get errors back instead of ending the job, and cancel waits
  routines: [shmemx_set_error_mode, shmemx_get_error, shmemx_cancel]
  description: |
    By default an error ends the job with a message. After `shmemx_set_error_mode`(`SHMEMX_ERRORS_RETURN`), which may come before
    `shmem_init` and holds for the whole process, a routine that fails prints nothing and returns non-zero, NULL or a zero value.

    `shmemx_get_error` gives the calling thread's first error since it last asked. The message is the one that would have been
    printed. The code says what still works:

    - `SHMEMX_ERR_ARGUMENT`: nothing has happened, and the PE works on.
    - `SHMEMX_ERR_MISMATCH`: the members of a team made different calls. Every member has the error, and the team works on.
    - `SHMEMX_ERR_TIMEOUT`: a wait outlasted `SHMEM_TIMEOUT`, or is part of a deadlock. If it was in a collective, that team's later collectives fail at once. All else works on.
    - `SHMEMX_ERR_CANCELLED`: the same, after `shmemx_cancel`.
    - `SHMEMX_ERR_PE_FAILED`: a PE has died or cannot be reached. Every later wait fails.
    - `SHMEMX_ERR_SYSTEM`: memory or another resource is short, or the kernel, the network or a device has failed.

    `shmemx_cancel` makes the calls that this process's threads are in stop waiting. Later calls are not affected. Any thread may call
    it, also from a signal handler.
  arguments:
    mode: Either `SHMEMX_ERRORS_FATAL` or `SHMEMX_ERRORS_RETURN`.
    message: Receives the message, or an empty string, unless it is NULL.
    size: The room at `message`. A longer message is cut, and always ends in NUL.
  returns: |
    `shmemx_get_error` returns the error's code, or 0 if there has been none.
  see: [shmem_init(3), shmem_finalize(3)]

- name: shmemx_query_heap
  summary: ask how large the symmetric heap can grow, and how much is in use
  routines: [shmemx_query_heap]
  description: |
    Describes the caller's symmetric heap in host memory. No other PE takes part. The PEs of a host share its memory with each
    other and with other programs, so an allocation can fail below the capacity.
  arguments:
    capacity: Receives the bytes that the heap can grow to, unless it is NULL.
    allocated: Receives the bytes in its live blocks, unless it is NULL.
  see: [shmem_malloc(3)]

- name: shmemx_keep_mapped
  summary: keep symmetric memory mapped after the job has ended
  routines: [shmemx_keep_mapped]
  description: |
    Is `shmem_ptr` for a range of a heap that is to stay valid after `shmem_finalize`, as a language needs whose arrays may outlive
    the job. No other PE takes part. Afterwards the pages are ordinary shared memory, which a later job does not reuse.

    The program may release the pages that the range touches with `munmap`. A PE's heap gives its memory back when no process maps
    any of it. A heap in device memory is kept as a whole, until the process exits.
  arguments:
    address: The symmetric address of the range.
    size: Its length in bytes, at least 1.
    pe: The PE whose copy is meant, which may be the caller.
  returns: |
    The address of that copy in this process, or NULL if it is not mapped.
  see: [shmem_ptr(3), shmem_finalize(3), munmap(2)]

- name: shmemx_prepare_finalize
  summary: end a PE's operations while their results can still be read
  routines: [shmemx_prepare_finalize]
  description: |
    Does the first half of the last `shmem_finalize`, and matches that routine on other PEs. Afterwards every request has ended, by
    itself or cancelled, and `shmemx_request_wait` gives its result. Only the request routines and `shmem_finalize` may follow.

    After `SHMEMX_ERR_MISMATCH` or `SHMEMX_ERR_ARGUMENT` the job goes on. While several initialisations are unmatched, the routine
    only waits for the requests of `SHMEM_TEAM_WORLD`.
  arguments:
    together: |
      Matters only with `SHMEMX_INIT_REPORT_FAILURES`. Unless it is 0, the call waits for the requests of `SHMEM_TEAM_WORLD`, and
      then until every other PE has finalized or exited, or one has died.
  returns: |
    0, or a `SHMEMX_ERR_` code.
  see: [shmem_finalize(3), shmemx_request_wait(3), shmemx_init_flags(3)]

- name: shmemx_alltoallv
  summary: exchange a different amount between every two members of a team
  routines: [shmemx_alltoallv]
  description: |
    The caller sends member i the `source_counts`[i] elements at `source` + `source_offsets`[i], and receives `dest_counts`[i]
    elements from it at `dest` + `dest_offsets`[i]. The `mem` form counts bytes. A count may be 0, and the parts may lie in any
    order, with gaps.

    The four arrays of numbers have an entry for each member. They are in host memory, and need not be symmetric. If receivers
    do not know their counts, exchange those with `shmem_size_alltoall` first.

    ${collective-rules}
  arguments:
    dest: The symmetric array that receives the parts.
    dest_counts: How many elements come from each member.
    dest_offsets: Where in `dest` they go, in elements.
    source: The symmetric array that holds the parts to send.
    source_counts: How many elements go to each member.
    source_offsets: Where in `source` they start, in elements.
  returns: &zero |
    0. A failure ends the job.
  diagnostics: |
    ${collective-mistakes}
    - A sender and its receiver give different counts.
    - A part of `dest` overlaps a part of `source`, or an array of numbers is NULL.
  see: [shmem_alltoall(3)]

- name: shmemx_reduce_scatter
  summary: combine the members' arrays, and give each member one block of the result
  routines: ["shmemx_[^t]*_reduce_scatter"]
  description: |
    `source` has a block of `nelems` elements for each member. Member i receives the combination of everybody's block i, element
    by element. The operations are those of `shmem_reduce`(3). To work in place, pass as `dest` either `source` or the caller's
    own block in it.

    The generic names take the 16-bit floating types for integers, so use the typed names for those.

    ${collective-rules}
  arguments:
    dest: A symmetric array of `nelems` elements.
    source: A symmetric array of `nelems` elements for each member.
    nelems: The length of one block, the same on all members.
  returns: *zero
  diagnostics: |
    ${collective-mistakes}
    - `dest` and `source` overlap in another way than those two.
  see: [shmem_reduce(3), shmem_fcollect(3), shmemx_float16_reduce(3)]

- name: shmemx_float16_reduce
  also: [shmemx_bfloat16_reduce]
  summary: combine the members' arrays of 16-bit floating-point numbers
  routines: [shmemx_sum_reduce, shmemx_min_reduce, shmemx_max_reduce]
  description: |
    These are `shmem_reduce`(3) for IEEE binary16 and bfloat16. A sum is accumulated in `float` and rounded once, to nearest with
    ties to even. `dest` and `source` may be the same array.

    Both types are a `uint16_t` that holds the number's bits, so cast a pointer to your compiler's own type. For the same reason
    there are no generic names: `shmem_sum_reduce` would add the bits as integers.

    ${collective-rules}
  arguments:
    dest: A symmetric array of `nreduce` elements, for the result.
    source: A symmetric array of `nreduce` elements, with the caller's share.
    nreduce: The length of the arrays, the same on all members.
  returns: *zero
  diagnostics: |
    ${collective-mistakes}
    ${overlap-mistake}
  see: [shmem_reduce(3), shmemx_reduce_scatter(3)]

- name: shmemx_putmem_2d
  summary: copy a rectangle of bytes into or out of a PE's memory
  routines: [shmemx_putmem_2d*, shmemx_getmem_2d*]
  description: |
    These copy `rows` rows of `row_bytes` bytes, such as a tile of a matrix, and leave the bytes between the rows alone.

    ${put-completion}

    When a blocking get returns, the data is in `dest`. An `_nbi` form only starts the copy, and its local buffer is in use until
    a quiet on the same context.
  arguments:
    dest: The start of the first row to write. For a put it is a symmetric address.
    source: The start of the first row to read. For a get it is a symmetric address.
    rows: How many rows.
    row_bytes: How many bytes of each row.
    dest_pitch: The bytes from the start of one row of `dest` to the start of the next.
    source_pitch: The same for `source`.
  diagnostics: |
    These end the job with a message:

    - A pitch is below `row_bytes`, and there is more than one row.
    ${transfer-mistakes}
  see: [shmem_put(3), shmem_get(3), shmem_ibput(3), shmem_quiet(3)]
