/* Stands before libpmix, and brings about the fault that FAULT names. On one host, the addresses are the third shared value. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { not_found = -46 };

struct process {
    char namespace[256];
    uint32_t rank;
};

static int is_chosen(const char *fault) { return !strcmp(getenv("FAULT"), fault); }

static int is_address(const char *key) { return key && !strcmp(key, "goshmem.3"); }

static int own_rank(void) { return atoi(getenv("PMIX_RANK")); }

int PMIx_Fence(void *processes, size_t process_count, void *infos, size_t count) {
    static int fences;
    if (++fences == 3 && is_chosen("death") && own_rank() == 1) raise(SIGKILL);
    return ((typeof(&PMIx_Fence))dlsym(RTLD_NEXT, "PMIx_Fence"))(processes, process_count, infos, count);
}

int PMIx_Put(uint8_t scope, const char *key, void *value) {
    if (is_address(key) && is_chosen("put") && own_rank() == 1) return not_found;
    return ((typeof(&PMIx_Put))dlsym(RTLD_NEXT, "PMIx_Put"))(scope, key, value);
}

int PMIx_Get(const struct process *owner, const char *key, void *infos, size_t count, void *value) {
    if (is_address(key) && owner->rank == 32 && is_chosen("get") && own_rank() != 32) return not_found;
    return ((typeof(&PMIx_Get))dlsym(RTLD_NEXT, "PMIx_Get"))(owner, key, infos, count, value);
}
