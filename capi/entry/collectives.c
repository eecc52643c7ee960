/* The direct path of collectives: one round among PEs that map each other. impl/collective/group.go describes the messages,
 * and plan.go what a call posts and takes from them. */
#include "internal.h"

enum { FIRST_LINE_PAYLOAD = 64 - offsetof(struct gs_message, payload) };

GS_COLD static int run_in_go(struct gs_collective *call) {
    int result;
    if (gs_skips_collective(call, &result)) return result;
    call->ran_in_go = true;
    IN_GO(call->site, result = go_collective(call));
    return result;
}

/* Returns 0 when all members have come with the same signature. After an error, Go has ended the call. */
GS_COLD static int resume_in_go(struct gs_collective *call) {
    int result;
    IN_GO(call->site, result = go_resume_round(call));
    return result;
}

GS_INLINE bool begin_call(struct gs_group *group) { return group && !__atomic_exchange_n(&group->state->busy, 1, __ATOMIC_ACQUIRE); }
GS_INLINE void end_call(struct gs_group *group) { __atomic_store_n(&group->state->busy, 0, __ATOMIC_RELEASE); }
GS_INLINE struct gs_message *message_of(const struct gs_group *group, int member, uint64_t round) { return &group->messages[member][round % 2]; }

GS_INLINE void copy_part(void *to, const void *from, size_t n) {
    if (n == 8) memmove(to, from, 8);
    else if (n == 4) memmove(to, from, 4);
    else if (n) memmove(to, from, n);
}

/* Posts a message and waits briefly for the others'. It returns false if Go has to go on with the round. */
GS_INLINE bool make_round(struct gs_group *group, uint64_t signature, const char *payload, size_t n) {
    uint64_t round = ++group->state->entered;
    struct gs_message *mine = message_of(group, group->rank, round);
    /* Readers poll the first cache line, and take it away each time, so it is written last. */
    if (n > FIRST_LINE_PAYLOAD) {
        memcpy(mine->payload + FIRST_LINE_PAYLOAD, payload + FIRST_LINE_PAYLOAD, n - FIRST_LINE_PAYLOAD);
        n = FIRST_LINE_PAYLOAD;
    }
    copy_part(mine->payload, payload, n);
    mine->signature = signature;
    __atomic_store_n(&mine->sequence, round, __ATOMIC_RELEASE);
    unsigned turns = 0;
    for (int member = 0; member < group->size; member++) {
        if (member == group->rank) continue;
        const struct gs_message *theirs = message_of(group, member, round);
        while (__atomic_load_n(&theirs->sequence, __ATOMIC_ACQUIRE) < round)
            if (!spin(&turns)) return false;
        if (theirs->signature != signature) return false;
    }
    return true;
}

GS_INLINE struct gs_group *group_of_team(uintptr_t handle) {
    const struct gs_team *team = gs_team(handle);
    return team ? team->group : NULL;
}

static struct gs_group *group_of_active_set(const struct gs_collective *call) {
    if (!gs_is_symmetric(call->sync, sizeof(long))) return NULL;
    const void *sync = gs_table.sets_by_sync ? call->sync : NULL;
    unsigned count = __atomic_load_n(&gs_table.active_set_count, __ATOMIC_ACQUIRE);
    for (const struct gs_active_set *set = gs_table.active_sets; count--; set++)
        if (set->start == call->start && set->size == call->size && set->log_stride == call->log_stride && set->sync == sync) return set->group;
    return NULL;
}

GS_INLINE bool begin_sync(struct gs_group *group, int kind) { return (kind != GS_BARRIER || gs_is_complete(DEFAULT)) && begin_call(group); }

int gs_barrier(struct gs_site site, uintptr_t team, int kind) {
#define CALL (&(struct gs_collective){.site = site, .kind = kind, .team = team})
    struct gs_group *group = group_of_team(team);
    if (!begin_sync(group, kind)) return run_in_go(CALL);
    int error = make_round(group, GS_SYNC_SIGNATURE, NULL, 0) ? 0 : resume_in_go(CALL);
    if (!error) end_call(group);
    return error;
}

/* Packs the arguments on which a plan depends. It returns 0 for a call that can have none. */
static uint64_t shape_of(const struct gs_collective *c) {
    uint64_t dest_stride = (uint64_t)c->dest_stride, source_stride = (uint64_t)c->source_stride, root = (unsigned)c->root;
    if (c->count > GS_PAYLOAD_CAPACITY || c->width > UINT8_MAX || root > UINT16_MAX || (dest_stride | source_stride) > 1) return 0;
    uint64_t arithmetic = (unsigned)c->element << 8 | (unsigned)c->reduction;
    return root << 48 | c->count << 34 | dest_stride << 33 | source_stride << 32 | c->width << 24 | arithmetic << 8 | (unsigned)c->kind;
}

/* Asks Go for a plan at a shape's first use. */
static const struct gs_plan *plan_for(struct gs_group *group, uint64_t shape, struct gs_collective *call) {
    for (int i = 0; i < GS_PLANS; i++)
        if (group->shapes[i] == shape) return &group->plans[i];
    unsigned i = group->next_plan++ % GS_PLANS;
    IN_GO(call->site, go_plan(call, &group->plans[i]));
    group->shapes[i] = shape;
    return &group->plans[i];
}

static bool buffers_suit(const struct gs_plan *plan, const void *dest, const void *source) {
    if (!gs_is_symmetric(dest, plan->dest_bytes)) return false;
    if (!plan->source_bytes) return true;
    size_t shift = (uintptr_t)dest - (uintptr_t)source;
    bool apart = shift >= plan->source_bytes && -shift >= plan->dest_bytes;
    return gs_is_symmetric(source, plan->source_bytes) && (apart || (shift == 0 && plan->in_place));
}

/* Its own part comes from its message too, since a member that has returned may already be changing this one's source. */
static void deliver(struct gs_group *group, const struct gs_plan *plan, const struct gs_collective *call) {
    char *dest = (char *)call->dest;
    uint64_t round = group->state->entered;
    for (int i = 0; i < plan->inputs; i++) {
        const char *part = message_of(group, plan->first_input + i, round)->payload + plan->part_offset;
        if (plan->fold) group->inputs[i] = (uintptr_t)part;
        else copy_part(dest + i * plan->part_bytes, part, plan->part_bytes);
    }
    if (plan->fold) plan->fold(call->element, call->reduction, (uintptr_t)dest, group->inputs, (size_t)plan->inputs, plan->part_bytes);
}

/* Begins the call and returns its plan, or else returns NULL. */
static const struct gs_plan *begin_planned(struct gs_group *group, struct gs_collective *call) {
    static const struct gs_plan sync = {.valid = true, .signature = GS_SYNC_SIGNATURE};
    if (call->kind == GS_BARRIER || call->kind == GS_SYNC) return begin_sync(group, call->kind) ? &sync : NULL;
    uint64_t shape = shape_of(call);
    if (!shape || !begin_call(group)) return NULL;
    const struct gs_plan *plan = plan_for(group, shape, call);
    if (plan->valid && buffers_suit(plan, call->dest, call->source)) return plan;
    end_call(group);
    return NULL;
}

int gs_collective(struct gs_collective *call) {
    struct gs_group *group = call->active ? group_of_active_set(call) : group_of_team(call->team);
    const struct gs_plan *plan = begin_planned(group, call);
    if (!plan) return run_in_go(call);
    int error = make_round(group, plan->signature, call->source, plan->source_bytes) ? 0 : resume_in_go(call);
    if (error) return error;
    deliver(group, plan, call);
    end_call(group);
    return 0;
}

int gs_exchange(struct gs_exchange *call) {
    int result;
    IN_GO(call->site, result = go_exchange(call));
    return result;
}
