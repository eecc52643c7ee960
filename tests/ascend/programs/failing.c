/* Makes calls of the runtime fail on PE 1.
 *   setup NAME...     each call of each name in turn, in routines that have a result
 *   transfers NAME... none, and lists the names that the routines without a result use
 *   transfers-with RULE */
#include "support.h"

static int complaints, notes;
static const char *culprit;

static void listen(int level, const char *message) { *(level >= 2 ? &complaints : &notes) += strstr(message, culprit) != NULL; }

static void fail_by(const char *rule) { CHECK(me != 1 || aclemuSet("ACLEMU_FAIL", rule) == 0); }

/* Returns how many routines reported a failure. */
static int set_up(void) {
    aclshmemx_init_attr_t attr = attributes();
    attr.local_mem_size = 1;
    if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) != 0) return 1;
    aclshmem_team_t team;
    int failures = aclshmemx_malloc(8, HOST_SIDE) == NULL;
    failures += aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) != 0;
    failures += aclshmemx_set_mte_config(0, 256, 0) != 0;
    return failures + (aclshmem_finalize() != 0);
}

static void fail_set_up(char **names) {
    static int injected, anywhere, warnings;
    shmem_init();
    aclshmemx_set_extern_logger(listen);
    uint64_t live = aclemuCount("live");
    for (; (culprit = *names); names++) {
        for (int nth = 1;; nth++) {
            char rule[128];
            snprintf(rule, sizeof rule, "%s:%d", culprit, nth);
            uint64_t before = aclemuCount("injected");
            complaints = notes = 0;
            fail_by(rule);
            int failures = set_up();
            fail_by(NULL);
            check(aclemuCount("live") == live && aclshmemx_init_status() == ACLSHMEM_STATUS_NOT_INITIALIZED, rule, __FILE__, __LINE__);
            injected = aclemuCount("injected") > before;
            shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &warnings, &complaints, 1); /* one PE warns for the job */
            const char *survival = warnings ? "warned" : notes ? "noted" : "silent";
            if (injected) printf("%s %s\n", failures ? (complaints ? "failed" : "refused") : survival, rule);
            shmem_int_max_reduce(SHMEM_TEAM_WORLD, &anywhere, &injected, 1);
            if (!anywhere) {
                CHECK(failures == 0);
                break;
            }
        }
    }
    shmem_finalize();
}

/* Uses only the library, so that every failure is the library's to report. */
static void transfer(const char *rule, char **names) {
    start();
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream) == 0);
    uint64_t before[256];
    for (int i = 0; names[i]; i++) before[i] = aclemuCount(names[i]);
    fail_by(rule);
    int32_t *words = aclshmem_calloc(8, 4), sent[2] = {me + 1, me + 2}, got[4] = {0};
    aclshmem_int32_iput(words, sent, 2, 1, 2, next);
    aclshmem_int32_put_signal(words + 1, sent, 1, (uint8_t *)(words + 4), 1, ACLSHMEM_SIGNAL_ADD, next);
    aclshmem_signal_wait_until(words + 4, ACLSHMEM_CMP_EQ, 1);
    aclshmemx_putmem_on_stream(words + 3, words, 4, next, stream);
    aclshmemx_barrier_all_on_stream(stream);
    aclshmemx_signal_op_on_stream(words + 5, 1, ACLSHMEM_SIGNAL_SET, me, stream);
    aclshmem_signal_wait_until(words + 5, ACLSHMEM_CMP_EQ, 1);
    aclshmem_int32_get(got, words, 4, me);
    CHECK(got[0] == previous + 1 && got[1] == previous + 1 && got[2] == previous + 2 && got[3] == me + 1);
    fail_by(NULL);
    for (int i = 0; me == 1 && names[i]; i++) {
        if (aclemuCount(names[i]) > before[i]) printf("used %s %d\n", names[i], (int)(aclemuCount(names[i]) - before[i]));
    }
    if (aclemuCount("injected")) printf("survived\n");
    CHECK(aclshmem_finalize() == 0 && aclrtDestroyStream(stream) == 0);
}

int main(int argc, char **argv) {
    take_device();
    CHECK(argc > 2 && argc < 256);
    if (strcmp(argv[1], "setup") == 0) fail_set_up(argv + 2);
    else if (strcmp(argv[1], "transfers") == 0) transfer(NULL, argv + 2);
    else transfer(argv[2], argv + argc);
    release_device();
}
