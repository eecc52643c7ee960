/* The ways in which PEs meet. The first argument picks one. */
#define _POSIX_C_SOURCE 200809L
#include "support.h"

#include <arpa/inet.h>
#include <time.h>
#include <unistd.h>

static void use_once(aclshmemx_bootstrap_t way, aclshmemx_init_attr_t *attr) {
    CHECK(aclshmemx_init_attr(way, attr) == 0);
    CHECK(aclshmem_my_pe() == attr->my_pe && aclshmem_n_pes() == pes);
    check_ring();
    CHECK(aclshmem_finalize() == 0);
}

/* Passes bytes from PE 0 to the others through a file, as a program without MPI would. */
static void share(const char *folder, int number, void *bytes, size_t size) {
    char draft[4096], path[4096];
    snprintf(draft, sizeof draft, "%s/draft", folder);
    snprintf(path, sizeof path, "%s/%d", folder, number);
    FILE *file;
    if (me == 0) {
        CHECK((file = fopen(draft, "w")) && fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0 && rename(draft, path) == 0);
        return;
    }
    while (!(file = fopen(path, "r"))) nanosleep(&(struct timespec){0, 2000000}, NULL);
    CHECK(fread(bytes, size, 1, file) == 1 && fclose(file) == 0);
}

/* The PEs' numbers are the program's choice, not the launcher's. */
static void by_address(const char *address) {
    aclshmemx_init_attr_t attr = attributes();
    strcpy(attr.ip_port, address);
    use_once(ACLSHMEMX_INIT_WITH_DEFAULT, &attr);
    attr.my_pe = pes - 1 - me;
    use_once(ACLSHMEMX_INIT_WITH_DEFAULT, &attr);
}

static void by_socket(const char *folder) {
    aclshmemx_init_attr_t attr = attributes();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (me == 0) {
        int bound = attr.option_attr.sockFd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(bind(bound, (struct sockaddr *)&address, sizeof address) == 0);
        CHECK(getsockname(bound, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    }
    share(folder, 0, &address, sizeof address);
    sprintf(attr.ip_port, "tcp://127.0.0.1:%d", ntohs(address.sin_port));
    use_once(ACLSHMEMX_INIT_WITH_DEFAULT, &attr);
}

static void by_id(const char *folder) {
    aclshmemx_bootstrap_t ways[] = {ACLSHMEMX_INIT_WITH_UNIQUEID, ACLSHMEMX_INIT_WITH_DEFAULT, ACLSHMEMX_INIT_WITH_UNIQUEID | ACLSHMEMX_INIT_WITH_MPI};
    for (int i = 0; i < 3; i++) {
        aclshmemx_uniqueid_t id = ACLSHMEM_UNIQUEID_INITIALIZER;
        aclshmemx_init_attr_t attr = ACLSHMEMX_INIT_ATTR_INITIALIZER;
        CHECK(me != 0 || aclshmemx_get_uniqueid(&id) == 0);
        share(folder, i, &id, sizeof id);
        CHECK(id.version == ACLSHMEM_UNIQUEID_VERSION);
        CHECK(aclshmemx_set_attr_uniqueid_args(me, pes, -1, &id, &attr) == ACLSHMEM_INVALID_VALUE);
        CHECK(aclshmemx_set_attr_uniqueid_args(me, pes, HEAP_SIZE, NULL, &attr) == ACLSHMEM_INVALID_PARAM);
        CHECK(aclshmemx_set_attr_uniqueid_args(me, pes, HEAP_SIZE, &id, &attr) == 0 && attr.comm_args == &id);
        use_once(ways[i], &attr);
    }
}

static void start_instance(uint64_t id, int rank, int size) {
    aclshmemx_init_attr_t attr = attributes();
    attr.instance_id = id, attr.my_pe = rank, attr.n_pes = size;
    strcpy(attr.ip_port, "tcp://127.0.0.1:0");
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) == 0);
    CHECK(atoi(strrchr(attr.ip_port, ':') + 1) == atoi(getenv("SHMEM_INSTANCE_PORT_RANGE")) + (int)id);
}

static void expect_instance(uint64_t id, int rank, int size) {
    CHECK(aclshmemx_instance_ctx_get()->id == id && aclshmem_my_pe() == rank && aclshmem_n_pes() == size);
    CHECK(shmem_my_pe() == rank && shmem_n_pes() == size);
    check_ring();
}

/* Instance 0 has all PEs, instance 1 has them backwards, and instance 2 has the first two. */
static void instances(void) {
    CHECK(aclshmemx_instance_ctx_get()->id == 0);
    start();
    int32_t *kept = aclshmem_calloc(2, 4);
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream) == 0);
    aclshmemx_signal_wait_until_on_stream(kept, ACLSHMEM_CMP_EQ, 1, stream);
    aclshmemx_signal_op_on_stream(kept + 1, me, ACLSHMEM_SIGNAL_SET, next, stream);

    start_instance(1, pes - 1 - me, pes);
    expect_instance(1, pes - 1 - me, pes);
    /* What is on a stream stays with the instance that put it there. */
    store(kept, 1);
    CHECK(aclrtSynchronizeStream(stream) == 0 && aclrtDestroyStream(stream) == 0);
    aclshmem_barrier_all();
    CHECK(load(kept + 1) == previous);
    aclshmem_team_t team;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, 1, &team) == 0 && (team > 0) == (me == pes - 1));

    if (me < 2) {
        start_instance(2, me, 2);
        expect_instance(2, me, 2);
    }
    CHECK(aclshmemx_instance_ctx_set(3) == ACLSHMEM_INNER_ERROR && aclshmemx_finalize(3) == ACLSHMEM_INNER_ERROR);
    CHECK(aclshmemx_instance_ctx_set(0) == 0);
    expect_instance(0, me, pes);
    CHECK(aclshmemx_instance_ctx_set(1) == 0);
    CHECK(me >= 2 || aclshmemx_finalize(2) == 0);
    expect_instance(1, pes - 1 - me, pes);
    CHECK(aclshmem_finalize() == 0);
    expect_instance(0, me, pes);
    CHECK(aclshmemx_finalize(0) == 0);
}

static int reverse(const char *cipher, size_t length, char *plain, size_t *room) {
    if (length > *room) return 1;
    for (size_t i = 0; i < length; i++) plain[i] = cipher[length - 1 - i];
    *room = length;
    return 0;
}

static void with_tls(const char *info, const char *key, const char *reversed_password) {
    char *copied = strdup(info);
    CHECK(aclshmemx_set_conf_store_tls(1, copied, (uint32_t)strlen(copied)) == 0);
    memset(copied, '?', strlen(copied));
    free(copied);
    CHECK(aclshmemx_set_config_store_tls_key(key, (uint32_t)strlen(key), reversed_password, (uint32_t)strlen(reversed_password), reverse) == 0);
}

int main(int argc, char **argv) {
    take_device();
    CHECK(argc > 1);
    if (strcmp(argv[1], "address") == 0) by_address(argv[2]);
    else if (strcmp(argv[1], "socket") == 0) by_socket(argv[2]);
    else if (strcmp(argv[1], "id") == 0) by_id(argv[2]);
    else if (strcmp(argv[1], "instances") == 0) instances();
    else {
        CHECK(strcmp(argv[1], "tls") == 0);
        with_tls(argv[3], argv[4], argv[5]);
        by_address(argv[2]);
    }
    release_device();
}
