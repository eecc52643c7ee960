/* Moves the executable's writable data onto a memory file, which other PEs can map. That is safe only at load, while
 * the process has one thread, and so before Go runs. System calls are raw, because sanitizers object to reads of the
 * gaps between variables. */
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

struct gs_program gs_program;

static struct dl_phdr_info executable;
static uintptr_t page, zeroed_from; /* .bss starts here, and its untouched pages are to stay uncommitted */
static int file = -1;
static ino_t inode;
static __thread int snapshot __attribute__((tls_model("initial-exec")));

static int first_object(struct dl_phdr_info *info, size_t size, void *unused) {
    executable = *info;
    return 1;
}

#define EACH_SEGMENT(s) for (const ElfW(Phdr) *s = executable.dlpi_phdr; s < executable.dlpi_phdr + executable.dlpi_phnum; s++)

static uintptr_t start_of(const ElfW(Phdr) *s) { return executable.dlpi_addr + s->p_vaddr; }
static uintptr_t end_of(const ElfW(Phdr) *s) { return start_of(s) + s->p_memsz; }

/* The globals are what stays writable after relocation, and the constants are all that lies below. */
static void find_data(void) {
    uintptr_t lowest = UINTPTR_MAX, sealed = 0, start = UINTPTR_MAX, end = 0;
    EACH_SEGMENT(s) if (s->p_type == PT_GNU_RELRO) sealed = end_of(s) & -page;
    EACH_SEGMENT(s) {
        if (s->p_type == PT_LOAD && start_of(s) < lowest) lowest = start_of(s);
        if (s->p_type != PT_LOAD || !(s->p_flags & PF_W) || end_of(s) <= sealed) continue;
        if (start == UINTPTR_MAX) start = start_of(s) > sealed ? start_of(s) & -page : sealed;
        if (s->p_filesz || !zeroed_from) zeroed_from = start_of(s) + s->p_filesz;
        end = end_of(s);
    }
    if (end) gs_program = (struct gs_program){{start, end - start}, {lowest, start - lowest}};
}

int gs_globals_file(void) {
    struct stat status;
    return file >= 0 && !fstat(file, &status) && status.st_ino == inode ? file : -1; /* the program may have closed it */
}

/* Returns the first page from one on that may hold data, by the memory file's holes or else by the kernel's page map. */
static uintptr_t next_used(uintptr_t at, uintptr_t end, int shared, int page_map) {
    if (shared >= 0) {
        off_t data = lseek(shared, (off_t)(at - gs_program.globals.base), SEEK_DATA);
        return data < 0 ? end : gs_program.globals.base + (uintptr_t)data;
    }
    uint64_t entries[256], present_or_swapped = 3ull << 62;
    for (long count; at < end && at >= zeroed_from &&
                     (count = syscall(SYS_pread64, page_map, entries, sizeof entries, at / page * 8) / 8) > 0;)
        for (long i = 0; i < count; i++, at += page)
            if (entries[i] & present_or_swapped) return at;
    return at;
}

static bool is_blank(uintptr_t at) {
    uint64_t bits = 0;
    for (size_t i = 0; i < page / 8; i++) bits |= ((const uint64_t *)at)[i];
    return !bits;
}

/* Returns an empty file that does not take the place of a closed standard stream, or -1. */
static int new_file(void) {
    int first = memfd_create("shmem-globals", MFD_CLOEXEC);
    if (first < 0 || first > STDERR_FILENO) return first;
    int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    return moved;
}

/* Returns a new memory file with the data as it is now, or -1. */
static int copy_data(void) {
    struct gs_range data = gs_program.globals;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < data.size + page) return -1;
    int copy = new_file(), shared = gs_globals_file();
    int page_map = file < 0 ? open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    bool whole = !ftruncate(copy, (off_t)((data.size + page - 1) & -page));
    EACH_SEGMENT(s) {
        uintptr_t at = start_of(s) > data.base ? start_of(s) & -page : data.base;
        for (; whole && s->p_type == PT_LOAD && at < data.base + data.size && (at = next_used(at, end_of(s), shared, page_map)) < end_of(s); at += page)
            whole = is_blank(at) || syscall(SYS_pwrite64, copy, at, page, at - data.base) == (long)page;
    }
    if (page_map >= 0) close(page_map);
    if (!whole && copy >= 0) close(copy);
    return whole ? copy : -1;
}

static void adopt(int copy) {
    struct stat status;
    uintptr_t base = gs_program.globals.base;
    EACH_SEGMENT(s) {
        uintptr_t at = start_of(s) > base ? start_of(s) & -page : base;
        if (s->p_type == PT_LOAD && s->p_flags & PF_W && at < end_of(s) &&
            syscall(SYS_mmap, at, (end_of(s) - at + page - 1) & -page, PROT_READ | PROT_WRITE | (s->p_flags & PF_X ? PROT_EXEC : 0),
                    MAP_SHARED | MAP_FIXED, copy, at - base) == -1)
            copy = -1;
    }
    if (copy < 0 || fstat(copy, &status)) {
        dprintf(STDERR_FILENO, "shmem: out of memory while copying the program's global variables.\n");
        _exit(1);
    }
    file = copy, inode = status.st_ino;
}

/* glibc has kept this flag since 2.32. The kernel gives the folder of threads two links, and one more for each. */
static bool is_single_threaded(void) {
    extern char __libc_single_threaded __attribute__((weak));
    struct stat threads;
    return &__libc_single_threaded ? __libc_single_threaded : !stat("/proc/self/task", &threads) && threads.st_nlink == 3;
}

/* impl/config declares SHMEM_GLOBALS and reports a wrong value, but Go starts too late to decide this. */
static bool is_sharing_declined(void) {
    const char *value = getenv("SHMEM_GLOBALS");
    if (!value) return false;
    value += strspn(value, " \t\r\n");
    return !strncasecmp(value, "private", strlen("private")) || !strncasecmp(value, "none", strlen("none"));
}

void gs_share_globals(void) {
    page = (uintptr_t)sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(first_object, NULL);
    find_data();
    if (!gs_program.globals.size || is_sharing_declined() || !is_single_threaded()) return;
    int copy = copy_data();
    if (copy >= 0) adopt(copy);
}

/* A shared mapping would stay shared across fork, so the child gets a copy, taken just before. */
void gs_snapshot_globals(void) {
    if (file >= 0) snapshot = copy_data();
}

void gs_settle_snapshot(bool child) {
    if (file < 0) return;
    int old = child ? gs_globals_file() : snapshot;
    if (child) adopt(snapshot);
    if (old >= 0) close(old);
}
