/* A PE that has talked to its peer listens on no TCP port. */
#include "common.h"

static long counter;

int main(void) {
    int me = start_pair();
    CHECK(shmem_long_atomic_fetch_inc(&counter, 1 - me) == 0);
    for (int fd = 0; fd < DESCRIPTORS; fd++) CHECK(!tcp_socket(fd, TCP_LISTEN, &(struct sockaddr_in){0}));
    return pass();
}
