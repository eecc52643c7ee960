- name: shmemx_send
  summary: send and receive tagged messages
  routines: [shmemx_send, shmemx_send_nb, shmemx_recv, shmemx_recv_nb]
  description: |
    A send passes the elements of a buffer to a member of a team, which may be the caller. A receive takes the oldest message of
    that team that has its source and tag. Messages with the same team, source and tag match in the order of their sends, and
    receives in the order of their calls. The buffers may be any memory: symmetric or not, host or device.

    A small send returns before its receive is posted, while the receiver has room for it. Any other waits for the receive, so two
    PEs that exchange large messages need a non-blocking form. No message holds up one with another team, source or tag.

    A message may be shorter than its receive. A longer one, or one of another type, is dropped. The receive then fails with
    `SHMEMX_ERR_MISMATCH`, and so does a send that is still waiting.

    The `_nb` forms return a request, which goes on with no further call. The team's time-out limits each wait for it.
    After any failure the buffer is free, and other messages work on. Destroying the team cancels its requests.
  arguments:
    source: The elements to send.
    dest: Receives the elements.
    count: The number of elements in the message, or the most that the receive takes.
    type: One of the `SHMEMX_TYPE_` constants.
    pe: The other PE's number in the team. A receive may give `SHMEMX_ANY_SOURCE`.
    tag: 0 or more. A receive may give `SHMEMX_ANY_TAG`.
    status: Receives the message's source, tag and count, unless it is NULL.
    after: The buffer is used only when this stream has finished its earlier tasks. `SHMEMX_NO_STREAM` waits for none.
    request: Receives the request, or `SHMEMX_REQUEST_NULL` after a failure.
  returns: |
    0, or the code of an error.
  see: [shmemx_request_wait(3), shmemx_team_set_timeout(3), shmemx_team_create(3)]

- name: shmemx_team_create
  summary: make a team from a list of PEs
  routines: [shmemx_team_create]
  description: |
    Makes a team of any members of a parent, numbered in the order of the list. Only they call, each with the same list and tag.
    It is no collective call of the parent, whose other members and pending operations are not concerned.

    Members whose lists differ get `SHMEMX_ERR_MISMATCH`, with the lists in its message. The parent's time-out limits the wait for
    the other members. After a failure they can call again. `shmem_team_destroy` ends the team.
  arguments:
    parent: The team within which the members count.
    members: Each member's number in the parent, once. The caller is among them.
    n_members: The length of that list.
    tag: 0 or more. Creations that share a PE need different tags, unless all their common members make them in the same order. These are not the tags of messages.
    new_team: Receives the team, or `SHMEM_TEAM_INVALID` after a failure.
  returns: |
    0, or the code of an error.
  see: [shmem_team_split_strided(3), shmem_team_destroy(3), shmemx_team_set_timeout(3)]
