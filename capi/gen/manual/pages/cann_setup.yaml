- name: aclshmemx_init_attr
  summary: start a job with a symmetric heap on each PE's NPU
  routines: [aclshmemx_init_attr, aclshmemx_init_status]
  description: |
    All PEs call `aclshmemx_init_attr`. It opens the Ascend runtime, has the PEs meet, and builds their heaps. It uses the device
    that the calling thread has set; if there is none, a machine's PEs take its devices in turn. It never falls back to host memory.

    - With `ACLSHMEMX_INIT_WITH_UNIQUEID`, `comm_args` points to an id from `aclshmemx_get_uniqueid`.
    - With `ACLSHMEMX_INIT_WITH_MPI`, `comm_args` points to an `MPI_Comm`, or is NULL for the world.
    - With `ACLSHMEMX_INIT_WITH_DEFAULT`, the PEs meet at `ip_port`, which has the form tcp://host:port. Without one they meet by
      an id in `comm_args`, and without that through their launcher.

    Instance 0 and OpenSHMEM share one job, which either this call or `shmem_init` may start. Any other `instance_id` is a job of
    its own. The new instance becomes the current one, and no other thread may be in the library meanwhile.
  arguments:
    bootstrap_flags: How the PEs meet.
    attributes: In C, start it from `ACLSHMEMX_INIT_ATTR_INITIALIZER`. Set `my_pe`, `n_pes` and `local_mem_size`, which is the size of each heap, up to 40 GiB. `option_attr` has the time limits, in seconds.
  returns: |
    `aclshmemx_init_attr` returns ${cann-code}

    `aclshmemx_init_status` returns `ACLSHMEM_STATUS_IS_INITIALIZED` while there is a current instance, and otherwise
    `ACLSHMEM_STATUS_NOT_INITIALIZED`.
  see: [aclshmem_finalize(3), aclshmemx_get_uniqueid(3), aclshmemx_instance_ctx_set(3), shmem_init(3)]

- name: aclshmemx_get_uniqueid
  summary: make an id by which PEs find each other
  routines: [aclshmemx_get_uniqueid, aclshmemx_set_attr_uniqueid_args]
  description: |
    PE 0 calls `aclshmemx_get_uniqueid`, and the program copies the id to the others by any means. Each PE then has
    `aclshmemx_set_attr_uniqueid_args` fill in its attributes for `aclshmemx_init_attr`. That sets four fields, and leaves the
    others as they are.

    An id serves once. It holds the job's secret, so keep it from other users.
  arguments:
    uid: The id. The attributes point to it, so it must last until the job has started.
    local_mem_size: The size of each heap, from 1 byte to 40 GiB.
    attributes: The attributes to fill in.
  returns: ${cann-code}
  see: [aclshmemx_init_attr(3)]

- name: aclshmem_finalize
  summary: end an instance, or the whole job
  routines: [aclshmem_finalize, aclshmemx_finalize, aclshmem_global_exit]
  description: |
    All of an instance's PEs call `aclshmem_finalize` to end the current instance, or `aclshmemx_finalize` to end a given one. Its
    heaps and teams go with it. Synchronise streams first, and have no other thread in the library. If `shmem_init` was called
    too, the job lasts until `shmem_finalize`.

    `aclshmem_global_exit` is `shmem_global_exit`: one PE's call ends all, and does not return.
  arguments:
    instance_id: The number that the instance was started with.
    status: The job's exit status.
  returns: ${cann-code}
  see: [aclshmemx_init_attr(3), shmem_global_exit(3)]

- name: aclshmemx_instance_ctx_set
  summary: choose among several jobs of one process
  routines: [aclshmemx_instance_ctx_*]
  description: |
    A process is a PE of one job for each `instance_id` that it has started. All routines, OpenSHMEM's too, act on the current
    instance. `aclshmemx_instance_ctx_set` changes it for all threads, so no other thread may be in the library then. No other PE
    takes part.
  arguments:
    instance_id: The number that the instance was started with.
  returns: |
    `aclshmemx_instance_ctx_get` returns a record whose `id` is the current instance's number. The record is the library's, and
    stays valid.

    `aclshmemx_instance_ctx_set` returns 0, or `ACLSHMEM_INNER_ERROR` for an instance that the process does not have.
  see: [aclshmemx_init_attr(3)]

- name: aclshmem_info_get_version
  summary: get the version of CANN SHMEM's interface
  routines: [aclshmem_info_get_*]
  description: |
    These describe the interface that the library follows: version 1.1, and the name "ACLSHMEM v1.1.1". They work at any time.
    `shmem_info_get_name` names the library itself.
  arguments:
    name: Room for `ACLSHMEM_MAX_NAME_LEN` characters. It receives a string.
  diagnostics: |
    A NULL argument is logged, and nothing is written.
  see: [shmem_info_get_name(3)]

- name: aclshmemx_set_conf_store_tls
  summary: protect a job's start with TLS
  routines: [aclshmemx_set_conf_store_tls, aclshmemx_set_config_store_tls_key]
  description: |
    Call these before `aclshmemx_init_attr`. With TLS on, PEs that meet by address or by id must each show a certificate that
    chains to the given authority. Host names are not checked, so use an authority that signs only for your jobs. TLS covers
    start-up and control messages, and not the PEs' data.

    The texts are copied, and are checked when the job starts.
  arguments:
    enable: Whether to use TLS.
    tls_info: Entries of the form name:value, separated by semicolons, that name the files, such as `tlsCaFile` and `tlsCrlFile`.
    tls_info_len: The length of `tls_info`.
    key: The private key, in PEM.
    key_len: The length of `key`.
    password: The key's password, or NULL.
    password_len: The length of `password`.
    decrypt: NULL, or a function that turns `password` into the real one and returns 0.
  returns: |
    0.
  see: [aclshmemx_init_attr(3)]

- name: aclshmemx_set_log_level
  summary: choose what is logged, and where
  routines: [aclshmemx_set_log_level, aclshmemx_set_extern_logger]
  description: |
    The log of CANN's routines shows warnings and errors on standard error. `aclshmemx_set_log_level` changes the level, and
    `SHMEM_LOG_LEVEL` overrides that. `SHMEM_LOG_TO_STDOUT` and `SHMEM_LOG_PATH` redirect the log.

    A logger replaces that output, and gets every level until one is chosen. It may be called on any thread. A message that ends
    the job also goes to standard error.
  arguments:
    level: The least level to show, of 0 (debug), 1 (information), 2 (warning), 3 (error) and 4 (fatal).
    logger: A function that takes a level and a message, or NULL for the library's own output.
  returns: |
    0, or `ACLSHMEM_INVALID_VALUE` for a number that is no level.
  see: [aclshmemx_init_attr(3)]

- name: aclshmem_malloc
  summary: allocate and release symmetric NPU memory
  routines: [aclshmem*_malloc, aclshmem*_calloc, aclshmem*_align, aclshmem*_free]
  description: |
    All PEs make these calls in the same order, with the same arguments. An allocation ends with a barrier, and a release begins
    with one. The `calloc` forms fill the block with zeroes. A size of 0 gives NULL, releasing NULL does nothing, and neither has a barrier.

    The `aclshmem_` forms use the heap in device memory, which the host cannot reach by loads and stores. The `aclshmemx_` forms
    can also use a second heap, `HOST_SIDE`, which its first allocation builds. Each heap has the size `local_mem_size`.
    OpenSHMEM's transfers, atomic operations and collectives take blocks of both.
  arguments:
    ptr: What an allocation returned, or NULL.
  returns: |
    The caller's copy of the block. If any PE has no room, all get NULL, and one logs the reason.
  diagnostics: |
    After these mistakes on any PE, nothing is allocated or released on any. One PE logs the reason, and the job goes on:

    - The PEs pass different sizes, alignments, heaps or blocks.
    - `alignment` is not a power of two, or `mem_type` names no heap.
    - `ptr` was freed already, or is not the start of a block.

    The job ends with a message if one PE is in another collective call, as it is after it alone has asked for 0 bytes or released NULL.

    With `SHMEMX_ERRORS_RETURN`, a call with a bad argument returns without waiting for the other PEs.
  see: [aclshmemx_init_attr(3), aclshmem_ptr(3), shmem_malloc(3)]

- name: aclshmem_ptr
  summary: get the address of a heap, or of a peer's copy of an object
  routines: [aclshmem_ptr, aclshmemx_get_heap_base]
  description: |
    `aclshmem_ptr` gives an address at which the caller's device reaches the copy of a symmetric object that `pe` has.
    `aclshmemx_get_heap_base` gives the start of one of the caller's own heaps. No other PE takes part in either.
  arguments:
    ptr: A symmetric address.
    pe: The PE whose copy is wanted.
  returns: |
    The address. `aclshmem_ptr` returns NULL if that copy is not mapped, `ptr` is not symmetric or `pe` is out of range. The base
    of the `HOST_SIDE` heap is NULL until its first allocation.
  see: [aclshmem_malloc(3), shmem_ptr(3)]

- name: aclshmem_my_pe
  summary: get the numbers and sizes of the job and its teams
  routines: [aclshmem_my_pe, aclshmem_n_pes, aclshmem_team_my_pe, aclshmem_team_n_pes, aclshmem_team_translate_pe, aclshmem_team_get_config]
  description: |
    A team numbers its members from 0, and `ACLSHMEM_TEAM_WORLD` has all PEs of the current instance. These calls involve no other PE.
  arguments:
    team: A team's number.
    config: Receives zeroes, since no routine sets a configuration.
  returns: |
    The `my_pe` forms return the caller's number, the `n_pes` forms the number of members, and `aclshmem_team_translate_pe` the PE's
    number in `dest_team`. Each returns -1 if there is no instance, or the caller or that PE is not in the team.

    `aclshmem_team_get_config` returns ${cann-code}
  see: [aclshmem_team_split_strided(3)]

- name: aclshmem_team_split_strided
  summary: make and end teams
  routines: [aclshmem_team_split_*, aclshmem_team_destroy]
  description: |
    `aclshmem_team_split_strided` makes a team whose member i is member `start` + i * `stride` of the parent.
    `aclshmem_team_split_2d` lays the parent out in rows, and makes a team of each row and each column. A team has the same number
    on all its members, and kernels know it when the call returns.

    All members of a team call `aclshmem_team_destroy`, which waits for the team's barriers on streams. It ignores
    `ACLSHMEM_TEAM_INVALID`. One thread at a time makes and destroys teams.
  arguments:
    stride: The step from one member to the next, at least 1.
    size: How many members the new team has.
    new_team: Receives the team on its members. Other PEs, and all after a failure, get `ACLSHMEM_TEAM_INVALID`.
    x_range: The length of a row, at least 1.
    x_team: Receives the caller's row.
    y_team: Receives the caller's column.
  returns: |
    The splits return ${cann-code}
  diagnostics: |
    Destroying `ACLSHMEM_TEAM_WORLD`, or a number that is no team's, ends the job with a message.
  see: [aclshmem_my_pe(3), aclshmem_barrier(3)]

- name: aclshmem_barrier
  summary: complete the caller's transfers and wait for a team
  routines: [aclshmem_barrier, aclshmem_barrier_all, aclshmem_sync, aclshmem_sync_all]
  description: |
    Each member completes the transfers that it has made from the host, and none returns before all have done so. The `sync` forms
    do the same as the barriers. The `_all` forms use `ACLSHMEM_TEAM_WORLD`.

    These meet neither the barriers of kernels nor those on streams, and do not wait for work on streams.
  arguments:
    team: The team. Its members all make the call. `ACLSHMEM_TEAM_INVALID` is ignored.
  diagnostics: |
    The job ends with a message if `team` is no team's number, or a member has exited or makes another collective call.
  see: [aclshmemx_barrier_on_stream(3), shmem_barrier_all(3)]

- name: aclshmemx_set_mte_config
  summary: give kernels the settings of their copy engines
  routines: [aclshmemx_set_*_config, util_get_ffts_config]
  description: |
    Each `set` routine tells the kernels on the caller's device which part of a core's unified buffer, and which event, one
    engine may use. The host's own transfers do not depend on them.

    `util_get_ffts_config` gives the address by which a kernel's cube and vector cores synchronise.
  arguments:
    offset: Where in the unified buffer the engine's part starts.
    ub_size: The size of that part in bytes. The RDMA and UDMA engines need at least 128.
    sync_id: The event that the engine synchronises by.
  returns: |
    The `set` routines return ${cann-code}

    `util_get_ffts_config` returns the address, or 0.
  see: [aclshmemx_get_prof(3)]

- name: aclshmemx_get_prof
  summary: read the cycles that kernels have counted
  routines: [aclshmemx_get_prof, aclshmemx_show_prof]
  description: |
    Kernels count cycles on the PE that `SHMEM_CYCLE_PROF_PE` names. On that PE these routines fetch the counts from the device,
    and on the others they do nothing. Synchronise the kernels' streams first.

    `aclshmemx_show_prof` prints a table of the counts on standard output.
  arguments:
    profile: Unless it is NULL, receives a pointer to the library's copy of the counts, which the next call overwrites.
    verbose: Whether to print the table too.
  diagnostics: |
    A call with no current instance ends the job with a message.
  see: [aclshmemx_set_mte_config(3)]
