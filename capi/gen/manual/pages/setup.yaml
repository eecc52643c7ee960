- name: shmem_init
  summary: join the job
  routines: [shmem_init, shmem_init_thread]
  deprecated: [start_pes]
  description: |
    These make the calling process a PE. It finds the others through its launcher, reads the `SHMEM_` settings, and sets up
    the symmetric heap. Every PE of the job must call one of them. A process that no launcher started is a job of one PE.

    Every thread level is granted, and the least in force is `SHMEM_THREAD_SERIALIZED`. Ask `shmem_init_thread` for
    `SHMEM_THREAD_MULTIPLE` if several threads will be in the library at once.

    Calls nest, so a library may make its own: the PE lasts until `shmem_finalize` has been called as often. After that
    the job may be started again. A child that `fork` makes of a PE is not a PE.

    `start_pes` does nothing in a process that is a PE already. A program that starts with it is finalized when it exits.
  arguments:
    provided: Receives the thread level that is in force, unless it is NULL.
    npes: Ignored. The launcher decides how many PEs there are.
  returns: |
    `shmem_init_thread` returns 0.
  diagnostics: |
    A failure ends the job with a message, in `shmem_init_thread` too:

    - A setting has a bad value, or `requested` is no thread level.
    - The launcher's variables speak of several PEs, and the others cannot be found in time.
    - A limit of the process leaves no room for the library or the heap.
  see: [shmem_finalize(3), shmem_query_thread(3), shmemx_init_uniqueid(3), shmemrun(1)]

- name: shmem_finalize
  summary: leave the job, together with all PEs
  routines: [shmem_finalize]
  description: |
    Every PE calls this once for each time that it was initialised. Each call is a `shmem_barrier_all`. The last one also
    completes the operations of all contexts, and releases the symmetric heap, the teams and the contexts, whose addresses
    and handles are then invalid. The process goes on, and its global variables keep their values.

    A further call does nothing, so an exit handler may repeat it.
  diagnostics: |
    These end the job with a message:

    - Another PE is in a different collective call, or has exited without this one.
    - Another thread of the PE is still waiting in the library.
  see: [shmem_init(3), shmem_global_exit(3)]

- name: shmem_global_exit
  summary: end the whole job from one PE
  routines: [shmem_global_exit]
  description: |
    Ends every PE, whatever it is doing. One PE's call is enough. The PEs flush their buffered output, and the launcher exits with
    `status`, also when that is 0. Operations that are under way may be lost. A signal handler may make the call.
  arguments:
    status: The job's exit status.
  returns: |
    It does not return.
  see: [shmem_finalize(3), shmemrun(1)]

- name: shmem_query_initialized
  summary: ask whether the process is a PE
  routines: [shmem_query_initialized]
  description: |
    Tells whether the process is between its first `shmem_init` and the matching `shmem_finalize`. Any thread may ask at any
    time, also before the first and after the second. No other PE is involved.
  arguments:
    initialized: Receives 1 if so, and 0 if not.
  see: [shmem_init(3)]

- name: shmem_query_thread
  summary: ask for the thread level
  routines: [shmem_query_thread]
  description: |
    Gives the highest level that the PE has been initialised with, and at least `SHMEM_THREAD_SERIALIZED`. At that level
    any thread may call the library, one at a time. At `SHMEM_THREAD_MULTIPLE` they may do so at once, though never two
    in collective calls on one team.
  diagnostics: |
    A NULL argument ends the job with a message.
  see: [shmem_init_thread(3), shmem_ctx_create(3)]

- name: shmem_my_pe
  summary: get the caller's number, and the number of PEs
  routines: [shmem_my_pe, shmem_n_pes]
  deprecated: [_my_pe, _num_pes]
  description: |
    A job's PEs are numbered from 0, and neither their numbers nor their count change while it runs. These are the numbers
    in `SHMEM_TEAM_WORLD`. The calls only read a variable, so there is no need to keep their results.
  returns: |
    `shmem_my_pe` and `_my_pe` return the caller's number. `shmem_n_pes` and `_num_pes` return how many PEs there are.
  diagnostics: |
    A call before `shmem_init` ends the process with a message.
  see: [shmem_team_my_pe(3)]

- name: shmem_addr_accessible
  summary: ask whether a PE, or an address on it, can be reached
  routines: [shmem_addr_accessible, shmem_pe_accessible]
  description: |
    These let a program test an argument that would end the job if a transfer were given it. They ask no other PE.

    An address is accessible if it lies in symmetric memory that the caller shares with `pe`. One on the stack or from `malloc`
    never is. Nor is a global variable, if `pe` runs another executable.
  arguments:
    addr: Any address of the caller's.
    pe: Any number.
  returns: |
    1 for yes and 0 for no, which is also the answer for a number that is no PE's.
  see: [shmem_ptr(3)]

- name: shmem_ptr
  summary: get a plain pointer to another PE's copy of an object
  routines: [shmem_ptr, shmem_team_ptr]
  description: |
    PEs on one host usually map each other's symmetric memory, and can then use loads and stores in place of gets and puts.
    Always be ready for NULL. The pointer is valid for the caller alone, for as long as the object exists, and is not
    itself a symmetric address.

    `shmem_fence`, `shmem_quiet` and barriers order and complete such stores as they do puts. For an object in an NPU's heap,
    the result is a pointer for the device.
  arguments:
    dest: A symmetric address.
    pe: The PE whose copy is wanted. `shmem_team_ptr` counts it within `team`.
    team: A team of the caller's. No other member takes part.
  returns: |
    The pointer, or NULL if that copy is not mapped, `dest` is not symmetric, `pe` is out of range or `team` is
    `SHMEM_TEAM_INVALID`.
  diagnostics: ${stale-handle}
  see: [shmem_addr_accessible(3), shmem_put(3)]

- name: shmem_info_get_version
  summary: get the version of the standard, and the library's name
  routines: [shmem_info_get_version, shmem_info_get_name]
  description: |
    `shmem_info_get_version` gives the version of OpenSHMEM that the library implements, 1.6. For a program that accepts
    nothing newer, `SHMEM_REPORT_VERSION=1.5` changes the answer and nothing else.

    `shmem_info_get_name` gives the name and release of the library that is running. `SHMEM_VENDOR_STRING` and
    `GOSHMEM_VERSION` describe the one that the program was compiled with.

    Both work before `shmem_init`.
  arguments:
    name: Room for `SHMEM_MAX_NAME_LEN` characters. It receives a string.
  diagnostics: |
    A NULL argument ends the job with a message.
  see: [shmem-info(1)]

- name: shmem_pcontrol
  summary: pass a request to a profiler
  routines: [shmem_pcontrol]
  description: |
    In the library this does nothing. It is there for a profiler to replace, so that a program can switch the profiler on and
    off and still link without it. It does not affect `shmemrun --profile`.
  arguments:
    level: By custom 0 stops the profiler, 1 resumes it and 2 has it write its data. Further arguments are the profiler's own.
  see: [shmemrun(1)]
