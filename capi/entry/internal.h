/* What the files of the direct path share. */
#pragma once
#include <sched.h>

#include "../../include/shmem.h"
#include "direct.h"

#define DEFAULT ((uintptr_t)SHMEM_CTX_DEFAULT)
#define IN_GO(site, statement) do { gs_enter(site); statement; gs_leave(); } while (0)

GS_INLINE void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* One turn of a wait's first spin. It returns false when Go should take over, which knows how to sleep. */
GS_INLINE bool spin(unsigned *turns) {
    if (gs_table.network || ++*turns > (gs_table.oversubscribed ? 100 : 1000)) return false;
    if (gs_table.oversubscribed) sched_yield();
    else relax();
    return true;
}
