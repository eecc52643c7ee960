- name: aclshmem_put
  summary: copy data into a PE's memory, from the host
  routines: [aclshmem_put, aclshmem_put_nbi, aclshmem_p, aclshmem_iput]
  description: |
    The `put` forms copy `nelems` elements into the copy of `dest` that `pe` has, and the `p` forms store one value there. The `iput`
    forms copy `source`[i * `sst`] to `dest`[i * `dst`], for each i below `nelems`.

    ${cann-blocking}

    ${cann-buffers}
  arguments:
    dest: The symmetric address to write at.
    source: The data.
    value: What to store.
  diagnostics: ${cann-transfer-mistakes}
  see: [aclshmem_get(3), aclshmem_put_signal(3), aclshmemx_putmem_on_stream(3), shmem_put(3)]

- name: aclshmem_get
  summary: copy data out of a PE's memory, from the host
  routines: [aclshmem_get, aclshmem_get_nbi, aclshmem_g, aclshmem_iget]
  description: |
    The `get` forms copy `nelems` elements from the copy of `source` that `pe` has, and the `g` forms read one. The `iget` forms copy
    `source`[i * `sst`] to `dest`[i * `dst`], for each i below `nelems`.

    ${cann-blocking}

    ${cann-buffers}
  arguments:
    dest: Room for the data.
    source: The symmetric address to read at.
  returns: |
    The `g` forms return the value.
  diagnostics: ${cann-transfer-mistakes}
  see: [aclshmem_put(3), aclshmemx_getmem_on_stream(3), shmem_get(3)]

- name: aclshmem_put_signal
  summary: copy data into a PE's memory, and then tell that PE
  routines: [aclshmem*_put_signal, aclshmem*_put_signal_nbi]
  description: |
    A put, followed by an update of a signal on the same PE. The new value is never seen before this call's data, nor before the
    caller's earlier puts to that PE. The signal is an `int32_t`, whatever the type of its pointer. Its updates are atomic among
    calls from hosts, and not against kernels.

    ${cann-blocking}

    ${cann-buffers}
  arguments:
    dest: The symmetric address to write at.
    source: The data.
    sig_op: &operation Either `ACLSHMEM_SIGNAL_SET` or `ACLSHMEM_SIGNAL_ADD`.
  diagnostics: |
    ${cann-transfer-mistakes}
    - `sig_op` is neither operation, or the signal is not symmetric or not aligned to 4 bytes.
  see: [aclshmem_signal_wait_until(3), aclshmem_put(3), aclshmemx_signal_op_on_stream(3)]

- name: aclshmem_wait_until
  summary: wait for or test a variable of the caller's, from the host
  routines: [aclshmem_wait_until, aclshmem_signal_wait_until, aclshmem_wait, aclshmem_test]
  description: |
    Each of these first completes the PE's earlier transfers. The `wait_until` forms then block until `ivar` compares with
    `cmp_value` as `cmp` says, and the `wait` forms until it differs from `cmp_value`. The `test` forms compare once.
  arguments:
    cmp: &comparison One of `ACLSHMEM_CMP_EQ`, `ACLSHMEM_CMP_NE`, `ACLSHMEM_CMP_GT`, `ACLSHMEM_CMP_GE`, `ACLSHMEM_CMP_LT` and `ACLSHMEM_CMP_LE`. The variable is its left side.
    result: Receives 1 if the condition holds, and 0 if not. It may be in device or host memory.
  diagnostics: &waiting |
    ${wait-mistakes}
    - `result` is NULL.

    ${long-wait}
  see: [aclshmem_wait_until_all(3), aclshmem_put_signal(3), shmem_wait_until(3)]

- name: aclshmem_wait_until_all
  summary: wait for or test the elements of an array, from the host
  routines: [aclshmem_wait_until_*, aclshmem_test_*]
  description: |
    Each of these first completes the PE's earlier transfers. The `wait_until` forms then block until all, any or some of the
    elements meet their condition, and the `test` forms look once. The `_vector` forms compare each element with a value of its
    own. The arrays and `result` may be in device or host memory.

    - For `all`, a test's result is 1 or 0.
    - For `any`, the result is the index of one element that meets its condition, or `SIZE_MAX`.
    - For `some`, it is how many such indices were stored in `indices`.

    With no element to look at, a wait returns at once.
  arguments:
    nelems: The length of the array.
    cmp: *comparison
    result: Receives the result.
  diagnostics: *waiting
  see: [aclshmem_wait_until(3), shmem_wait_until_all(3)]

- name: aclshmemx_putmem_on_stream
  summary: put, get, signal and wait in the order of a stream
  routines: [aclshmemx_*mem_on_stream, aclshmemx_signal_*_on_stream, aclshmemx_quiet_on_stream]
  description: |
    These return at once. The operation happens after the stream's earlier work, and is complete before its later work starts.
    Keep the buffers until the stream has been synchronised. With a NULL stream, a call blocks and does the work itself.

    A put or get between devices that map each other is one asynchronous copy on the stream. For anything else, the stream pauses
    while a thread of the library does the work, and other streams go on. Before CANN 9.1, that copy needs both addresses to be
    multiples of 64. On a stream that is being captured, the operation happens in each replay of the graph.

    `aclshmemx_signal_wait_until_on_stream` holds the stream until a signal of the caller's meets a condition.
    `aclshmemx_quiet_on_stream` holds it until the transfers that the host has made are complete.
  arguments:
    dest: Where to write. For a put it is a symmetric address.
    source: Where to read. For a get it is a symmetric address.
    bytes: How many bytes to copy.
    sig_op: *operation
    cmp: *comparison
  diagnostics: |
    ${cann-transfer-mistakes}
    - A graph that holds the call is replayed after finalize.
  see: [aclshmemx_barrier_on_stream(3), aclshmem_put(3), aclshmem_finalize(3)]

- name: aclshmemx_barrier_on_stream
  summary: hold a stream until the streams of a team's other members get as far
  routines: [aclshmemx_barrier*_on_stream, aclshmemx_handle_wait]
  description: |
    These return at once. The stream pauses at the barrier until the PE's transfers are complete and every member's stream has
    reached its own. A barrier on a stream meets only other barriers on streams. A graph can capture and replay it.

    `aclshmemx_barrier_all_on_stream` uses `ACLSHMEM_TEAM_WORLD`. `aclshmemx_handle_wait` is the same barrier, on the team that its
    handle names.
  arguments:
    handle: Its field `team_id` is the team.
    stream: An `aclrtStream`, or NULL for the runtime's default stream.
  diagnostics: |
    The job ends with a message if the team does not exist, at the call or at a replay.
  see: [aclshmem_barrier(3), aclshmemx_putmem_on_stream(3)]
