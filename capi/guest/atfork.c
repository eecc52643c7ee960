/* Registers fork handlers as if no others had come before. Only the first in glibc's list prepares after all others
 * have made their last writes, and runs in the child before they write there. But a library that was loaded earlier, or
 * a program that loads this one late, may have registered already, and glibc has no call that changes the order.
 * It is C because it runs at load, before Go. */
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "guest.h"

/* How an entry of the list starts. From glibc 2.36 on a serial number follows, which must stay in order. */
struct entry {
    struct gs_fork_handlers handlers;
    void *library;
};

/* The list of glibc 2.28 and later, while it is short enough for its built-in room. */
struct list {
    size_t used, allocated;
    char *entries;
    char room[];
};

static void move_last_to_front(struct list *list, size_t stride) {
    struct entry last;
    memcpy(&last, list->room + (list->used - 1) * stride, sizeof last);
    for (size_t i = list->used - 1; i > 0; i--) memcpy(list->room + i * stride, list->room + (i - 1) * stride, sizeof last);
    memcpy(list->room, &last, sizeof last);
}

/* Changes nothing unless the bytes from start on are a list that points to its own room and ends with our handlers. */
static bool reorder(uintptr_t start, uintptr_t end, const struct gs_fork_handlers *ours) {
    struct list *list = (struct list *)start;
    if (list->entries != list->room || !list->used || list->used > list->allocated) return false;
    for (size_t stride = sizeof(struct entry); stride <= sizeof(struct entry) + sizeof(uint64_t); stride += sizeof(uint64_t)) {
        if (list->used > (end - (uintptr_t)list->room) / stride) return false;
        if (memcmp(list->room + (list->used - 1) * stride, ours, sizeof *ours)) continue;
        move_last_to_front(list, stride);
        return true;
    }
    return false;
}

static int reorder_in_libc(struct dl_phdr_info *object, size_t size, void *ours) {
    if (strcmp(basename(object->dlpi_name), "libc.so.6")) return 0;
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
        if (s->p_type != PT_LOAD || !(s->p_flags & PF_W)) continue;
        uintptr_t start = object->dlpi_addr + s->p_vaddr;
        uintptr_t end = start + s->p_memsz;
        for (uintptr_t at = start & -sizeof(size_t); at + sizeof(struct list) <= end; at += sizeof(size_t))
            if (reorder(at, end, ours)) return 1;
    }
    return 0;
}

bool gs_register_first(struct gs_fork_handlers handlers) {
    pthread_atfork(handlers.prepare, handlers.parent, handlers.child);
    /* The list's lock is out of reach, so another thread could be using it. */
    return gs_is_single_threaded() && dl_iterate_phdr(reorder_in_libc, &handlers);
}
