/* Ends the job when Go cannot: its runtime has met a resource limit, or is stuck. */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest.h"

/* Sends what bootstrap.Complain does, so that a job whose PEs all meet the limit shows one message. */
bool gs_tell_shmemrun(int status, char *text) {
    const char *variable = getenv("SHMEMRUN_CONTROL"); /* control.SocketVariable */
    int channel;
    unsigned long inode;
    struct stat found;
    if (!variable || sscanf(variable, "%d:%lu", &channel, &inode) != 2) return false;
    if (fstat(channel, &found) || !S_ISSOCK(found.st_mode) || found.st_ino != inode) return false;
    size_t length = strlen(text);
    uint8_t abort_kind = GS_CONTROL_ABORT;
    uint32_t fields[] = {0, htole32((uint32_t)status), htole32((uint32_t)length)};
    struct iovec frame[] = {{&abort_kind, 1}, {fields, sizeof fields}, {text, length}};
    struct msghdr message = {.msg_iov = frame, .msg_iovlen = sizeof frame / sizeof *frame};
    return sendmsg(channel, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)(1 + sizeof fields + length);
}

void gs_fail_without_go(const char *message) {
    static char text[640];
    if (gs_table.initialized) snprintf(text, sizeof text, "shmem: PE %d: %s\n", gs_table.identity.rank, message);
    else snprintf(text, sizeof text, "shmem: %s\n", message);
    if (!gs_tell_shmemrun(1, text)) (void)!write(STDERR_FILENO, text, strlen(text));
    gs_exit_at_once(1);
}
