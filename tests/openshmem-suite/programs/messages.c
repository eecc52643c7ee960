/* Tagged messages, and teams from a list. */
#include "suite.h"

enum { LARGE = 700 * KIB + 3, MANY = 24 };

static void check_filled(const void *got, size_t bytes, uint64_t seed) {
    void *want = malloc(bytes + 1);
    fill(want, bytes, seed);
    check_bytes("a message", got, want, bytes);
    free(want);
}

static void check_error(int code, int want, const char *text) {
    char message[1024];
    CHECK_EQUAL(code, want);
    CHECK_EQUAL(shmemx_get_error(message, sizeof message), want);
    if (!strstr(message, text)) FAIL("\"%s\" lacks \"%s\"", message, text);
}

/* Every PE sends first, so the sends cannot have waited for their receives. */
static void small_sends_return_at_once(void) {
    for (int tag = 0; tag < MANY; tag++) {
        long value = 1000 * me + tag;
        CHECK_EQUAL(shmemx_send(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT64, right, tag), 0);
    }
    shmem_barrier_all();
    for (int tag = MANY - 1; tag >= 0; tag--) {
        long values[2] = {-1, -1};
        shmemx_status_t status;
        CHECK_EQUAL(shmemx_recv(SHMEM_TEAM_WORLD, values, 2, SHMEMX_TYPE_INT64, left, tag, &status), 0);
        CHECK(values[0] == 1000 * left + tag && values[1] == -1);
        CHECK(status.source == left && status.tag == tag && status.count == 1);
    }
}

static void large_message_between(bool symmetric_source, bool symmetric_dest) {
    char *plain = malloc(LARGE);
    char *source = symmetric_source ? symmetric(LARGE) : malloc(LARGE);
    char *dest = symmetric_dest ? symmetric(LARGE) : plain;
    fill(plain, LARGE, me);
    if (symmetric_source) store(source, plain, LARGE);
    else memcpy(source, plain, LARGE);

    shmemx_request_t send;
    CHECK_EQUAL(shmemx_send_nb(reversed_team, source, LARGE, SHMEMX_TYPE_UINT8, reversed(right), 1, SHMEMX_NO_STREAM, &send), 0);
    CHECK_EQUAL(shmemx_recv(reversed_team, dest, LARGE, SHMEMX_TYPE_UINT8, reversed(left), 1, NULL), 0);
    CHECK_EQUAL(shmemx_request_wait(&send, NULL), 0);
    if (symmetric_dest) load(plain, dest, LARGE);
    check_filled(plain, LARGE, left);
    if (!symmetric_source) free(source);
    free(plain);
}

/* The barrier ends only if the receive goes on while its PE is in another call. */
static void requests_need_no_further_call(void) {
    char *source = malloc(LARGE), *dest = malloc(LARGE);
    shmemx_request_t receive;
    shmemx_status_t status;
    fill(source, LARGE, me);
    CHECK_EQUAL(shmemx_recv_nb(SHMEM_TEAM_WORLD, dest, LARGE, SHMEMX_TYPE_UINT8, SHMEMX_ANY_SOURCE, SHMEMX_ANY_TAG, SHMEMX_NO_STREAM, &receive), 0);
    CHECK_EQUAL(shmemx_request_test(receive, 0), 0);
    for (int sender = 0; sender < npes; sender++) {
        shmem_barrier_all();
        if (me == sender) CHECK_EQUAL(shmemx_send(SHMEM_TEAM_WORLD, source, LARGE - 1, SHMEMX_TYPE_UINT8, right, 9), 0);
    }
    CHECK_EQUAL(shmemx_request_wait(&receive, &status), 0);
    CHECK(receive == SHMEMX_REQUEST_NULL && status.source == left && status.tag == 9 && status.count == LARGE - 1);
    check_filled(dest, LARGE - 1, left);
    free(source);
    free(dest);
    shmem_barrier_all();
}

static void mistakes_are_explained(void) {
    int values[4] = {0}, twice[] = {me, me}, outside[] = {npes};
    shmem_team_t team;
    shmemx_request_t request;
    shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    check_error(shmemx_send(SHMEM_TEAM_WORLD, values, 1, SHMEMX_TYPE_INT32, npes, 0), SHMEMX_ERR_ARGUMENT, "is outside 0..");
    check_error(shmemx_send(SHMEM_TEAM_WORLD, values, 1, SHMEMX_TYPE_INT32, me, SHMEMX_ANY_TAG), SHMEMX_ERR_ARGUMENT, "are for receives");
    check_error(shmemx_send(SHMEM_TEAM_WORLD, values, 1, 99, me, 0), SHMEMX_ERR_ARGUMENT, "99 is not a type");
    check_error(shmemx_send(SHMEM_TEAM_WORLD, values, -1, SHMEMX_TYPE_INT32, me, 0), SHMEMX_ERR_ARGUMENT, "more than any memory holds");
    check_error(shmemx_send(SHMEM_TEAM_INVALID, values, 1, SHMEMX_TYPE_INT32, me, 0), SHMEMX_ERR_ARGUMENT, "SHMEM_TEAM_INVALID");
    check_error(shmemx_recv(SHMEM_TEAM_WORLD, NULL, 1, SHMEMX_TYPE_INT32, me, 0, NULL), SHMEMX_ERR_ARGUMENT, "dest is NULL");
    check_error(shmemx_recv_nb(SHMEM_TEAM_WORLD, values, 1, SHMEMX_TYPE_INT32, me, -2, SHMEMX_NO_STREAM, &request), SHMEMX_ERR_ARGUMENT, "the tag -2");
    CHECK(request == SHMEMX_REQUEST_NULL);
    check_error(shmemx_team_create(SHMEM_TEAM_WORLD, outside, 1, 0, &team), SHMEMX_ERR_ARGUMENT, "members[0] is");
    check_error(shmemx_team_create(SHMEM_TEAM_WORLD, outside, 0, 0, &team), SHMEMX_ERR_ARGUMENT, "n_members is 0");
    check_error(shmemx_team_create(SHMEM_TEAM_WORLD, NULL, 1, 0, &team), SHMEMX_ERR_ARGUMENT, "members is NULL");
    if (npes > 1) {
        check_error(shmemx_team_create(SHMEM_TEAM_WORLD, twice, 2, 0, &team), SHMEMX_ERR_ARGUMENT, "List each PE once");
        check_error(shmemx_team_create(SHMEM_TEAM_WORLD, &right, 1, 0, &team), SHMEMX_ERR_ARGUMENT, "without this PE");
    }
    CHECK(team == SHMEM_TEAM_INVALID);

    CHECK_EQUAL(shmemx_send(SHMEM_TEAM_WORLD, values, 4, SHMEMX_TYPE_INT32, right, 3), 0);
    check_error(shmemx_recv(SHMEM_TEAM_WORLD, values, 3, SHMEMX_TYPE_INT32, left, 3, NULL), SHMEMX_ERR_MISMATCH, "sent 4 of int32");
    shmemx_set_error_mode(SHMEMX_ERRORS_FATAL);

    CHECK_EQUAL(shmemx_recv_nb(SHMEM_TEAM_WORLD, values, 1, SHMEMX_TYPE_INT32, left, 4, SHMEMX_NO_STREAM, &request), 0);
    shmemx_request_cancel(request);
    CHECK_EQUAL(shmemx_request_wait(&request, NULL), SHMEMX_ERR_CANCELLED);
}

/* The even PEs, and the odd ones, each make a team in which the first comes last. */
static void teams_from_lists(void) {
    int members[MAX_PES], count = 0;
    for (int pe = me % 2 + 2; pe < npes; pe += 2) members[count++] = pe;
    members[count++] = me % 2;
    shmem_team_t team;
    CHECK_EQUAL(shmemx_team_create(SHMEM_TEAM_WORLD, members, count, 0, &team), 0);
    int rank = shmem_team_my_pe(team);
    CHECK(shmem_team_n_pes(team) == count && members[rank] == me);

    static int mine, all[MAX_PES], from_previous;
    mine = me;
    CHECK_EQUAL(shmem_int_fcollect(team, all, &mine, 1), 0);
    check_bytes("the members", all, members, count * sizeof *members);

    int next = (rank + 1) % count, previous = (rank + count - 1) % count, got;
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_team_create_ctx(team, 0, &ctx), 0);
    shmem_ctx_int_p(ctx, &from_previous, me, next);
    shmem_ctx_quiet(ctx);
    CHECK_EQUAL(shmemx_send(team, &me, 1, SHMEMX_TYPE_INT32, next, 0), 0);
    CHECK_EQUAL(shmemx_recv(team, &got, 1, SHMEMX_TYPE_INT32, previous, 0, NULL), 0);
    CHECK(got == members[previous] && from_previous == got);
    shmem_team_destroy(team);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    small_sends_return_at_once();
    for (int kinds = 0; kinds < 4; kinds++) large_message_between(kinds & 1, kinds & 2);
    requests_need_no_further_call();
    mistakes_are_explained();
    teams_from_lists();

    static int never;
    shmemx_request_t left_to_finalize;
    CHECK_EQUAL(shmemx_recv_nb(SHMEM_TEAM_WORLD, &never, 1, SHMEMX_TYPE_INT32, left, 5, SHMEMX_NO_STREAM, &left_to_finalize), 0);
    return suite_end();
}
