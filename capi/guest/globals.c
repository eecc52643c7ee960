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

/* The globals as they were at some time: in a memory file or, where limits allow none, in private memory. */
static struct copy {
    int file;
    char *memory;
} snapshot;
static int file_at_snapshot;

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
    if (shared >= 0 && at < end) {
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

static size_t whole_pages(size_t size) { return (size + page - 1) & -page; }

/* The pages of a segment that hold globals. Another mapping may lie between two segments. */
static struct gs_range pages_of(const ElfW(Phdr) *s) {
    uintptr_t base = gs_program.globals.base;
    uintptr_t start = start_of(s) > base ? start_of(s) & -page : base;
    bool has_globals = s->p_type == PT_LOAD && s->p_flags & PF_W && start < end_of(s);
    return (struct gs_range){start, has_globals ? whole_pages(end_of(s) - start) : 0};
}

/* Returns an empty file for the globals that does not take the place of a closed standard stream, or -1. */
static int new_file(void) {
    size_t size = whole_pages(gs_program.globals.size);
    if (gs_soft_limit(RLIMIT_FSIZE) < size) return -1;
    int made = memfd_create("shmem-globals", MFD_CLOEXEC);
    if (made >= 0 && made <= STDERR_FILENO) {
        int moved = fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(made);
        made = moved;
    }
    if (made < 0 || !ftruncate(made, (off_t)size)) return made;
    close(made);
    return -1;
}

static bool copy_page(struct copy into, uintptr_t at) {
    uintptr_t offset = at - gs_program.globals.base;
    if (!into.memory) return syscall(SYS_pwrite64, into.file, at, page, offset) == (long)page;
    volatile uint64_t *words = (uint64_t *)(into.memory + offset); /* volatile, or this would become memcpy */
    for (size_t i = 0; i < page / 8; i++) words[i] = ((const uint64_t *)at)[i];
    return true;
}

static bool fill(struct copy into) {
    int shared = gs_globals_file();
    int page_map = file < 0 ? open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    bool whole = true;
    EACH_SEGMENT(s) {
        struct gs_range pages = pages_of(s);
        uintptr_t end = pages.base + pages.size;
        for (uintptr_t at = pages.base; whole && (at = next_used(at, end, shared, page_map)) < end; at += page)
            whole = is_blank(at) || copy_page(into, at);
    }
    if (page_map >= 0) close(page_map);
    return whole;
}

static struct copy copy_to_file(void) {
    struct copy copy = {.file = new_file()};
    if (copy.file < 0 || fill(copy)) return copy;
    close(copy.file);
    return (struct copy){.file = -1};
}

static struct copy copy_to_memory(void) {
    void *memory = mmap(NULL, gs_program.globals.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct copy copy = {.file = -1, .memory = memory == MAP_FAILED ? NULL : memory};
    if (copy.memory) fill(copy);
    return copy;
}

static bool place(struct copy copy, struct gs_range pages, int protection) {
    uintptr_t offset = pages.base - gs_program.globals.base;
    if (!copy.memory) return syscall(SYS_mmap, pages.base, pages.size, protection, MAP_SHARED | MAP_FIXED, copy.file, offset) != -1;
    return !mprotect(copy.memory + offset, pages.size, protection) &&
           syscall(SYS_mremap, copy.memory + offset, pages.size, pages.size, MREMAP_MAYMOVE | MREMAP_FIXED, pages.base) != -1;
}

/* Puts a copy in the place of the globals. After a failure they may be absent, and libc keeps variables among them. */
static void adopt(struct copy copy) {
    static const char failure[] = "shmem: no room to copy the program's global variables, which loading and fork need. "
                                  "Raise ulimit -v, -f or -n, or set SHMEM_GLOBALS=private.\n";
    EACH_SEGMENT(s) {
        struct gs_range pages = pages_of(s);
        if (!pages.size || place(copy, pages, PROT_READ | PROT_WRITE | (s->p_flags & PF_X ? PROT_EXEC : 0))) continue;
        syscall(SYS_write, STDERR_FILENO, failure, sizeof failure - 1);
        syscall(SYS_exit_group, 1);
    }
    struct stat status;
    file = copy.file;
    if (file >= 0 && !fstat(file, &status)) inode = status.st_ino;
}

/* glibc has kept this flag since 2.32. */
bool gs_is_single_threaded(void) {
    extern char __libc_single_threaded __attribute__((weak));
    return &__libc_single_threaded ? __libc_single_threaded : gs_count_threads() == 1;
}

/* impl/config declares SHMEM_GLOBALS and reports a wrong value, but Go starts too late to decide this. */
static bool is_sharing_declined(void) {
    const char *value = getenv("SHMEM_GLOBALS");
    if (!value) return false;
    value += strspn(value, " \t\r\n");
    return !strncasecmp(value, "private", strlen("private")) || !strncasecmp(value, "none", strlen("none"));
}

/* _Fork runs no handlers, so its child could not be given a copy. */
static bool imports_bare_fork(void) {
    uintptr_t names = 0, size = 0;
    EACH_SEGMENT(s) {
        if (s->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (const void *)start_of(s); entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
            if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
        }
    }
    if (names < executable.dlpi_addr) names += executable.dlpi_addr; /* the loader relocates only a writable table */
    return memmem((const void *)names, size, "_Fork", sizeof "_Fork");
}

void gs_share_globals(void) {
    page = (uintptr_t)sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(first_object, NULL);
    find_data();
    if (!gs_program.globals.size || is_sharing_declined() || !gs_is_single_threaded() || imports_bare_fork()) return;
    struct copy copy = copy_to_file();
    if (copy.file >= 0) adopt(copy);
}

bool gs_globals_are_shared(void) { return file >= 0; }

static void advise(int advice) {
    EACH_SEGMENT(s) {
        struct gs_range pages = pages_of(s);
        if (pages.size) madvise((void *)pages.base, pages.size, advice);
    }
}

void gs_snapshot_globals(void) {
    file_at_snapshot = gs_globals_file();
    snapshot = copy_to_file();
    if (snapshot.file < 0) snapshot = copy_to_memory();
    advise(MADV_DONTFORK);
}

void gs_drop_snapshot(void) {
    advise(MADV_DOFORK);
    if (snapshot.file >= 0) close(snapshot.file);
    if (snapshot.memory) munmap(snapshot.memory, gs_program.globals.size);
}

void gs_adopt_snapshot(void) {
    adopt(snapshot);
    if (file_at_snapshot >= 0) close(file_at_snapshot);
}
