- name: shmemx_init_flags
  summary: start a PE inside an interpreter or another long-lived program
  routines: [shmemx_init_flags, shmemx_get_uniqueid_for_host]
  description: |
    `shmemx_init_flags` is `shmemx_init_uniqueid` or, if `id` is NULL, `shmem_init_thread`, with flags that all PEs must give alike.
    In a process that is a PE already the call is only counted, and the flags of the first stay in force.

    - `SHMEMX_INIT_NO_GLOBALS`: global variables are not symmetric, as with `SHMEM_GLOBALS=none`, so no socket serves them.
    - `SHMEMX_INIT_REPORT_FAILURES`: a PE that dies or exits does not end the others. It has no effect without an id, since a launcher makes that decision.

    With the second flag, every wait fails with `SHMEMX_ERR_PE_FAILED` within a second of a PE's death or of its exit with a status other than 0.
    `shmem_finalize` then releases the caller alone, and a new id can start another job.
    A PE that exits with status 0, or calls `shmem_finalize`, fails only the waits that need it. It waits for the others only in a job with a
    network, symmetric device memory or a profile, or whose PEs are hidden from each other in `/proc`, so `shmem_finalize` is no barrier.

    `shmemx_get_uniqueid_for_host` is `shmemx_get_uniqueid` for a caller that knows by which name the others reach its host.
    For `localhost` or a loopback address the id opens no network port, and is good on this host only. `SHMEM_UID_SESSION_ID` and
    `SHMEM_UID_SOCK_IFNAME` take precedence.
  arguments:
    id: The unique id. NULL makes `shmemx_init_flags` find the launcher, and ignore `my_pe` and `n_pes`.
    flags: 0, or flags joined by `|`.
    host: A name or an address, such as PyTorch's `MASTER_ADDR`. NULL means that none is known.
  returns: |
    0 on success. A failure ends the job unless errors return, and then the result is its `SHMEMX_ERR_` code.
  see: [shmemx_init_uniqueid(3), shmemx_get_error(3), shmem_finalize(3)]

- name: shmemx_cancel_on_signal
  summary: let a signal cancel waits
  routines: [shmemx_cancel_on_signal]
  description: |
    Makes a signal call `shmemx_cancel` and then its present handler, whose flags and mask stay. That is how Ctrl-C ends a wait
    in an interpreter, whose own handler only sets a flag.

    A signal that is ignored or has its default action is left alone. A second call changes nothing, unless the program has installed
    another handler since. A process can use eight different handlers in this way. The call may come before `shmem_init`, and starts no thread.
  arguments:
    signal: The signal's number.
  returns: |
    0 on success, or `SHMEMX_ERR_ARGUMENT` if errors return.
  see: [shmemx_get_error(3), sigaction(2)]
