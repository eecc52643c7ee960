/* Runs MODEL_STEPS random steps from MODEL_SEED, and says at which one the job failed. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model.h"

struct step step;
static uint64_t seed, draws;
static bool finished;

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step.text, sizeof step.text, format, arguments);
    va_end(arguments);
}

void expect_bytes(const struct step *origin, const char *what, const void *got, const void *want, size_t bytes) {
    if (memcmp(got, want, bytes) == 0) return;
    char text[400];
    snprintf(text, sizeof text, "seed %" PRIu64 ", step %ld (%s): %s", seed, origin->number, origin->text, what);
    check_bytes(text, got, want, bytes);
}

void expect_equal(const char *what, uint64_t got, uint64_t want) {
    if (got != want) FAIL("seed %" PRIu64 ", step %ld (%s): %s is %#" PRIx64 ", not %#" PRIx64, seed, step.number, step.text, what, got, want);
}

/* The library goes through exit when it ends a job, as for a deadlock. */
static void report_unfinished_step(void) {
    if (!finished) fprintf(stderr, "PE %d ended at seed %" PRIu64 ", step %ld (%s)\n", me, seed, step.number, step.text);
}

uint64_t random_word(void) { return mix(seed, draws++); }

size_t random_below(size_t limit) { return random_word() % limit; }

bool one_in(size_t count) { return random_below(count) == 0; }

size_t random_size(size_t unit, size_t most) {
    size_t bytes;
    switch (random_below(8)) {
    case 0:
    case 1: bytes = random_below(17); break;
    case 2:
    case 3: bytes = random_below(300); break;
    case 4:
    case 5: bytes = INLINE_LIMIT - 2 * unit + random_below(5) * unit; break;
    case 6: bytes = random_below(12 * KIB); break;
    default: bytes = random_below(most + 1);
    }
    if (bytes > most) bytes = most;
    return bytes < unit ? unit : bytes / unit * unit;
}

void *random_bytes(size_t bytes) {
    void *data = malloc(bytes);
    CHECK(data != NULL);
    fill(data, bytes, random_word());
    return data;
}

void *duplicate(const void *data, size_t bytes) {
    void *copy = malloc(bytes);
    CHECK(copy != NULL);
    return memcpy(copy, data, bytes);
}

static void step_lag(void) {
    int pe = random_member(world);
    describe("PE %d sleeps", pe);
    if (pe == me) sleep_microseconds(500);
}

static const struct {
    void (*run)(void);
    size_t weight;
} kinds[] = {
    {step_put, 16}, {step_get, 12}, {step_strided_put, 4}, {step_strided_get, 4}, {step_put_with_signal, 8},
    {step_store, 4}, {step_load, 6}, {step_atomic, 16}, {step_tickets, 1}, {step_lock, 2}, {step_quiet, 3}, {step_sync, 2},
    {step_allocate, 2}, {step_reallocate, 2}, {step_free, 1}, {step_split, 2}, {step_destroy_team, 1}, {step_lag, 1},
    {step_broadcast, 3}, {step_collect, 3}, {step_alltoall, 3}, {step_reduce, 4}, {step_scan, 2},
};

static void run_random_step(void) {
    size_t total = 0;
    for (size_t i = 0; i < LENGTH(kinds); i++) total += kinds[i].weight;
    size_t kind = 0;
    for (size_t choice = random_below(total); choice >= kinds[kind].weight; kind++) choice -= kinds[kind].weight;
    kinds[kind].run();
}

static uint64_t number_from(const char *variable) {
    const char *text = getenv(variable);
    if (!text) FAIL("%s is not set", variable);
    return strtoull(text, NULL, 10);
}

int main(int argc, char **argv) {
    seed = number_from("MODEL_SEED");
    long steps = (long)number_from("MODEL_STEPS");
    suite_begin(argc, argv);
    CHECK(npes <= MODEL_PES);
    atexit(report_unfinished_step);
    describe("setting up");
    begin_teams();
    begin_ordering();
    begin_locks();
    begin_memory();
    for (step.number = 1; step.number <= steps; step.number++) {
        run_random_step();
        if (needs_checkpoint() || one_in(200) || step.number == steps) checkpoint();
    }
    end_teams();
    finished = true;
    return suite_end();
}
