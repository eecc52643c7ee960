/* Closes some of the library's sockets in a forked child. Other PEs take their end for this PE's death, which a child
 * that outlives it would hide. It is C because Go does not survive a fork. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest.h"

/* By descriptor. An entry outlives its socket, and the inode tells that from whatever has the number later. */
static ino_t *inodes;
static size_t count;

static ino_t socket_inode(int descriptor) {
    struct stat status;
    return !fstat(descriptor, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static bool make_room(size_t needed) {
    if (needed <= count) return true;
    ino_t *larger = realloc(inodes, 2 * needed * sizeof *inodes);
    if (!larger) return false;
    memset(larger + count, 0, (2 * needed - count) * sizeof *inodes);
    inodes = larger;
    count = 2 * needed;
    return true;
}

void gs_list_socket(int descriptor) {
    if (make_room((size_t)descriptor + 1)) inodes[descriptor] = socket_inode(descriptor);
}

void gs_close_listed_sockets(void) {
    for (size_t descriptor = 0; descriptor < count; descriptor++)
        if (inodes[descriptor] && inodes[descriptor] == socket_inode((int)descriptor)) close((int)descriptor);
}
