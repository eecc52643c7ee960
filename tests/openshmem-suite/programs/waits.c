/* Every wait and test. */
#include "watch.h"

#define SCALAR(TYPE) (TYPE *)watch.variables, watch.comparison, *(TYPE *)watch.values
#define SET(TYPE) (TYPE *)watch.variables, watch.count

#define ARRAY_CASES(T, TYPE, form, suffix, value) \
    WATCH(form | ALL | BLOCKING, type, TYPED(T, wait_until_all##suffix)(SET(TYPE), watch.status, watch.comparison, value)) \
    WATCH(form | ANY | BLOCKING, type, watch.result = TYPED(T, wait_until_any##suffix)(SET(TYPE), watch.status, watch.comparison, value)) \
    WATCH(form | SOME | BLOCKING, type, \
          watch.result = TYPED(T, wait_until_some##suffix)(SET(TYPE), watch.indices, watch.status, watch.comparison, value)) \
    WATCH(form | ALL, type, watch.result = (size_t)TYPED(T, test_all##suffix)(SET(TYPE), watch.status, watch.comparison, value)) \
    WATCH(form | ANY, type, watch.result = TYPED(T, test_any##suffix)(SET(TYPE), watch.status, watch.comparison, value)) \
    WATCH(form | SOME, type, watch.result = TYPED(T, test_some##suffix)(SET(TYPE), watch.indices, watch.status, watch.comparison, value))

#define CASES(T, TYPE, category) \
    type = type_of(sizeof(TYPE), category); \
    WATCH(ONE | BLOCKING, type, TYPED(T, wait_until)(SCALAR(TYPE))) \
    WATCH(ONE, type, watch.result = (size_t)TYPED(T, test)(SCALAR(TYPE))) \
    ARRAY_CASES(T, TYPE, 0, , *(TYPE *)watch.values) \
    ARRAY_CASES(T, TYPE, VECTOR, _vector, (const TYPE *)watch.values)

#define OLD_CASES(T, TYPE, category) \
    WATCH(ONE | BLOCKING | UNTIL_CHANGED, type_of(sizeof(TYPE), category), shmem_##T##_wait((TYPE *)watch.variables, *(TYPE *)watch.values))

static void wait_for_signal(void) {
    uint64_t seen = shmem_signal_wait_until(SCALAR(uint64_t));
    CHECK_EQUAL(seen, shmem_signal_fetch((uint64_t *)watch.variables));
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    struct type type;
    WAIT_TYPES(CASES)
    SHORT_TO_LONGLONG_TYPES(OLD_CASES)
    type = type_of(sizeof(long), SIGNED);
    WATCH(ONE | BLOCKING | UNTIL_CHANGED, type, shmem_wait((long *)watch.variables, *(long *)watch.values))
    WATCH(ONE | BLOCKING, type, (shmem_wait_until)(SCALAR(long)))
    WATCH(ONE | BLOCKING, type_of(8, UNSIGNED), wait_for_signal())
    return suite_end();
}
