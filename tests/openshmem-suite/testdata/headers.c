/* Valid in every version of C and C++ that the headers support. */
#include HEADER

#if defined(I) || defined(complex) || defined(noreturn) || (defined(bool) && !defined(__cplusplus))
#error "the header takes names that belong to the program"
#endif

static shmem_team_t teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, SHMEM_TEAM_INVALID};
static shmem_ctx_t contexts[] = {SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID};
static long words[SHMEM_SYNC_SIZE] = {SHMEM_SYNC_VALUE};
static uint64_t signal_word;

static int never_returns(void) { shmem_global_exit(1); }

int main(void) {
    static const char vendor[SHMEM_MAX_NAME_LEN] = "by " SHMEM_VENDOR_STRING;
    shmem_sync(0, 0, 1, words);
    shmem_wait_until(words, SHMEM_CMP_EQ, 0);
    shmem_signal_add(&signal_word, 1, 0);
    shmem_ctx_putmem(contexts[0], words, vendor, 1, 0);
#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
    shmem_sync(teams[0]);
    shmem_signal_set(contexts[0], &signal_word, 1, 0);
    shmem_p(contexts[0], words, shmem_g(words, 0), 0);
#endif
#ifdef CONTEXT /* No atomic takes this type. */
    shmem_atomic_inc(CONTEXT (char *)words, 0);
#endif
    return teams[1] == SHMEM_TEAM_INVALID ? never_returns() : 0;
}
