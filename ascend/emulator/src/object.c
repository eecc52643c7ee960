/* The lists of live objects. */
#include "internal.h"

struct object *objects[KINDS];

static void count_live(enum kind kind, int change) {
    static struct counter live[KINDS] = {
        [CONTEXT].name = "live.context", [STREAM].name = "live.stream",           [EVENT].name = "live.event",
        [GRAPH].name = "live.graph",     [REGION].name = "live.memory",           [PHYSICAL].name = "live.physical",
        [KEY].name = "live.key",         [RESERVATION].name = "live.reservation",
    };
    count(&live[kind], change);
    COUNT("live", change);
}

/* For the emulator's own small records. */
void *allocate(size_t bytes) {
    void *record = calloc(1, bytes);
    if (!record) {
        fputs("NPU emulator: out of host memory\n", stderr);
        abort();
    }
    return record;
}

void *new_object(enum kind kind, size_t bytes) {
    static uintptr_t last_handle = 0xAC1000000000; /* no valid address, should anyone follow it */
    struct object *object = allocate(bytes);
    *object = (struct object){objects[kind], (void *)(last_handle += 16), kind};
    objects[kind] = object;
    count_live(kind, 1);
    return object;
}

void *find_object(enum kind kind, const void *handle) {
    struct object *object = objects[kind];
    while (object && object->handle != handle) object = object->next;
    return object;
}

void delete_object(void *doomed) {
    struct object *object = doomed, **slot = &objects[object->kind];
    while (*slot != object) slot = &(*slot)->next;
    *slot = object->next;
    count_live(object->kind, -1);
    free(object);
}
