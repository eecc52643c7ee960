- name: shmem_team_my_pe
  summary: get the caller's number in a team, and the team's size
  routines: [shmem_team_my_pe, shmem_team_n_pes]
  description: |
    A team numbers its members from 0. Two teams always exist: `SHMEM_TEAM_WORLD` has all PEs, and `SHMEM_TEAM_SHARED` those
    that share memory with the caller. The calls involve no other PE.
  arguments:
    team: A team of the caller's, or `SHMEM_TEAM_INVALID`.
  returns: |
    The caller's number, or the number of members. Both are -1 for `SHMEM_TEAM_INVALID`.
  diagnostics: ${stale-handle}
  see: [shmem_team_split_strided(3), shmem_team_translate_pe(3)]

- name: shmem_team_translate_pe
  summary: convert a PE's number from one team to another
  routines: [shmem_team_translate_pe]
  description: |
    Finds what one team calls a member of another. With `SHMEM_TEAM_WORLD` as `dest_team`, the result is the number that
    transfers on the default context take. The call involves no other PE.
  returns: |
    The number in `dest_team`. It is -1 if the PE is not in both teams, or either is `SHMEM_TEAM_INVALID`.
  diagnostics: ${stale-handle}
  see: [shmem_team_my_pe(3), shmem_team_create_ctx(3)]

- name: shmem_team_get_config
  summary: read back a team's configuration
  routines: [shmem_team_get_config]
  description: |
    Gives what the caller passed to the split that made the team. The only field is `num_contexts`, which is 0 unless it
    was given. The library only keeps that number, and does not limit a team's contexts by it.
  arguments:
    team: A team of the caller's. No other member takes part.
    config_mask: The fields to fill in, which are none for 0 and `num_contexts` for `SHMEM_TEAM_NUM_CONTEXTS`.
    config: Receives those fields.
  returns: |
    0, or 1 for `SHMEM_TEAM_INVALID`.
  diagnostics: ${stale-handle}
  see: [shmem_team_split_strided(3)]

- name: shmem_team_split_strided
  summary: make a team of evenly spaced members of another
  routines: [shmem_team_split_strided]
  description: |
    Member i of the new team is member `start` + i * `stride` of the parent. Every member of the parent makes the call, also
    those that are left out. Both teams can be used as soon as it returns.

        shmem_team_t even;
        int half = (shmem_n_pes() + 1) / 2;
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, half,
                                 NULL, 0, &even);
        if (even != SHMEM_TEAM_INVALID) shmem_team_sync(even);
  arguments:
    stride: The step from one member to the next. It may be negative, and 0 for a team of one.
    size: How many members the new team has.
    config: The team's configuration. It may be NULL if `config_mask` is 0.
    config_mask: 0, or `SHMEM_TEAM_NUM_CONTEXTS` to have that field of `config` read.
    new_team: Receives the team on its members, and `SHMEM_TEAM_INVALID` on the other PEs.
  returns: |
    0 if the team was made. The result is 1, and no PE gets a team, if the numbers pick no PEs or some outside the parent, if
    a PE has no room for another team, or if the parent is `SHMEM_TEAM_INVALID`.
  diagnostics: |
    The job ends with a message if the members pass different numbers, or `new_team` is NULL.
  see: [shmem_team_split_2d(3), shmem_team_destroy(3), shmem_team_get_config(3)]

- name: shmem_team_split_2d
  summary: divide a team into rows and columns
  routines: [shmem_team_split_2d]
  description: |
    Lays the parent's members out in rows of `xrange`, and makes a team of each row and of each column. Member p is number
    p % `xrange` of its row and number p / `xrange` of its column. The last row may be short. The teams can be used as soon
    as the call returns.
  arguments:
    xrange: The length of a row. A number above the parent's size counts as that size.
    xaxis_config: The rows' configuration. It may be NULL if `xaxis_mask` is 0.
    xaxis_mask: 0, or `SHMEM_TEAM_NUM_CONTEXTS` to have that field read.
    xaxis_team: Receives the caller's row.
    yaxis_config: The columns' configuration. It may be NULL if `yaxis_mask` is 0.
    yaxis_mask: 0, or `SHMEM_TEAM_NUM_CONTEXTS` to have that field read.
    yaxis_team: Receives the caller's column.
  returns: |
    0 if the teams were made. The result is 1, and both handles are `SHMEM_TEAM_INVALID`, if `xrange` is below 1, if a PE has no
    room for more teams, or if the parent is `SHMEM_TEAM_INVALID`.
  diagnostics: |
    The job ends with a message if the members differ in `xrange`, or a pointer for a result is NULL.
  see: [shmem_team_split_strided(3), shmem_team_destroy(3)]

- name: shmem_team_destroy
  summary: end a team
  routines: [shmem_team_destroy]
  description: |
    All members make the call. It completes and destroys the contexts that were made on the team, and then the team.
    Teams that were split from it live on. `SHMEM_TEAM_INVALID` is ignored, so every member of a parent may destroy what
    a split gave it.
  diagnostics: |
    These end the job with a message:

    - `team` is `SHMEM_TEAM_WORLD` or `SHMEM_TEAM_SHARED`, or was destroyed already.
    - A member is in another collective call on the team.
  see: [shmem_team_split_strided(3), shmem_ctx_destroy(3)]

- name: shmem_ctx_create
  summary: make a context, whose operations are completed apart from others
  routines: [shmem_ctx_create, shmem_team_create_ctx]
  description: |
    A fence or quiet covers one context. So a thread or a stage of a pipeline that has its own waits only for its own
    operations. A context belongs to the PE that makes it, and no other PE takes part in the call.

    Operations on a context from `shmem_team_create_ctx` count PEs within that team. `shmem_ctx_create` uses
    `SHMEM_TEAM_WORLD`.

    Barriers and locks complete only the default context. Call `shmem_ctx_quiet` for any other.
  arguments:
    team: A team of the caller's.
    options: 0, or a sum of `SHMEM_CTX_SERIALIZED`, `SHMEM_CTX_PRIVATE` and `SHMEM_CTX_NOSTORE`. They promise a narrower use, and change nothing in this library.
    ctx: Receives the context, or `SHMEM_CTX_INVALID` after a failure.
  returns: |
    0 on success. The result is 1 if `team` is `SHMEM_TEAM_INVALID`, `options` has an unknown bit, or the PE has about a
    million contexts. The job goes on.
  diagnostics: ${stale-handle}
  see: [shmem_ctx_destroy(3), shmem_ctx_get_team(3), shmem_quiet(3)]

- name: shmem_ctx_destroy
  summary: complete a context's operations and end it
  routines: [shmem_ctx_destroy]
  description: |
    Waits as `shmem_ctx_quiet` does, and then releases the context. No other thread may be using it. No other PE takes part.
  arguments:
    ctx: A context that the program made. `SHMEM_CTX_INVALID` is ignored.
  diagnostics: |
    The job ends with a message if `ctx` is `SHMEM_CTX_DEFAULT`, or if it or its team was destroyed already.
  see: [shmem_ctx_create(3), shmem_team_destroy(3)]

- name: shmem_ctx_get_team
  summary: get the team within which a context counts PEs
  routines: [shmem_ctx_get_team]
  description: |
    Gives the team that was passed to `shmem_team_create_ctx`. For the default context, and for one from `shmem_ctx_create`,
    that is `SHMEM_TEAM_WORLD`.
  arguments:
    ctx: A context, or `SHMEM_CTX_INVALID`.
    team: Receives the team, or `SHMEM_TEAM_INVALID` for the invalid context.
  returns: |
    0, or 1 for `SHMEM_CTX_INVALID`.
  diagnostics: ${stale-handle}
  see: [shmem_ctx_create(3)]

- name: shmem_ctx_session_start
  summary: announce a run of operations on a context
  routines: [shmem_ctx_session_start, shmem_ctx_session_stop]
  description: |
    A session tells a library that it may gather a context's operations into batches. This one batches small operations on a
    network anyway, so the two calls only check the handle. Stopping a session completes nothing: call `shmem_ctx_quiet`.
  arguments:
    ctx: The context. `SHMEM_CTX_INVALID` is ignored.
    options: 0 or `SHMEM_CTX_SESSION_BATCH`.
    config: Its field `total_ops` estimates how many operations will follow.
    config_mask: 0, or `SHMEM_CTX_SESSION_TOTAL_OPS` if that field is set.
  diagnostics: ${stale-handle}
  see: [shmem_ctx_create(3), shmem_quiet(3)]
