/* Adds a small write to the default context's batch, which Go opens during a flood of them over the network. */
#pragma once
#include "internal.h"

GS_INLINE bool fill_entry(struct gs_batch *batch, struct gs_write write) {
    uint32_t room = __atomic_load_n(&batch->room, __ATOMIC_RELAXED);
    if (room == 0 || room == GS_BATCH_BUSY) return false;
    if (!__atomic_compare_exchange_n(&batch->room, &room, GS_BATCH_BUSY, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) return false;
    batch->writes[GS_BATCH_CAPACITY - room] = write;
    __atomic_store_n(&batch->room, room - 1, __ATOMIC_RELEASE);
    __atomic_store_n(gs_table.contexts[DEFAULT % GS_HANDLES].outstanding, GS_SOMETHING_STARTED, __ATOMIC_RELEASE);
    return true;
}

/* Returns false if Go has to take the write. The value is read only once no mistake is left for Go to explain. */
GS_INLINE bool add_to_batch(uintptr_t context, const void *address, int pe, const void *value, size_t value_bytes, struct gs_write write) {
    struct gs_batch *batch = gs_table.batch;
    int id = gs_segment_of(address, write.width);
    if (context != DEFAULT || id == GS_SEGMENTS || !batch || !__atomic_load_n(&batch->room, __ATOMIC_RELAXED)) return false;
    if ((unsigned)pe >= (unsigned)gs_table.identity.size || !gs_table.remote[pe] || (id == GS_GLOBALS && !gs_table.one_program)) return false;
    write.offset = (uintptr_t)address - gs_table.segments[id].base;
    write.value = gs_bits(value, value_bytes);
    write.pe = pe;
    write.segment = id == GS_HEAP ? GS_SEGMENT_HEAP : GS_SEGMENT_GLOBALS;
    /* This counts as a call into Go, or an exit from a signal handler would finalize, and wait for this very thread. */
    gs_thread.depth++;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool added = fill_entry(batch, write);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    gs_thread.depth--;
    return added;
}

GS_INLINE bool batch_put(uintptr_t context, const void *dest, int pe, const void *source, size_t readable, size_t bytes) {
    return add_to_batch(context, dest, pe, source, readable, (struct gs_write){.width = (uint8_t)bytes, .is_put = true});
}

/* A set is taken for a signal, which Go may want to send at once. */
GS_INLINE bool batch_atomic(uintptr_t context, const void *word, int pe, int op, uint64_t operand, int width) {
    bool is_update = op == GS_ADD || op == GS_AND || op == GS_OR || op == GS_XOR;
    bool is_aligned = ((uintptr_t)word & (uintptr_t)(width - 1)) == 0;
    struct gs_write write = {.op = (uint8_t)op, .width = (uint8_t)width};
    return is_update && is_aligned && add_to_batch(context, word, pe, &operand, sizeof operand, write);
}
