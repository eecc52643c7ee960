- name: shmem_wait_until
  summary: wait until a variable of the caller's meets a condition
  routines: [shmem_wait_until]
  deprecated: [shmem_wait]
  description: |
    Blocks the calling thread until `ivar` compares with `cmp_value` as `cmp` says, which another PE brings about with an atomic
    operation or a signal. Whatever that PE put before a `shmem_fence` and the update is then visible too. A value that lasts
    only for a moment can be missed, so wait for a counter with `SHMEM_CMP_GE`.

    The thread spins briefly, then yields, then naps. The wait does not complete the caller's own puts.

    The deprecated forms have no `cmp`, and wait until the variable differs from `cmp_value`. In C99, `shmem_wait_until` is a
    function for `long`.
  diagnostics: &waiting |
    ${wait-mistakes}
    - All other PEs have exited, so that nothing can end the wait.

    ${long-wait}
  see: [shmem_test(3), shmem_wait_until_all(3), shmem_signal_wait_until(3), shmem_atomic_set(3)]

- name: shmem_test
  summary: test whether a variable of the caller's meets a condition
  routines: [shmem_test]
  description: |
    Makes the comparison of `shmem_wait_until` once, and returns. After a success, whatever the writer put before a `shmem_fence`
    and its update is visible too. Poll with this call and not with plain loads, which a compiler may move out of a loop.
  returns: |
    1 if the condition holds, and 0 if not.
  diagnostics: ${wait-mistakes}
  see: [shmem_wait_until(3), shmem_test_all(3)]

- name: shmem_wait_until_all
  summary: wait until all, any or some elements of an array meet a condition
  routines: [shmem_wait_until_*]
  description: |
    These are `shmem_wait_until` for an array, such as one with a flag for each peer. The `_vector` forms compare each element
    with a value of its own.

    - The `all` forms return when each element has been seen to meet its condition, not necessarily at the same moment.
    - The `any` forms return when one does. Among several they choose at random, so that repeated calls pass none over.
    - The `some` forms return when at least one does, and list in `indices` all that they found.

    To handle each element once, set its entry in `status` after handling it. If `nelems` is 0 or `status` leaves every element
    out, the call returns at once.
  arguments:
    nelems: &length The length of the array.
  returns: |
    The `any` forms return the element's index, and the `some` forms how many indices they stored. With no element to look at,
    the results are `SIZE_MAX` and 0.
  diagnostics: *waiting
  see: [shmem_wait_until(3), shmem_test_all(3)]

- name: shmem_test_all
  summary: test whether all, any or some elements of an array meet a condition
  routines: [shmem_test_a*, shmem_test_some*]
  description: |
    These look once at the elements that `status` does not leave out, and never wait. The `_vector` forms compare each element
    with a value of its own. Among several that meet their condition, the `any` forms choose at random, so that repeated calls
    pass none over.
  arguments:
    nelems: *length
  returns: |
    - The `all` forms return 0 if some element fails its condition, and otherwise 1, also when there is none to look at.
    - The `any` forms return the index of an element that meets it, or `SIZE_MAX`.
    - The `some` forms store the indices of all that do in `indices`, and return how many those are.
  diagnostics: ${wait-mistakes}
  see: [shmem_test(3), shmem_wait_until_all(3)]

- name: shmem_signal_wait_until
  summary: wait until a signal of the caller's meets a condition
  routines: [shmem_signal_wait_until]
  description: |
    Blocks the calling thread until its PE's copy of the signal compares with `cmp_value` as `cmp` says. The data of every
    `shmem_put_signal` that has updated the signal by then is in place. The signal is not reset.
  returns: |
    The value that met the condition.
  diagnostics: *waiting
  see: [shmem_put_signal(3), shmem_signal_fetch(3), shmem_wait_until(3)]

- name: shmem_fence
  summary: keep the operations to each PE in order
  routines: [shmem_fence]
  description: |
    The puts, signals and atomic operations that fetch nothing, which the caller has issued to a PE on this context, take
    effect there before those that it issues to the same PE afterwards. The call need not wait for anything, so it is cheaper
    than a quiet.

    It does not order operations to different PEs or on different contexts. Nor does it complete anything: the buffers of
    `_nbi` calls stay in use. For those, call `shmem_quiet`.
  arguments:
    ctx: &ordered The context. The form without it uses `SHMEM_CTX_DEFAULT`. `SHMEM_CTX_INVALID` is ignored.
  diagnostics: |
    ${stale-handle}
    `shmemrun --check` reorders operations as a network may, so that a missing fence gives a wrong result on one host too.
  see: [shmem_quiet(3), shmem_put_signal(3), shmem_put(3)]

- name: shmem_quiet
  summary: wait until the caller's operations are complete
  routines: [shmem_quiet, shmem_pe_quiet]
  description: |
    Returns when everything that the PE has issued on this context is done. Puts, signals and atomic operations are then visible
    to all PEs, `_nbi` gets and fetches have delivered their results, and the sources of `_nbi` puts may be changed. The other
    PEs take no part, and are not told.

    `shmem_pe_quiet` promises this only for the operations with the PEs that it lists.
  arguments:
    ctx: *ordered
    target_pes: The PEs' numbers, within the context's team.
    npes: The length of `target_pes`. With 0 the call does nothing.
  diagnostics: |
    ${stale-handle}
    So does a number in `target_pes` that is no PE's.
    `shmemrun --check` delays operations as a network may, so that a missing quiet gives a wrong result on one host too.
  see: [shmem_fence(3), shmem_barrier_all(3), shmem_ctx_create(3)]

- name: shmem_set_lock
  also: [shmem_lock]
  summary: take and release a lock that all PEs share
  routines: [shmem_set_lock, shmem_test_lock, shmem_clear_lock]
  description: |
    One PE at a time holds a lock. `shmem_set_lock` waits for it, and PEs that wait get it in the order of their arrival.
    `shmem_test_lock` takes it only if it is free.

    `shmem_clear_lock` completes the operations of the default context and then releases the lock, so the next holder sees
    what this one wrote. Complete other contexts first.

    Locks do not nest. Under `SHMEM_THREAD_MULTIPLE`, a thread waits while another thread of its PE holds the lock.
  arguments:
    lock: A symmetric `long` that starts as 0 on every PE, and that only these routines touch.
  returns: |
    `shmem_test_lock` returns 0 if it has taken the lock, and 1 if the lock was held.
  diagnostics: |
    These end the job with a message:

    - The PE releases a lock that it does not hold, or waits for one that it does.
    - `lock` is not symmetric, or holds a value that no lock routine wrote.
    - The holder has exited, or PEs wait for each other's locks in a ring.
  see: [shmem_atomic_compare_swap(3), shmem_quiet(3)]
