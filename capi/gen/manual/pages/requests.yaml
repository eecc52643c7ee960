- name: shmemx_request_wait
  summary: test, wait for and cancel non-blocking operations
  routines: [shmemx_request_*]
  description: |
    A routine whose name ends in `_nb` starts an operation and returns a request. The operation goes on with no further call, and
    its buffers belong to the library until it has ended.

    `shmemx_request_wait` waits for that, frees the request and sets it to `SHMEMX_REQUEST_NULL`. Every request needs one such call.
    If `shmemx_cancel` ends the wait, the operation goes on and the request stays.

    `shmemx_request_test` waits for a limited time, and frees nothing. Several threads may test one request.

    `shmemx_request_cancel` asks the operation to end soon. If it ends unfinished, its result is `SHMEMX_ERR_CANCELLED`, which ends no
    job. Cancelling a collective cancels its team's earlier ones too, also another thread's blocking one, and revokes the team.
    `shmem_finalize` waits for the collectives
    on `SHMEM_TEAM_WORLD`, and cancels the other operations that are left.

    All three take `SHMEMX_REQUEST_NULL` for a request that has ended well.
  arguments:
    request: The request, or for the wait its address.
    seconds: How long the test waits at most. With 0 it does not wait, and with a negative number it has no limit.
    status: Receives the source, tag and count of a message that was received, unless it is NULL.
  returns: |
    The wait returns 0, or the code of the operation's error or its own. The test returns 1 if the operation has ended, and else 0.
  see: [shmemx_get_error(3)]

- name: shmemx_team_set_timeout
  summary: limit the waits on a team
  routines: [shmemx_team_set_timeout]
  description: |
    Gives this PE's waits in the team's collectives, sends and receives a limit of their own, in place of `SHMEM_TIMEOUT`. A wait
    that outlasts it fails with `SHMEMX_ERR_TIMEOUT` and a report of what every PE is doing. No other PE takes part in this call.
    The limit of `SHMEM_TEAM_WORLD` applies to `shmem_finalize` too.
  arguments:
    seconds: The limit of each wait. 0 means that of `SHMEM_TIMEOUT`.
  returns: |
    0, or the code of an error.
  see: [shmemx_get_error(3)]

- name: shmemx_team_destroy_nb
  summary: destroy a team without waiting for its other members
  routines: [shmemx_team_destroy_nb]
  description: |
    Ends the handles of the team and its contexts at once. The team's earlier non-blocking collectives go on. The request ends when
    the other members have destroyed the team too, in either way, and no time-out limits it.
  arguments:
    request: Receives the request.
  returns: |
    0, or the code of an error.
  see: [shmem_team_destroy(3), shmemx_request_wait(3)]
