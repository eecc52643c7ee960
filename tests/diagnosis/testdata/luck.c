/* Programs that work on shared memory by luck. With FIXED in the environment they have the call that they lack. */
#include "cases.h"

enum { ROUNDS = 8 };
#define FIX(call) do { if (getenv("FIXED")) call; } while (0)

static long data[ROUNDS], flags[ROUNDS];
static uint64_t signals[ROUNDS];

#define EACH_ROUND for (int i = 0; i < ROUNDS; i++, shmem_barrier_all())

CASE(quiet_before_sync) {
    EACH_ROUND {
        shmem_long_p(&data[i], 1, right);
        FIX(shmem_quiet());
        shmem_sync_all();
        EXPECT(data[i] == 1);
    }
}

CASE(quiet_after_get) {
    data[0] = 1;
    shmem_barrier_all();
    long value = 0;
    shmem_long_get_nbi(&value, data, 1, right);
    FIX(shmem_quiet());
    EXPECT(value == 1);
}

CASE(quiet_after_fetch) {
    long old = -1;
    shmem_long_atomic_fetch_inc_nbi(&old, data, right);
    FIX(shmem_quiet());
    EXPECT(old == 0);
}

CASE(quiet_before_reuse) {
    long value = 1;
    shmem_long_put_nbi(data, &value, 1, right);
    FIX(shmem_quiet());
    value = 2;
    shmem_barrier_all();
    EXPECT(data[0] == 1);
}

CASE(quiet_of_context) {
    shmem_ctx_t context;
    EXPECT(shmem_ctx_create(0, &context) == 0);
    EACH_ROUND {
        shmem_ctx_long_p(context, &data[i], 1, right);
        FIX(shmem_ctx_quiet(context));
        shmem_barrier_all();
        EXPECT(data[i] == 1);
    }
}

/* A fence orders only what goes to one PE. */
CASE(quiet_for_third_pe) {
    EACH_ROUND {
        if (me == 0) {
            shmem_long_p(&data[i], 1, 1);
            shmem_fence();
            FIX(shmem_quiet());
            shmem_long_atomic_set(&flags[i], 1, 2);
        } else if (me == 2) {
            shmem_long_wait_until(&flags[i], SHMEM_CMP_EQ, 1);
            EXPECT(shmem_long_g(&data[i], 1) == 1);
        }
    }
}

CASE(fence_before_flag) {
    EACH_ROUND {
        if (me == 0) {
            shmem_long_p(&data[i], 1, 1);
            FIX(shmem_fence());
            shmem_long_atomic_set(&flags[i], 1, 1);
        } else if (me == 1) {
            shmem_long_wait_until(&flags[i], SHMEM_CMP_EQ, 1);
            EXPECT(data[i] == 1);
        }
    }
}

/* A signal vouches for its own data alone. */
CASE(fence_before_signal) {
    long one = 1;
    EACH_ROUND {
        shmem_long_p(&data[i], 1, right);
        FIX(shmem_fence());
        shmem_long_put_signal(&flags[i], &one, 1, &signals[i], 1, SHMEM_SIGNAL_SET, right);
        shmem_signal_wait_until(&signals[i], SHMEM_CMP_EQ, 1);
        EXPECT(data[i] == 1);
    }
}

CASE(wait_for_signal) {
    long one = 1;
    EACH_ROUND {
        shmem_long_put_signal(&data[i], &one, 1, &signals[i], 1, SHMEM_SIGNAL_SET, right);
        shmem_sync_all();
        FIX(shmem_signal_wait_until(&signals[i], SHMEM_CMP_EQ, 1));
        EXPECT(data[i] == 1);
    }
}
