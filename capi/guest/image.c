/* Keeps the library's unused pages out of the process's resident size. It is C because it comes before the runtime starts. */
#include <elf.h>
#include <stdint.h>
#include <sys/mman.h>

#include "guest.h"

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

enum { STRIPE = 512 << 10 };

/* Linux caches a file in pieces of up to 2 MiB, and one read maps a whole piece if that lies within one mapping. Advice that
 * differs from stripe to stripe divides the mappings. The stripes are shifted, so that they cut pieces of their own size too. */
void gs_divide_image(void) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + __ehdr_start.e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + __ehdr_start.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W) continue;
        uintptr_t start = base + segment->p_vaddr, end = start + segment->p_filesz;
        for (uintptr_t at = (start + STRIPE - 1) / STRIPE * STRIPE + STRIPE / 2; at + STRIPE <= end; at += 2 * STRIPE)
            madvise((void *)at, STRIPE, MADV_NOHUGEPAGE);
    }
}
