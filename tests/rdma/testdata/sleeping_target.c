/* PE 1 sleeps outside the library, so each of PE 0's requests has to wake its background thread. The pauses vary, so that
   some request comes just as that thread goes to sleep. */
#include "common.h"

enum { REQUESTS = 3000, PAUSES = 50, TURNS_PER_PAUSE = 1000 };

static long count;

static void pause_for(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) continue;
}

int main(void) {
    shmem_init();
    if (shmem_my_pe() == 0) {
        for (int i = 0; i < REQUESTS; i++) {
            CHECK(shmem_long_atomic_fetch_inc(&count, 1) == i);
            pause_for(i % PAUSES * TURNS_PER_PAUSE);
        }
    }
    while (shmem_my_pe() == 1 && __atomic_load_n(&count, __ATOMIC_ACQUIRE) < REQUESTS) usleep(10000);
    return pass();
}
