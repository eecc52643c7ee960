/* Every put, get and put-with-signal. */
#include "transfer.h"

#define CONTIGUOUS(TYPE) (TYPE *)transfer.dest, (const TYPE *)transfer.source, transfer.count
#define SIGNAL transfer.signal_word, transfer.signal, transfer.signal_op
#define STRIDES(TYPE) (TYPE *)transfer.dest, (const TYPE *)transfer.source, transfer.dest_stride, transfer.source_stride

#define BOTH(form, plain, in_context, ...) \
    TRANSFER(form, type, plain(__VA_ARGS__, transfer.pe)) \
    TRANSFER(form | IN_CONTEXT, type, in_context(transfer.ctx, __VA_ARGS__, transfer.pe))

#define BY_TYPE(T, form, routine, ...) BOTH(form, TYPED(T, routine), TYPED_CTX(T, routine), __VA_ARGS__)

#define GET_VALUE(T, TYPE, SOURCE) \
    TRANSFER(GET | SCALAR, type, *(TYPE *)transfer.dest = TYPED(T, g)((SOURCE *)transfer.source, transfer.pe)) \
    TRANSFER(GET | SCALAR | IN_CONTEXT, type, *(TYPE *)transfer.dest = TYPED_CTX(T, g)(transfer.ctx, (SOURCE *)transfer.source, transfer.pe))

#define TYPED_CASES(T, TYPE, category) \
    static void try_##T(void) { \
        struct type type = type_of(sizeof(TYPE), category); \
        BY_TYPE(T, PUT | SCALAR, p, (TYPE *)transfer.dest, *(TYPE *)transfer.source) \
        GET_VALUE(T, TYPE, TYPE) \
        GET_VALUE(T, TYPE, const TYPE) \
        BY_TYPE(T, PUT, put, CONTIGUOUS(TYPE)) \
        BY_TYPE(T, GET, get, CONTIGUOUS(TYPE)) \
        BY_TYPE(T, PUT | NONBLOCKING, put_nbi, CONTIGUOUS(TYPE)) \
        BY_TYPE(T, GET | NONBLOCKING, get_nbi, CONTIGUOUS(TYPE)) \
        BY_TYPE(T, PUT | SIGNALLING, put_signal, CONTIGUOUS(TYPE), SIGNAL) \
        BY_TYPE(T, PUT | SIGNALLING | NONBLOCKING, put_signal_nbi, CONTIGUOUS(TYPE), SIGNAL) \
        BY_TYPE(T, PUT | STRIDED, iput, STRIDES(TYPE), transfer.rows) \
        BY_TYPE(T, GET | STRIDED, iget, STRIDES(TYPE), transfer.rows) \
        BY_TYPE(T, PUT | BLOCKS, ibput, STRIDES(TYPE), transfer.count, transfer.rows) \
        BY_TYPE(T, GET | BLOCKS, ibget, STRIDES(TYPE), transfer.count, transfer.rows) \
    }
RMA_TYPES(TYPED_CASES)

#ifndef SUITE_GENERIC
#define UNTYPED(form, routine, ...) BOTH(form, shmem_##routine, shmem_ctx_##routine, __VA_ARGS__)

#define CONTIGUOUS_CASES(B, sizes) \
    UNTYPED(sizes | PUT, put##B, CONTIGUOUS(void)) \
    UNTYPED(sizes | GET, get##B, CONTIGUOUS(void)) \
    UNTYPED(sizes | PUT | NONBLOCKING, put##B##_nbi, CONTIGUOUS(void)) \
    UNTYPED(sizes | GET | NONBLOCKING, get##B##_nbi, CONTIGUOUS(void)) \
    UNTYPED(sizes | PUT | SIGNALLING, put##B##_signal, CONTIGUOUS(void), SIGNAL) \
    UNTYPED(sizes | PUT | SIGNALLING | NONBLOCKING, put##B##_signal_nbi, CONTIGUOUS(void), SIGNAL)

#define SIZED_CASES(B, strided_sizes) \
    type = type_of(B / 8, UNSIGNED); \
    CONTIGUOUS_CASES(B, 0) \
    UNTYPED(strided_sizes | PUT | STRIDED, iput##B, STRIDES(void), transfer.rows) \
    UNTYPED(strided_sizes | GET | STRIDED, iget##B, STRIDES(void), transfer.rows) \
    UNTYPED(strided_sizes | PUT | BLOCKS, ibput##B, STRIDES(void), transfer.count, transfer.rows) \
    UNTYPED(strided_sizes | GET | BLOCKS, ibget##B, STRIDES(void), transfer.count, transfer.rows)

#define RECTANGLE(form, routine) \
    BOTH(form | BLOCKS | MANY_SIZES, shmemx_##routine, shmemx_ctx_##routine, transfer.dest, transfer.source, transfer.rows, transfer.count, \
         (size_t)transfer.dest_stride, (size_t)transfer.source_stride)

static void try_untyped(void) {
    struct type type = type_of(1, UNSIGNED);
    CONTIGUOUS_CASES(mem, MANY_SIZES)
    RECTANGLE(PUT, putmem_2d)
    RECTANGLE(GET, getmem_2d)
    RECTANGLE(PUT | NONBLOCKING, putmem_2d_nbi)
    RECTANGLE(GET | NONBLOCKING, getmem_2d_nbi)
    SIZED_CASES(8, MANY_SIZES)
    SIZED_CASES(16, 0)
    SIZED_CASES(32, 0)
    SIZED_CASES(64, MANY_SIZES)
    SIZED_CASES(128, 0)
}
#endif

int main(int argc, char **argv) {
    suite_begin(argc, argv);
#define TRY(T, TYPE, category) try_##T();
    RMA_TYPES(TRY)
#ifndef SUITE_GENERIC
    try_untyped();
#endif
    return suite_end();
}
