/* Selecting a device, and its heap. */
#pragma once

#include <thread>

#include "support.h"

static bool has_selected(int wanted_kind, int wanted_index) {
    int kind, index;
    SUCCEEDS(shmemx_device_query(&kind, &index));
    return kind == wanted_kind && index == wanted_index;
}

static void mistakes_select_nothing() {
    CHECK(shmemx_device_select(7, 0) == SHMEMX_ERR_ARGUMENT && failed_with(SHMEMX_ERR_ARGUMENT, "kind is 7"));
    CHECK(shmemx_device_select(vendor::kind(), -2) && failed_with(SHMEMX_ERR_ARGUMENT, "index is -2"));
    CHECK(shmemx_device_select(vendor::kind(), 999) && failed_with(SHMEMX_ERR_ARGUMENT, "PU 999"));
    CHECK(shmemx_device_query(nullptr, nullptr) && failed_with(SHMEMX_ERR_ARGUMENT, "NULL"));
    CHECK(shmemx_device_synchronize(stream) && failed_with(SHMEMX_ERR_ARGUMENT, "Call shmemx_device_select first"));
    SUCCEEDS(shmemx_device_synchronize(SHMEMX_NO_STREAM));
    CHECK(has_selected(SHMEMX_DEVICE_NONE, -1));
}

/* PE 0 alone selects, on a thread that has no context. */
static void selecting_is_local() {
    const size_t count = 1000, bytes = count * sizeof(int32_t);
    int32_t *inbox = (int32_t *)shmem_calloc(count, sizeof(int32_t));
    if (me == 0) {
        void *source = vendor::allocate(bytes, false);
        vendor::copy_now(source, pattern(7, count).data(), bytes);
        std::thread([] { SUCCEEDS(shmemx_device_select(vendor::kind(), device)); }).join();
        std::thread([&] { shmem_putmem(inbox, source, bytes, next); }).join();
        vendor::release(source, false);
    }
    shmem_barrier_all();
    CHECK(previous != 0 || Values(inbox, inbox + count) == pattern(7, count));
    CHECK(pes == 1 || (!shmemx_device_malloc(8) && failed_with(SHMEMX_ERR_ARGUMENT, "it has selected no device")));
    shmem_free(inbox);
}

static void a_pe_has_one_device() {
    SUCCEEDS(shmemx_device_select(vendor::kind(), SHMEMX_DEVICE_CURRENT));
    SUCCEEDS(shmemx_device_select(vendor::kind(), device));
    CHECK(shmemx_device_select(vendor::kind(), device + 1) && failed_with(SHMEMX_ERR_ARGUMENT, "already, and cannot also use"));
    CHECK(shmemx_device_select(vendor::other_kind(), device) && failed_with(SHMEMX_ERR_ARGUMENT, "already, and cannot also use"));
    CHECK(has_selected(vendor::kind(), device));
    CHECK(vendor::current_device() == device);
}

static void symmetric_host_buffers_cost_no_query() {
    int64_t *words = (int64_t *)shmem_calloc(8, sizeof(int64_t));
    words[0] = me;
    uint64_t before = vendor::pointer_queries();
    shmem_putmem(words + 1, words, sizeof *words, next);
    shmem_barrier_all();
    shmem_getmem(words + 2, words, sizeof *words, next);
    shmem_int64_sum_reduce(SHMEM_TEAM_WORLD, words + 3, words, 1);
    CHECK(vendor::pointer_queries() == before || shmem_team_n_pes(SHMEM_TEAM_SHARED) < pes); /* the network has buffers of its own */
    CHECK(words[1] == previous && words[2] == next && words[3] == pes * (pes - 1) / 2);
    shmem_free(words);
}

static void the_heap_holds_large_blocks() {
    CHECK(!shmemx_device_malloc(0));
    CHECK(!shmemx_device_malloc((size_t)1 << 50) && failed_with(SHMEMX_ERR_SYSTEM, "shmemx_device_malloc"));
    void *first = shmemx_device_malloc(100);
    const size_t count = 3 << 20; /* past the first piece of a heap that grows */
    int32_t *block = (int32_t *)shmemx_device_calloc(count, sizeof *block);
    CHECK(block && (uintptr_t)block % 512 == 0);
    Values seen(count, 1);
    shmem_int32_get(seen.data(), block, count, next);
    CHECK(seen == Values(count));
    shmem_barrier_all();
    shmem_int32_put(block, pattern(me, count).data(), count, next);
    shmem_barrier_all();
    shmem_int32_get(seen.data(), block, count, me);
    CHECK(seen == pattern(previous, count));
    shmemx_device_free(block);
    shmemx_device_free(first);
    shmemx_device_free(first);
    CHECK(failed_with(SHMEMX_ERR_ARGUMENT, "freed already"));
}

static void standard_routines_work_on_the_heap() {
    const size_t count = 5000;
    Buffer source(SYMMETRIC, pattern(me, count)), dest(SYMMETRIC, count);
    uint64_t *words = (uint64_t *)shmemx_device_calloc(2, sizeof *words);
    shmem_uint64_atomic_inc(words + 1, 0);
    shmem_int32_put_signal(dest.data, source.data, count, words, 5, SHMEM_SIGNAL_SET, next);
    CHECK(shmem_signal_wait_until(words, SHMEM_CMP_NE, 0) == 5);
    CHECK(dest.read() == pattern(previous, count));
    shmem_barrier_all();
    CHECK(shmem_uint64_g(words + 1, 0) == (uint64_t)pes);
    SUCCEEDS(shmem_int32_sum_reduce(SHMEM_TEAM_WORLD, dest.data, source.data, count));
    CHECK(dest.read() == tabulate(count, sum_of_elements));
    shmemx_device_free(words);
}

/* Data goes from each heap to the other, and the selected device's outlives the vendor's. */
static void exchange_with(void *theirs, size_t count) {
    Buffer ours(SYMMETRIC, pattern(me, count)), back(SYMMETRIC, count);
    shmem_putmem(theirs, ours.data, ours.bytes(), next);
    shmem_barrier_all();
    shmem_putmem(back.data, theirs, ours.bytes(), previous);
    shmem_barrier_all();
    CHECK(back.read() == pattern(me, count));
    vendor::close_own_heap(theirs);
    shmem_getmem(back.data, ours.data, ours.bytes(), next);
    CHECK(back.read() == pattern(next, count));
}

static void the_vendors_heap_may_come_second() {
    const size_t count = 1 << 20;
    exchange_with(vendor::open_own_heap(count * sizeof(int32_t)), count);
}

static void the_vendors_heap_may_come_first() {
    const size_t count = 1000;
    void *theirs = vendor::open_own_heap(count * sizeof(int32_t));
    CHECK(has_selected(SHMEMX_DEVICE_NONE, -1));
    SUCCEEDS(shmemx_device_select(vendor::kind(), device));
    exchange_with(theirs, count);
}
