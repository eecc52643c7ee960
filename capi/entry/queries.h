/* The queries that the table can answer. Each function returns false for a call that has to go to Go. */
#pragma once
#include "../../include/shmem.h"
#include "direct.h"

GS_INLINE bool gs_is_pe(int pe) { return (unsigned)pe < (unsigned)gs_table.identity.size; }

GS_INLINE bool gs_answer_pe_accessible(int pe, int *answer) {
    *answer = gs_is_pe(pe);
    return gs_table.open && gs_table.one_program;
}

GS_INLINE bool gs_answer_addr_accessible(const void *address, int pe, int *answer) {
    *answer = gs_is_pe(pe);
    return gs_is_symmetric(address, 0);
}

GS_INLINE bool gs_answer_ptr(const void *address, int pe, void **answer) {
    int id = gs_segment_of(address, 0);
    if (!GS_LIKELY(id < GS_SEGMENTS && gs_is_pe(pe))) return false;
    uintptr_t base = gs_table.contexts[(uintptr_t)SHMEM_CTX_DEFAULT].peers[pe].base[id];
    *answer = base ? (void *)(base + ((uintptr_t)address - gs_table.segments[id].base)) : NULL;
    return GS_LIKELY(base) || gs_table.remote[pe];
}

/* Returns a member's number in the job, or -1 if the table does not tell. */
GS_INLINE int gs_pe_of(const struct gs_team *team, int member) {
    return team && team->stride && (unsigned)member < (unsigned)team->size ? team->start + member * team->stride : -1;
}

GS_INLINE bool gs_answer_team_ptr(uintptr_t handle, const void *address, int member, void **answer) {
    return gs_answer_ptr(address, gs_pe_of(gs_team(handle), member), answer);
}

GS_INLINE bool gs_answer_team_my_pe(uintptr_t handle, int *answer) {
    const struct gs_team *team = gs_team(handle);
    *answer = team ? team->rank : -1;
    return team || (!handle && gs_table.open);
}

GS_INLINE bool gs_answer_team_n_pes(uintptr_t handle, int *answer) {
    const struct gs_team *team = gs_team(handle);
    *answer = team ? team->size : -1;
    return team || (!handle && gs_table.open);
}

GS_INLINE bool gs_answer_team_translate_pe(uintptr_t from, int member, uintptr_t to, int *answer) {
    int pe = gs_pe_of(gs_team(from), member);
    const struct gs_team *team = gs_team(to);
    if (pe < 0 || !team || !team->stride) return false;
    int translated = (pe - team->start) / team->stride;
    *answer = gs_pe_of(team, translated) == pe ? translated : -1;
    return true;
}
