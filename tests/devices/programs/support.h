/* What the cases share. A program defines what namespace vendor declares, and includes cases.h. */
#pragma once

#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <vector>

static int me, pes, next, previous, device;
static shmemx_stream_t stream;

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define SUCCEEDS(call) CHECK((call) == 0)

static void check(bool holds, const char *what, const char *file, int line) {
    if (holds) return;
    char message[1024];
    shmemx_get_error(message, sizeof message);
    fprintf(stderr, "%s:%d: PE %d: %s does not hold. %s\n", file, line, me, what, message);
    _exit(99);
}

/* Takes the thread's error. */
static bool failed_with(int code, const char *text) {
    char message[1024];
    int actual = shmemx_get_error(message, sizeof message);
    if (actual == code && strstr(message, text)) return true;
    fprintf(stderr, "PE %d has the error %d: %s\n", me, actual, message);
    return false;
}

namespace vendor {
static int kind();
static int other_kind();
/* Sets this PE's device on the thread, and returns its index. */
static int begin();
static int current_device();
static void *allocate(size_t bytes, bool pinned);
static void release(void *block, bool pinned);
static shmemx_stream_t create_stream();
/* Waits for none of the cases' streams. */
static void copy_now(void *dest, const void *source, size_t bytes);
static void copy_on(shmemx_stream_t on, void *dest, const void *source, size_t bytes);
static void call_on(shmemx_stream_t on, void (*function)(void *), void *argument);
static void while_capturing(shmemx_stream_t on, const std::function<void()> &work);
/* The heap of the vendor's own SHMEM interface. */
static void *open_own_heap(size_t bytes);
static void close_own_heap(void *block);
enum Calls { NO_CALLS, COPIES, QUERIES };
static bool is_emulated();
/* The rest do nothing on hardware, and give 0. */
static void fail(Calls calls);
static uint64_t live_objects();
static uint64_t pointer_queries();
} // namespace vendor

enum Place { PRIVATE, SYMMETRIC, PINNED, PAGEABLE, PLACES };
using Values = std::vector<int32_t>;

/* All PEs make one together, though its place may differ among them. */
class Buffer {
  public:
    Buffer(Place where, const Values &values) : place(where), count(values.size()), host(count) {
        symmetric = shmemx_device_malloc(bytes());
        CHECK(symmetric != nullptr);
        void *block = place == SYMMETRIC ? symmetric : place == PAGEABLE ? host.data() : vendor::allocate(bytes(), place == PINNED);
        data = (int32_t *)block;
        copy(data, values.data());
    }
    Buffer(Place where, size_t zeros) : Buffer(where, Values(zeros)) {}
    Buffer(const Buffer &) = delete;
    ~Buffer() {
        if (place == PRIVATE || place == PINNED) vendor::release(data, place == PINNED);
        shmemx_device_free(symmetric);
    }

    size_t bytes() const { return count * sizeof(int32_t); }

    Values read() const {
        Values values(count);
        copy(values.data(), data);
        return values;
    }

    int32_t *data;

  private:
    void copy(void *dest, const void *source) const {
        if (place == PRIVATE || place == SYMMETRIC) vendor::copy_now(dest, source, bytes());
        else memcpy(dest, source, bytes());
    }

    Place place;
    size_t count;
    Values host;
    void *symmetric;
};

template <typename Function> static Values tabulate(size_t count, Function value_at) {
    Values values(count);
    for (size_t i = 0; i < count; i++) values[i] = (int32_t)value_at(i);
    return values;
}

static int32_t element(int pe, size_t i) { return (int32_t)(1000 * pe + i % 997); }
static int32_t sum_of_elements(size_t i) { return 1000 * pes * (pes - 1) / 2 + pes * element(0, i); }

static Values pattern(int pe, size_t count) {
    return tabulate(count, [pe](size_t i) { return element(pe, i); });
}

/* Holds a stream's later tasks back until it is opened. */
class Gate {
  public:
    explicit Gate(shmemx_stream_t held) : on(held) { vendor::call_on(on, await, this); }
    ~Gate() {
        open();
        SUCCEEDS(shmemx_device_synchronize(on));
    }
    void open() { is_open = true; }

  private:
    static void await(void *gate) {
        while (!((Gate *)gate)->is_open) usleep(200);
    }

    shmemx_stream_t on;
    std::atomic<bool> is_open{false};
};

static void initialise() {
    int provided;
    SUCCEEDS(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
    me = shmem_my_pe();
    CHECK(shmem_n_pes() == pes);
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
}
