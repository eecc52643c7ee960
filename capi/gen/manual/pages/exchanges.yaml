- name: shmemx_team_allreduce
  summary: collectives on any buffer, blocking or not
  routines: [shmemx_team_sync*, shmemx_team_all*, shmemx_team_reduce*, shmemx_team_broadcast*, shmemx_team_gatherv*, shmemx_team_scatterv*]
  description: |
    All members of the team make the same calls in the same order. A buffer is any memory: symmetric or not, on the host or on the
    selected device. Members may differ in that. Counts are in elements.

    - `sync` waits for the other members.
    - `allreduce` gives every member the reduction of all sources, and `reduce` gives it to the root alone.
    - `reduce_scatter` gives member i the reduction of everybody's block i. Each block has `count` elements.
    - `broadcast` copies the root's buffer to the others'.
    - `allgather` puts member i's source into block i of every `dest`.
    - `alltoall` puts block j of member i's source into block i of member j's `dest`.
    - The forms that end in `v` take a buffer and a count for each member in place of blocks. `gatherv` and `scatterv` look at the root's lists only.

    A part may be received over one that is sent if both start at the same address, so `dest` may be `source` or the member's own block of it.

    An `_nb` form returns at once, and the operation happens after the team's earlier ones. It matches the blocking form on another
    member. Its lists are copied, and its buffers belong to the library until the request has ended.
  arguments:
    dest: Receives the result.
    source: This member's input.
    buffer: The data on the root, and where it goes on the others.
    count: The elements of the one buffer, or of each block where that has one for every member.
    dests: By member, where its part goes.
    sources: By member, the part that is meant for it.
    dest_counts: By member, the elements of its entry in `dests`. Each must be what that member sends.
    source_counts: By member, the elements of its entry in `sources`.
    type: One of the `SHMEMX_TYPE_` constants.
    op: One of the `SHMEMX_OP_` constants.
    root: The root's number in the team.
    after: The operation starts when this stream has finished its earlier tasks, or without delay for `SHMEMX_NO_STREAM`.
    request: Receives the request.
  returns: |
    0, or the code of an error. If members differ in the routine, a count, the type, the operation or the root, all get `SHMEMX_ERR_MISMATCH`.
  see: [shmemx_request_wait(3), shmemx_team_set_timeout(3)]
