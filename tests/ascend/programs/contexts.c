/* Hundreds of contexts, each with a put from the host under way to every device. */
#include "support.h"

enum { CONTEXTS = 300 };

int main(void) {
    static shmem_ctx_t contexts[CONTEXTS];
    static int32_t values[CONTEXTS];
    begin();
    int32_t *inbox = aclshmem_calloc((size_t)pes * CONTEXTS, sizeof *inbox);
    for (int i = 0; i < CONTEXTS; i++) {
        CHECK(shmem_ctx_create(0, &contexts[i]) == 0);
        values[i] = 1000 * me + i;
        for (int pe = 0; pe < pes; pe++) shmem_ctx_int32_put_nbi(contexts[i], &inbox[me * CONTEXTS + i], &values[i], 1, pe);
    }
    CHECK(aclemuCount("live.stream") <= 32);
    for (int i = 0; i < CONTEXTS; i++) shmem_ctx_destroy(contexts[i]);
    aclshmem_barrier_all();
    for (int i = 0; i < pes * CONTEXTS; i++) CHECK(load(&inbox[i]) == 1000 * (i / CONTEXTS) + i % CONTEXTS);
    end();
}
