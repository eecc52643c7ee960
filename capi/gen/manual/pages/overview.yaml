- name: shmem
  also: [openshmem, intro_shmem, goshmem, shmemx, pshmem]
  summary: the OpenSHMEM library, its rules and its routines
  index: [shmem.h, shmemx.h]
  description: |
    A job is a number of processes, called PEs, that read and write each other's memory without the owner's help.
    Build a program with `shmemcc` and start it with `shmemrun`:

        shmemcc ring.c -o ring
        shmemrun -np 8 ./ring

    # Symmetric memory

    A PE reaches only objects of which every PE has a copy: blocks from `shmem_malloc`, and the executable's global and
    static variables. It names another PE's copy by the address of its own, and that PE's number. The stack, blocks from
    `malloc` and the variables of shared libraries are not symmetric, but can be the local side of any transfer.
    Globals are not symmetric between PEs that run different executables, nor with `SHMEM_GLOBALS=none`.

    A constant of the executable, such as a `static const` table, is symmetric only as a source.

    # Completion and order

    A put, or an atomic operation that fetches nothing, may return before it has taken effect. `shmem_fence` keeps such
    operations to one PE in order, and `shmem_quiet` waits until they are done. `shmem_barrier_all` is a quiet and then a
    wait for all PEs. The receiver learns of data by a signal or a flag, for which it waits with `shmem_wait_until`.
    On one host most operations take effect at once, which hides a missing call; `shmemrun --check` exposes it.

    # Names

    `TYPENAME` in a routine's name stands for a type, as in `shmem_long_put`, and `SIZE` for a number of bits, as in
    `shmem_put64`. The name without either, such as `shmem_put`, is a generic macro in C11 and a set of overloads in C++.
    Each of these names leads to its family's page.

    Every routine has a twin with a `p` in front, which `pshmem.h` declares. A profiler defines the routine itself and
    calls the twin. Names that begin with `shmemx_` are this library's extensions.

    # Macros

    - `GOSHMEM_MAJOR_VERSION`, `GOSHMEM_MINOR_VERSION` and `GOSHMEM_PATCH_VERSION` give this library's release.
      `GOSHMEM_VERSION` is major * 10000 + minor * 100 + patch.
    - Define `SHMEM_NO_ACLSHMEM` to keep `shmem.h` from declaring the interface in `aclshmem`(7), some of whose names,
      such as `HOST_SIDE`, have no prefix.
  diagnostics: |
    A mistake ends the whole job with status 1 and one message, which names the routine, the PE, the value and a remedy.
    With `-g` it has the caller's file and line too:

        shmem_long_g: PE 2: target PE 4 is outside 0..3.
        Check how it is computed. Called at solver.c:20.

    Wherever these pages say that something ends the job, a program can take the error back instead; see `shmemx_get_error`(3).

    Calling a routine before `shmem_init` or after `shmem_finalize` is such a mistake, unless its page says otherwise.
    For a job that hangs, set `SHMEM_TIMEOUT` to a number of seconds, or send SIGUSR1 to `shmemrun`. Either gives a report
    of what each PE is waiting for. `shmem-info` lists all settings.
  see: [shmemcc(1), shmemrun(1), shmem-info(1), aclshmem(7)]

- name: aclshmem
  also: [aclshmemx]
  summary: the host interface of CANN SHMEM, for heaps on Ascend NPUs
  index: [aclshmem.h]
  description: |
    The library has the host routines of CANN SHMEM 1.1, for C and C++. `shmem.h` declares them too. Their heaps are in
    NPU memory, and the routines in `shmem`(7) work on those heaps as well. They have run only on the library's emulator
    of the Ascend runtime, which `--emulate-npu` selects in `shmemcc` and `shmemrun`. On hardware, run
    `shmem-info --selftest` first.

    CANN also calls many of its routines `shmem_*`. Where OpenSHMEM has a routine of the same name, such as `shmem_malloc`,
    the name has CANN's meaning only with `shmemcc --cann`.

    # Order

    A PE's blocking transfers and waits happen in the order of its calls, after all of its earlier `_nbi` transfers.
    A routine whose name ends in `_on_stream` returns at once, and happens in the order of that stream.

    # Codes

    - `ACLSHMEM_INVALID_PARAM` (-1): a NULL argument, or a bad flag, address, id, team or split.
    - `ACLSHMEM_INVALID_VALUE` (-2): a size, count, time limit or setting is out of range, or the PEs differ in it.
    - `ACLSHMEM_INNER_ERROR` (-4): a second start, an unknown instance, no device, or a failed call of the runtime.
    - `ACLSHMEM_NOT_INITED` (-5): there is no current instance.
    - `ACLSHMEM_BOOTSTRAP_ERROR` (-6): the PEs could not meet or form a job.
    - `ACLSHMEM_TIMEOUT_ERROR` (-7): a PE did not come in time.
    - `ACLSHMEM_MALLOC_FAILED` (-8): the device has no room for the heap.
    - `ACLSHMEM_DL_FUNC_FAILED` (-9): the Ascend runtime was not found.
    - `ACLSHMEM_NOT_SUPPORTED` (-100): the runtime or the chip cannot do it.
  diagnostics: |
    A routine that returns a code logs the reason for a failure. In one that returns nothing, a mistake ends the job
    with a message.
  see: [shmem(7), shmem-info(1), aclshmemx_set_log_level(3)]
