/* Each PE pesters its own listening ports while it works, and prints how many network sockets it had. */
#include "common.h"

static long counter;
static char garbage[1 << 20];

static void pester(const struct sockaddr_in *port, size_t bytes) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(ntohl(port->sin_addr.s_addr) == INADDR_LOOPBACK && connect(fd, (const struct sockaddr *)port, sizeof *port) == 0);
    if (bytes > 0) send(fd, garbage, bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
}

int main(void) {
    int me = start_pair(), sockets = 0, ports = 0;
    struct sockaddr_in listening[DESCRIPTORS];
    CHECK(shmem_long_atomic_fetch(&counter, 1 - me) == 0);
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        int domain = 0;
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        sockets += domain == AF_INET || domain == AF_INET6;
        ports += tcp_socket(fd, TCP_LISTEN, &listening[ports]);
    }
    for (size_t i = 0; i < sizeof garbage; i++) garbage[i] = (char)(i < 64 ? 0xff : rand());
    for (long round = 0; round < 200; round++) {
        for (int i = 0; i < ports; i++) pester(&listening[i], (size_t[]){0, 1, 0, 200, sizeof garbage}[round % 5]);
        CHECK(shmem_long_atomic_fetch_inc(&counter, 1 - me) == round);
    }
    printf("%d ports, %s\n", ports, sockets ? "network sockets" : "no network socket");
    shmem_finalize();
    return 0;
}
