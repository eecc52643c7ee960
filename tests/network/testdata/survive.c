/* Two PEs check a million operations each while they reset their connection. Halfway, PE 0 runs the command in
 * argv[1], which takes a network interface down. */
#include "common.h"

enum { BATCHES = 100, ROUNDS = 3334, BLOCK = 40000 };

static long counter, fetched[ROUNDS], slots[ROUNDS], source[BLOCK], block[BLOCK];

/* Connecting to AF_UNSPEC drops what is unsent and unread, and sends a reset. */
static int reset(struct sockaddr_in *used) {
    int any = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        if (tcp_socket(fd, TCP_ESTABLISHED, used))
            any |= connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) == 0;
    return any;
}

int main(int argc, char **argv) {
    int me = start_pair(), peer = 1 - me;
    long resets = 0, operations = 0;
    for (long batch = 0; batch < BATCHES; batch++) {
        struct sockaddr_in used;
        for (long i = 0; i < BLOCK; i++) source[i] = batch * BLOCK + i;
        for (long i = 0; i < ROUNDS; i++, operations += 3) {
            shmem_long_atomic_add(&counter, 1, peer);
            shmem_fence();
            shmem_long_atomic_fetch_add_nbi(&fetched[i], &counter, 1, peer);
            shmem_fence();
            shmem_long_p(&slots[i], batch * ROUNDS + i, peer);
            if (i == ROUNDS / 2) shmem_long_put_nbi(block, source, BLOCK, peer);
            if (i == ROUNDS / 3 && batch == BATCHES / 2 && me == 0 && argc > 1) CHECK(system(argv[1]) == 0);
            if (i != (batch * 331) % ROUNDS || batch % 2 != me) continue;
            while (!reset(&used)) shmem_long_atomic_fetch(&counter, peer);
            resets++;
        }
        shmem_barrier_all();
        CHECK(counter == 2 * ROUNDS * (batch + 1) && memcmp(block, source, sizeof block) == 0);
        for (long i = 0, first = batch * ROUNDS; i < ROUNDS; i++) CHECK(slots[i] == first + i && fetched[i] == 2 * (first + i) + 1);
        shmem_barrier_all();
    }
    printf("PE %d: %ld operations, %ld resets\n", me, operations, resets);
    shmem_finalize();
    return 0;
}
