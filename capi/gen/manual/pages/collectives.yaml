- name: shmem_barrier_all
  summary: complete the caller's operations and wait for the other PEs
  routines: [shmem_barrier_all, shmem_barrier]
  description: |
    `shmem_barrier_all` is `shmem_quiet` followed by a wait for all PEs. When it returns, everything that any PE issued on the
    default context before its own call has taken effect. Other contexts need `shmem_ctx_quiet` first.

    ${active-sets}
    For a barrier on a team, call `shmem_quiet` and then `shmem_team_sync`.
  diagnostics: |
    These end the job with a message:

    - A PE makes another collective call in its place, or has exited.
    ${active-set-mistakes}

    With `SHMEM_TIMEOUT` set, a longer wait ends the job with a report of who has not come, and what they are doing.
  see: [shmem_sync(3), shmem_quiet(3)]

- name: shmem_sync
  summary: wait for the other members of a team
  routines: [shmem_team_sync, shmem_sync_all, shmem_sync]
  description: |
    No member returns before all have called. What each stored in its own memory before the call can be read by the others after
    it. Puts and atomic operations are not completed, so call `shmem_quiet` first if they must have arrived.

    `shmem_sync_all` does this for `SHMEM_TEAM_WORLD`. In C11 and C++, `shmem_sync` with a team as its only argument is
    `shmem_team_sync`.

    ${active-sets}
  returns: |
    `shmem_team_sync` returns 0.
  diagnostics: |
    These end the job with a message:

    - A member makes another collective call in its place, or has exited.
    - `team` is `SHMEM_TEAM_INVALID` or was destroyed.
    ${active-set-mistakes}
  see: [shmem_barrier_all(3), shmem_quiet(3), shmem_team_split_strided(3)]

- name: shmem_broadcast
  summary: copy an array from one member of a team to all
  routines: [shmem_broadcast]
  description: |
    The root's `source` is copied into `dest` on every member, the root included. The two may be the same array.

    ${collective-rules}

    ${active-sets}
    Unlike the forms on a team, they leave the root's `dest` as it is.
  arguments:
    dest: A symmetric array of `nelems` elements.
    source: A symmetric array of `nelems` elements. Only the root's is read.
    PE_root: The sender's number within the team or the active set, the same on all members.
  returns: ${collective-returns}
  diagnostics: |
    ${collective-mistakes}
    - `PE_root` is no member's number.
    ${overlap-mistake}
    ${active-set-mistakes}
  see: [shmem_collect(3), shmem_reduce(3), shmem_team_split_strided(3)]

- name: shmem_collect
  summary: give every member of a team the arrays of all, joined
  routines: [shmem_collect, shmem_fcollect]
  description: |
    Every member's `dest` receives member 0's `source`, then member 1's, and so on, with no gaps. In `shmem_collect` each member
    has a count of its own, which may be 0. In `shmem_fcollect` all have the same, which saves exchanging them.

    ${collective-rules}

    ${active-sets}
  arguments:
    dest: A symmetric array with room for all members' elements.
    source: A symmetric array with the caller's `nelems` elements.
  returns: ${collective-returns}
  diagnostics: |
    ${collective-mistakes}
    ${active-set-mistakes}
  see: [shmem_alltoall(3), shmem_broadcast(3)]

- name: shmem_alltoall
  summary: exchange a block between every two members of a team
  routines: [shmem_alltoall, shmem_alltoalls]
  description: |
    Both arrays have a block of `nelems` elements for each member. Block j of member i's `source` becomes block i of member j's
    `dest`, also where i is j.

    In `shmem_alltoalls` the elements are spaced out: element k of block j is `source`[(j * `nelems` + k) * `sst`], and likewise
    in `dest` with `dst`. What lies between them is left alone.

    ${collective-rules}

    ${active-sets}
  arguments:
    dest: The symmetric array that receives the blocks.
    source: The symmetric array of blocks to send.
    nelems: The length of one block, the same on all members. The `mem` forms count bytes, and the `SIZE` forms units of `SIZE` bits.
  returns: ${collective-returns}
  diagnostics: |
    ${collective-mistakes}
    - `dest` and `source` are the same array, or a stride is below 1.
    ${active-set-mistakes}
  see: [shmemx_alltoallv(3), shmem_collect(3)]

- name: shmem_reduce
  also: [shmem_reductions]
  summary: combine the members' arrays element by element
  routines: [shmem_*_reduce]
  description: |
    On every member, `dest`[i] becomes the sum, product, minimum, maximum, or bitwise AND, OR or XOR of all members'
    `source`[i]. The two may be the same array.

    ${reproducible}

    ${collective-rules}

    The bitwise forms for `short`, `int`, `long` and `longlong` go beyond the standard.
  arguments: &reduction
    dest: A symmetric array of `nreduce` elements, for the result.
    source: A symmetric array of `nreduce` elements, with the caller's share.
    nreduce: The length of the arrays, the same on all members.
  returns: &zero |
    0. A failure ends the job.
  diagnostics: &combining |
    ${collective-mistakes}
    ${overlap-mistake}
  see: [shmem_scan(3), shmem_to_all(3), shmemx_reduce_scatter(3), shmemx_float16_reduce(3)]

- name: shmem_to_all
  summary: combine the arrays of an active set element by element
  routines: [shmem_*_to_all]
  description: |
    These are the reductions of `shmem_reduce`(3) from before there were teams. On every member, `dest`[i] becomes the
    combination of all members' `source`[i]. The two may be the same array. When the call returns, the caller's `dest` is
    complete and its `source` may be changed.

    ${active-sets}
    In this library, `pSync` and `pWrk` may be used again at once.

    ${reproducible}
  arguments: *reduction
  diagnostics: |
    These end the job with a message:

    - The members differ in the routine, the type or `nreduce`.
    - `dest` or `source` is not symmetric, or runs out of symmetric memory.
    ${overlap-mistake}
    ${active-set-mistakes}
  see: [shmem_reduce(3), shmem_team_split_strided(3)]

- name: shmem_scan
  summary: compute running sums across the members of a team
  routines: [shmem_sum_inscan, shmem_sum_exscan]
  description: |
    With `shmem_sum_inscan`, `dest`[i] on member m becomes the sum of `source`[i] over members 0 to m. `shmem_sum_exscan` stops
    before m, and so gives member 0 zeroes. Applied to the members' counts, it gives each its offset in a shared array.
    `dest` and `source` may be the same array.

    ${collective-rules}
  arguments:
    dest: A symmetric array of `nelems` elements, for the result.
    source: A symmetric array of `nelems` elements, with the caller's share.
    nelems: The length of the arrays, the same on all members.
  returns: *zero
  diagnostics: *combining
  see: [shmem_reduce(3), shmem_collect(3)]
