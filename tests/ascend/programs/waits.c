/* Every wait and test, with its other arguments in device memory, as CANN demands, and then in host memory. */
#include "support.h"

enum { COUNT = 4 };

struct arguments {
    int status[COUNT], flag;
    size_t indices[COUNT], number;
    uint64_t values[COUNT];
};

static struct arguments *a, seen;
static void *symmetric;

/* Sets the arguments, with the second variable masked, and leaves a mark where results go. */
static void prepare(const void *values, size_t bytes) {
    memset(&seen, 0x77, sizeof seen);
    memcpy(seen.status, (int[]){0, 1, 0, 0}, sizeof seen.status);
    memcpy(seen.values, values, bytes);
    copy(a, &seen, sizeof seen);
}

static int last_two(void) { return seen.number == 2 && seen.indices[0] + seen.indices[1] == 5 && seen.indices[0] * seen.indices[1] == 6; }

#define AFTER(call, condition) \
    prepare(values, sizeof values); \
    call; \
    copy(&seen, a, sizeof seen); \
    check(condition, #condition " after " #call, __FILE__, __LINE__);

/* The variables become 10, 20, 30 and 40, from another PE and while this one may be waiting. */
#define WAITS(name, type) { \
    type *ivars = symmetric, *vector = (type *)a->values, values[COUNT] = {11, 20, 30, 40}; \
    copy(ivars, (type[COUNT]){0}, sizeof values); \
    aclshmem_barrier_all(); \
    for (int i = 0; i < COUNT; i++) aclshmem_##name##_p(ivars + i, (type)(10 * (i + 1)), next); \
    aclshmem_##name##_wait(ivars, 0); \
    AFTER(aclshmem_##name##_test(ivars, ACLSHMEM_CMP_EQ, 10, &a->flag), seen.flag == 1) \
    aclshmem_##name##_wait_until(ivars + 1, ACLSHMEM_CMP_GT, 19); \
    AFTER(aclshmem_##name##_test(ivars + 1, ACLSHMEM_CMP_NE, 20, &a->flag), seen.flag == 0) \
    aclshmem_##name##_wait_until_all(ivars, 3, a->status, ACLSHMEM_CMP_GE, 10); \
    AFTER(aclshmem_##name##_test_any(ivars, COUNT, a->status, ACLSHMEM_CMP_EQ, 30, &a->number), seen.number == 2) \
    aclshmem_##name##_wait_until_all_vector(ivars + 1, 3, NULL, ACLSHMEM_CMP_EQ, vector + 1); \
    AFTER(aclshmem_##name##_test_all_vector(ivars, COUNT, a->status, ACLSHMEM_CMP_LE, vector, &a->flag), seen.flag == 1) \
    AFTER(aclshmem_##name##_test_all_vector(ivars, COUNT, a->status, ACLSHMEM_CMP_EQ, vector, &a->flag), seen.flag == 0) \
    AFTER(aclshmem_##name##_test_any(ivars, COUNT, a->status, ACLSHMEM_CMP_EQ, 20, &a->number), seen.number == SIZE_MAX) \
    AFTER(aclshmem_##name##_test_any_vector(ivars, 3, a->status, ACLSHMEM_CMP_EQ, vector, &a->number), seen.number == 2) \
    AFTER(aclshmem_##name##_test_some(ivars, COUNT, a->indices, a->status, ACLSHMEM_CMP_GT, 10, &a->number), last_two()) \
    AFTER(aclshmem_##name##_test_some_vector(ivars, COUNT, a->indices, a->status, ACLSHMEM_CMP_EQ, vector, &a->number), last_two()) \
    AFTER(aclshmem_##name##_wait_until_any(ivars, COUNT, a->status, ACLSHMEM_CMP_GT, 30, &a->number), seen.number == 3) \
    AFTER(aclshmem_##name##_wait_until_any_vector(ivars, COUNT, a->status, ACLSHMEM_CMP_LT, vector, &a->number), seen.number == 0) \
    AFTER(aclshmem_##name##_wait_until_some(ivars, COUNT, a->indices, a->status, ACLSHMEM_CMP_GE, 20, &a->number), last_two()) \
    AFTER(aclshmem_##name##_wait_until_some_vector(ivars, COUNT, a->indices, a->status, ACLSHMEM_CMP_GE, vector, &a->number), last_two()) \
    /* Each type compares by its own rules. */ \
    volatile type low = (type)-2, lower = (type)-3, one = 1; \
    copy(ivars, (type[]){low}, sizeof low); \
    AFTER(aclshmem_##name##_test(ivars, ACLSHMEM_CMP_LT, one, &a->flag), seen.flag == (low < one)) \
    AFTER(aclshmem_##name##_test(ivars, ACLSHMEM_CMP_GT, lower, &a->flag), seen.flag == 1) \
}

static void wait_with(struct arguments *arguments) {
    a = arguments;
    WAIT_TYPES(WAITS)
}

int main(void) {
    begin();
    symmetric = aclshmem_malloc(COUNT * 8);
    struct arguments on_host, *on_device = device_memory(sizeof on_host);
    wait_with(on_device);
    wait_with(&on_host);
    CHECK(aclrtFree(on_device) == 0);
    end();
}
