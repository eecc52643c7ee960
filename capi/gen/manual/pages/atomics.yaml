- name: shmem_atomic_fetch
  summary: read a word on a PE atomically
  routines: [shmem_atomic_fetch, shmem_atomic_fetch_nbi]
  deprecated: [shmem_fetch]
  description: |
    Reads the copy of `source` that `pe` has. The result is a value that the word held as a whole, even while atomic
    operations change it. To wait for one of the caller's own words, `shmem_wait_until` is cheaper than a loop of fetches.

    ${atomic-fetching}
  arguments:
    source: The symmetric address of the word.
  returns: |
    The blocking forms return the word's value.
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_set(3), shmem_g(3), shmem_wait_until(3)]

- name: shmem_atomic_set
  summary: write a word on a PE atomically
  routines: [shmem_atomic_set]
  deprecated: [shmem_set]
  description: |
    Stores `value` in the copy of `dest` that `pe` has, so that no atomic operation or wait sees a part of it. This is the usual
    way to raise a flag. Put `shmem_fence` before it if the flag announces data.

    ${atomic-plain}
  arguments:
    dest: &word The symmetric address of the word.
    value: What to store.
  diagnostics: ${update-mistakes}
  see: [shmem_atomic_swap(3), shmem_atomic_fetch(3), shmem_wait_until(3), shmem_fence(3)]

- name: shmem_atomic_swap
  summary: exchange a word on a PE for a new value
  routines: [shmem_atomic_swap, shmem_atomic_swap_nbi]
  deprecated: [shmem_swap]
  description: |
    Stores `value` in the copy of `dest` that `pe` has, and fetches what it replaces.
    ${atomicity}

    ${atomic-fetching}
  arguments:
    dest: *word
    value: What to store.
  returns: ${atomic-returns}
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_compare_swap(3), shmem_atomic_set(3)]

- name: shmem_atomic_compare_swap
  summary: replace a word on a PE if it has an expected value
  routines: [shmem_atomic_compare_swap, shmem_atomic_compare_swap_nbi]
  deprecated: [shmem_cswap]
  description: |
    If the copy of `dest` that `pe` has equals `cond`, it becomes `value`. The old value is fetched either way, so the word was
    replaced exactly if that equals `cond`.
    ${atomicity}

    ${atomic-fetching}
  arguments:
    dest: *word
    cond: The value that the word must have.
    value: What to store if it has.
  returns: ${atomic-returns}
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_swap(3), shmem_set_lock(3)]

- name: shmem_atomic_add
  summary: add to a word on a PE atomically
  routines: [shmem_atomic_add, shmem_atomic_fetch_add, shmem_atomic_fetch_add_nbi]
  deprecated: [shmem_add, shmem_fadd]
  description: |
    Adds `value` to the copy of `dest` that `pe` has. A sum that does not fit wraps around.
    ${atomicity}

    ${atomic-plain}

    ${atomic-fetching}
  arguments:
    dest: *word
    value: What to add.
  returns: ${atomic-returns}
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_inc(3), shmem_sum_reduce(3), shmem_quiet(3)]

- name: shmem_atomic_inc
  summary: add 1 to a word on a PE atomically
  routines: [shmem_atomic_inc, shmem_atomic_fetch_inc, shmem_atomic_fetch_inc_nbi]
  deprecated: [shmem_inc, shmem_finc]
  description: |
    Adds 1 to the copy of `dest` that `pe` has. The fetching forms give each caller a different number, and so can hand out
    tickets or pieces of work.
    ${atomicity}

    ${atomic-plain}

    ${atomic-fetching}
  arguments:
    dest: *word
  returns: ${atomic-returns}
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_add(3), shmem_quiet(3)]

- name: shmem_atomic_and
  summary: clear, set or flip bits of a word on a PE atomically
  routines: [shmem_atomic_*and*, shmem_atomic_or, shmem_atomic_fetch_or*, shmem_atomic_*xor*]
  description: |
    These combine `value` bit by bit with the copy of `dest` that `pe` has. The `and` forms clear the bits that are 0 in `value`,
    the `or` forms set those that are 1, and the `xor` forms flip those.
    ${atomicity}

    ${atomic-plain}

    ${atomic-fetching}
  arguments:
    dest: *word
    value: The mask.
  returns: ${atomic-returns}
  diagnostics: ${atomic-mistakes}
  see: [shmem_atomic_add(3), shmem_and_reduce(3), shmem_quiet(3)]
