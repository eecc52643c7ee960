# What several manual pages say alike. manual.go describes the markup.

# The meaning of a parameter on every page that does not give its own.
arguments:
  ctx: The context that carries the operation. `pe` then counts within that context's team. The forms without it use `SHMEM_CTX_DEFAULT`.
  pe: The number of the PE whose memory is accessed. It may be the caller's own.
  team: The team. Its members all make the call.
  nelems: How many elements. The `mem` forms count bytes, and the `SIZE` forms units of `SIZE` bits.
  dst: The step between elements of `dest`, in elements. 1 leaves no gaps.
  sst: The step between elements of `source`, in elements.
  sig_addr: The symmetric address of the signal, aligned to its size.
  signal: The value to store in the signal, or to add to it.
  sig_op: Either `SHMEM_SIGNAL_SET` or `SHMEM_SIGNAL_ADD`.
  fetch: Where the old value goes. It is any memory of the caller's, and holds the value after the next quiet.
  ivar: The symmetric variable to look at, in the caller's own memory.
  ivars: The symmetric array to look at, in the caller's own memory.
  status: NULL, or an `int` for each element. An element whose entry is not 0 is left out. The array is only read.
  indices: Room for `nelems` indices.
  cmp: One of `SHMEM_CMP_EQ`, `SHMEM_CMP_NE`, `SHMEM_CMP_GT`, `SHMEM_CMP_GE`, `SHMEM_CMP_LT` and `SHMEM_CMP_LE`. The variable is its left side.
  cmp_value: The right side of the comparison.
  cmp_values: A right side for each element.
  PE_start: The first PE of the active set.
  logPE_stride: The active set takes every PE with 0, every second with 1, every fourth with 2, and so on.
  PE_size: How many PEs the active set has.
  pSync: A symmetric array of `SHMEM_SYNC_SIZE` longs, the same on all members. This library leaves its contents alone, but others need it filled with `SHMEM_SYNC_VALUE`.
  pWrk: A work array for other libraries. This one does not use it.
  requested: One of `SHMEM_THREAD_SINGLE`, `SHMEM_THREAD_FUNNELED`, `SHMEM_THREAD_SERIALIZED` and `SHMEM_THREAD_MULTIPLE`.
  provided: Receives the thread level that is in force.
  size: The size in bytes.
  count: How many elements of `size` bytes.
  alignment: A power of two, of which the block's address will be a multiple.
  major: Receives the number before the dot.
  minor: Receives the number after the dot.
  my_pe: The caller's number in the job, from 0.
  n_pes: How many PEs the job has.
  parent_team: The team to take members from. All of its members make the call, with the same numbers.
  start: The number in `parent_team` of the new team's PE 0.
  new_team: Receives the team.
  src_team: The team in which `src_pe` counts.
  src_pe: The number of a member of `src_team`.
  dest_team: The team whose number for that PE is wanted.
  stream: An `aclrtStream`.
  mem_type: Either `DEVICE_SIDE` or `HOST_SIDE`. C++ callers may leave it out, which means `DEVICE_SIDE`.

# Text that a page includes by writing its name in braces after a dollar sign.
passages:
  put-completion: |
    When a blocking put returns, `source` may be changed, but the data may still be on its way. It has arrived after
    `shmem_quiet` on the same context. `shmem_barrier_all` and `shmem_clear_lock` include a quiet of the default context.
    Two puts may land in either order, even at one address, unless `shmem_fence` or a quiet comes between them.
  put-nbi: |
    An `_nbi` form may return before it has read `source`. Leave that buffer unchanged until a quiet on the same context.
  get-completion: |
    When a blocking get returns, the data is in the caller's memory. The other PE takes no part, and is not told.
    To be sure of reading what an earlier put of your own wrote, call `shmem_quiet` between the two.
  get-nbi: |
    An `_nbi` form only starts the copy. Neither read nor write `dest` until a quiet on the same context; a fence is not enough.
  transfer-mistakes: |
    - `pe` is outside the job, or outside the context's team.
    - The remote address is not symmetric, or the range runs out of symmetric memory.
    - The local buffer is NULL, or the count is more than any memory holds.
    - `ctx` is `SHMEM_CTX_INVALID`, or was destroyed.
  checking-mode: |
    `shmemrun --check` also catches a range that runs past its own allocation or variable. It delays and reorders
    operations as a network may, so that a missing quiet or fence gives a wrong result on one host too.
  atomicity: |
    No other atomic operation of the same type on that word can come between the read and the write, whichever PE,
    context or transport it comes from. Puts and plain stores have no such protection.
  atomic-plain: |
    A form that fetches nothing may return before the word has changed. Like a put, it is ordered by `shmem_fence` and
    completed by `shmem_quiet`.
  atomic-fetching: |
    A blocking form that fetches has done its work when it returns. An `_nbi` form returns at once, and `fetch` is
    filled by the time that a quiet on the same context returns. Neither waits for earlier puts.
  atomic-returns: |
    The blocking forms that fetch return what the word held just before the operation.
  update-mistakes: |
    These end the job with a message:

    - `pe` is outside the job, or outside the context's team.
    - The word is not symmetric, or is not aligned to its size.
    - `ctx` is `SHMEM_CTX_INVALID`, or was destroyed.
  atomic-mistakes: |
    These end the job with a message:

    - `pe` is outside the job, or outside the context's team.
    - The word is not symmetric, or is not aligned to its size.
    - `fetch` is NULL.
    - `ctx` is `SHMEM_CTX_INVALID`, or was destroyed.
  wait-mistakes: |
    These end the job with a message:

    - The variable is not symmetric, or is not aligned to its size.
    - `cmp` is none of the six comparisons.
  long-wait: |
    With `SHMEM_TIMEOUT` set, a wait that lasts longer ends the job with a report of the variable, its value and what
    every other PE is doing.
  collective-rules: |
    All members make the same collective calls in the same order, one thread at a time for each team. When the call
    returns, the caller's `dest` is complete and its `source` may be changed. This library needs no barrier before or
    between collectives. The call does not complete earlier puts, so `source` must hold its data by then.
  active-sets: |
    The deprecated forms name their members by `PE_start`, `logPE_stride` and `PE_size` in each call, and only those PEs call.
  collective-returns: |
    The forms on a team return 0. A failure ends the job.
  collective-mistakes: |
    These end the job with a message:

    - The members differ in the routine, the type or a number that they must share. The message says who passed what.
    - `dest` or `source` is not symmetric, or runs out of symmetric memory.
    - `team` is `SHMEM_TEAM_INVALID` or was destroyed.
    - A member has exited, or PEs wait for each other in a ring of different collectives.
  active-set-mistakes: |
    - The active set reaches outside the job, or does not hold the caller.
  overlap-mistake: |
    - `dest` and `source` overlap without being the same array.
  reproducible: |
    Each element of the result is computed once, in a fixed order. So a floating-point result has the same bits on every
    member, and in every run with the same PEs, hosts and settings.
  stale-handle: |
    A handle that was destroyed, or that no routine returned, ends the job with a message.
  cann-blocking: |
    A blocking form first completes the PE's earlier transfers, and returns when its own has arrived. An `_nbi` form
    only starts the transfer. Leave its buffers alone until the next blocking transfer, wait or barrier, or `shmem_quiet`.
  cann-buffers: |
    Local buffers may be in device or host memory. A symmetric address is one in either of CANN's heaps, in a block from
    `shmem_malloc`, or in a global variable.
  cann-transfer-mistakes: |
    These end the job with a message:

    - `pe` is outside the job.
    - The remote address is not symmetric, or the range runs out of symmetric memory.
    - The local buffer is NULL.
    - The runtime fails a copy. For an `_nbi` form, the message may name the later routine that was completing it.
  cann-code: |
    `ACLSHMEM_SUCCESS`, which is 0, or one of the negative codes in `aclshmem`(7). The reason for a failure is logged.
