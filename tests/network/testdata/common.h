#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHECK(condition)                                                     \
    do {                                                                     \
        if (!(condition)) {                                                  \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            shmem_global_exit(1);                                            \
        }                                                                    \
    } while (0)

enum { DESCRIPTORS = 256 };

/* Starts a job of two PEs and returns the caller's number. */
static inline int start_pair(void) {
    shmem_init();
    CHECK(shmem_n_pes() == 2);
    return shmem_my_pe();
}

/* Reports whether fd is a TCP socket in a state, and gives its own address. */
static inline int tcp_socket(int fd, int state, struct sockaddr_in *address) {
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 && info.tcpi_state == state &&
           getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) == 0;
}

/* Returns the number on a line of /proc/self/status, such as "VmHWM:". */
static inline long own_status(const char *name) {
    FILE *file = fopen("/proc/self/status", "r");
    char line[256];
    long value = -1;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name));
    CHECK(value >= 0 && fclose(file) == 0);
    return value;
}

/* Stops this process for a time, as a debugger would. */
static inline void freeze(unsigned milliseconds) {
    char command[128];
    snprintf(command, sizeof command, "kill -STOP %d; sleep %.3f; kill -CONT %d", getpid(), milliseconds / 1e3, getpid());
    CHECK(system(command) == 0);
}
