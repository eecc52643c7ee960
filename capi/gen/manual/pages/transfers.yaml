- name: shmem_put
  summary: copy an array into a PE's memory
  routines: [shmem_put, shmem_put_nbi]
  description: |
    Copies `nelems` elements from the caller's `source` into the copy of `dest` that `pe` has. That PE takes no part, and is
    not told; `shmem_put_signal` tells it. A count of 0 moves nothing.

    ${put-completion}

    ${put-nbi}

        shmem_long_put(inbox, data, n, peer);
        shmem_fence();            /* the data before the flag */
        shmem_int_atomic_set(&ready, 1, peer);
  arguments:
    dest: The symmetric address to write at.
    source: The data, in any memory of the caller's.
  diagnostics: &transfer |
    These end the job with a message:

    ${transfer-mistakes}

    ${checking-mode}
  see: [shmem_p(3), shmem_iput(3), shmem_put_signal(3), shmem_get(3), shmem_fence(3), shmem_quiet(3)]

- name: shmem_get
  summary: copy an array out of a PE's memory
  routines: [shmem_get, shmem_get_nbi]
  description: |
    Copies `nelems` elements from the copy of `source` that `pe` has into the caller's `dest`. A count of 0 moves nothing.

    ${get-completion}

    ${get-nbi}
    Across a network, several `_nbi` gets and one quiet are quicker than as many blocking gets.
  arguments:
    dest: Room for the data, in any memory of the caller's.
    source: The symmetric address to read at.
  diagnostics: *transfer
  see: [shmem_g(3), shmem_iget(3), shmem_put(3), shmem_quiet(3)]

- name: shmem_p
  summary: store one value in a PE's memory
  routines: [shmem_p]
  description: |
    A put of one element, which is passed by value. It may return before the value has arrived: `shmem_fence` orders it, and
    `shmem_quiet` completes it. For a flag that its owner waits on, `shmem_atomic_set` is the portable choice.
  arguments:
    dest: The symmetric address to write at.
    value: What to store.
  diagnostics: &single |
    These end the job with a message:

    - `pe` is outside the job, or outside the context's team.
    - The address is not symmetric.
    - `ctx` is `SHMEM_CTX_INVALID`, or was destroyed.
  see: [shmem_put(3), shmem_g(3), shmem_atomic_set(3), shmem_quiet(3)]

- name: shmem_g
  summary: read one value from a PE's memory
  routines: [shmem_g]
  description: |
    A blocking get of one element. Across a network each call costs a round trip. For a word that other PEs may be changing at
    the same moment, use `shmem_atomic_fetch`. To be sure of reading what an earlier put of your own wrote, call `shmem_quiet` first.
  arguments:
    source: The symmetric address to read at.
  returns: |
    The value.
  diagnostics: *single
  see: [shmem_get(3), shmem_p(3), shmem_atomic_fetch(3)]

- name: shmem_iput
  summary: copy evenly spaced elements or blocks into a PE's memory
  routines: [shmem_iput, shmem_ibput]
  description: |
    `shmem_iput` copies `source`[i * `sst`] to `dest`[i * `dst`] on `pe`, for each i below `nelems`. `shmem_ibput` does the same
    with `nblocks` runs of `bsize` elements, which start at those places. What lies between them is left alone.

    ${put-completion}
  arguments:
    dest: The symmetric address of the first element to write.
    source: The first element to send, in any memory of the caller's.
    nelems: &strided-count How many elements are copied. The `SIZE` forms count units of `SIZE` bits, in the strides too.
    bsize: &bsize How many adjacent elements a block has.
    nblocks: &nblocks How many blocks are copied.
  diagnostics: &strided |
    These end the job with a message:

    - A stride is below 1, or below `bsize`, and there is more than one element or block.
    ${transfer-mistakes}
  see: [shmem_put(3), shmem_iget(3), shmemx_putmem_2d(3), shmem_quiet(3)]

- name: shmem_iget
  summary: copy evenly spaced elements or blocks out of a PE's memory
  routines: [shmem_iget, shmem_ibget]
  description: |
    `shmem_iget` copies `source`[i * `sst`] on `pe` to the caller's `dest`[i * `dst`], for each i below `nelems`. `shmem_ibget`
    does the same with `nblocks` runs of `bsize` elements, which start at those places. What lies between them is left alone.

    ${get-completion}
  arguments:
    dest: Where the first element goes, in any memory of the caller's.
    source: The symmetric address of the first element to read.
    nelems: *strided-count
    bsize: *bsize
    nblocks: *nblocks
  diagnostics: *strided
  see: [shmem_get(3), shmem_iput(3), shmemx_getmem_2d(3)]

- name: shmem_put_signal
  summary: copy an array into a PE's memory, and then tell that PE
  routines: [shmem_put_signal, shmem_put_signal_nbi]
  description: |
    A put, followed by an atomic update of a 64-bit signal on the same PE. Whoever sees the signal's new value also sees this
    call's data, with no fence. The signal says nothing about earlier puts, unless `shmem_fence` came between. With a count of 0
    only the signal is updated.

    Both arrive without a further call by the sender, and have arrived after a quiet. When a blocking form returns, `source`
    may be changed.

    ${put-nbi}

        if (me == 0)
            shmem_long_put_signal(inbox, data, n, &arrived, 1,
                                  SHMEM_SIGNAL_ADD, 1);
        if (me == 1)
            shmem_signal_wait_until(&arrived, SHMEM_CMP_GE, 1);
  arguments:
    dest: The symmetric address to write at. The range must not hold the signal.
    source: The data, in any memory of the caller's.
  diagnostics: |
    These end the job with a message:

    - `sig_op` is neither of the two operations.
    - `sig_addr` is not symmetric, or is not aligned to 8 bytes.
    ${transfer-mistakes}
  see: [shmem_signal_wait_until(3), shmem_signal_set(3), shmem_put(3)]

- name: shmem_signal_set
  summary: update a signal on a PE, or read one's own
  routines: [shmem_signal_set, shmem_signal_add, shmem_signal_fetch]
  description: |
    `shmem_signal_set` stores `signal` at `sig_addr` on `pe`, and `shmem_signal_add` adds it to what is there. They are atomic against each
    other and against `shmem_put_signal`. They may return before the signal has changed, and may overtake earlier puts unless
    `shmem_fence` came between. In C11 and C++, both names also take a context as their first argument.

    `shmem_signal_fetch` reads the caller's own copy of a signal atomically, and does not wait.
  returns: |
    `shmem_signal_fetch` returns the signal's value.
  diagnostics: ${update-mistakes}
  see: [shmem_put_signal(3), shmem_signal_wait_until(3), shmem_fence(3)]
