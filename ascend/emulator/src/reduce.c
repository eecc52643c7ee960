/* Arithmetic in device memory. */
#include "internal.h"

#include <sched.h>

union single {
    float value;
    uint32_t bits;
};

static float from_bits(uint32_t bits) { return (union single){.bits = bits}.value; }
static uint32_t to_bits(float value) { return (union single){value}.bits; }

/* Drops a number's low bits, rounding to nearest and ties to even. */
static uint32_t round_off(uint32_t bits, int dropped) { return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped; }

float aclFloat16ToFloat(aclFloat16 half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = (half & 0x7FFF) << 13;
    bool finite = (half & 0x7C00) != 0x7C00;
    return from_bits(sign | (finite ? to_bits(from_bits(rest) * 0x1p112f) : rest | 0x7F800000));
}

aclFloat16 aclFloatToFloat16(float value) {
    uint32_t sign = to_bits(value) >> 16 & 0x8000, rest = to_bits(value) & 0x7FFFFFFF;
    if (rest > 0x7F800000) return sign | 0x7E00;
    if (rest >= to_bits(0x1p16f)) return sign | 0x7C00;
    if (rest >= to_bits(0x1p-14f)) return sign | round_off(rest - (112 << 23), 13);
    return sign | (to_bits(from_bits(rest) + 0.5f) - to_bits(0.5f)); /* beside 0.5, a float steps like a subnormal half */
}

/* Returns 0 for a type that the device cannot reduce. */
static uint64_t size_of(aclDataType type) {
    switch (type) {
    case ACL_INT8: return 1;
    case ACL_INT16:
    case ACL_FLOAT16:
    case ACL_BF16: return 2;
    case ACL_INT32:
    case ACL_FLOAT: return 4;
    case ACL_UINT32: return soc() == ASCEND_950 ? 4 : 0;
    default: return 0;
    }
}

static double decode(uint32_t bits, aclDataType type) {
    switch (type) {
    case ACL_INT8: return (int8_t)bits;
    case ACL_INT16: return (int16_t)bits;
    case ACL_INT32: return (int32_t)bits;
    case ACL_FLOAT16: return aclFloat16ToFloat(bits);
    case ACL_BF16: return from_bits(bits << 16);
    case ACL_FLOAT: return from_bits(bits);
    default: return bits;
    }
}

static uint32_t combine(uint32_t a, uint32_t b, aclrtReduceKind kind, aclDataType type) {
    double x = decode(a, type), y = decode(b, type);
    switch (kind) {
    case ACL_RT_MEMCPY_SDMA_AUTOMATIC_MAX: return y > x ? b : a;
    case ACL_RT_MEMCPY_SDMA_AUTOMATIC_MIN: return y < x ? b : a;
    case ACL_RT_MEMCPY_SDMA_AUTOMATIC_EQUAL: return b;
    case ACL_RT_MEMCPY_SDMA_AUTOMATIC_SUM: break;
    }
    switch (type) {
    case ACL_FLOAT16: return aclFloatToFloat16(x + y);
    case ACL_BF16: return round_off(to_bits(x + y), 16);
    case ACL_FLOAT: return to_bits(x + y);
    default: return a + b;
    }
}

static aclError look_at_operand(const struct task *task, const void *address, struct view *view) {
    REQUIRE((uintptr_t)address % size_of(task->type) == 0, ACL_ERROR_RT_ADDR_UNALIGNED, "%p is not aligned for its type", address);
    TRY(look(task->device, address, task->bytes, view));
    REQUIRE(view->on_device, INVALID, "%p is not device memory", address);
    return view->foreign ? assume(PEER_REDUCE, "a reduction on another device's mapping") : 0;
}

static inline __attribute__((always_inline)) void reduce(const struct task *task, unsigned char *to, const unsigned char *from, size_t size, bool pause) {
    for (uint64_t at = 0; at < task->bytes; at += size) {
        uint32_t a = 0, b = 0;
        memcpy(&a, to + at, size);
        memcpy(&b, from + at, size);
        if (pause && !at) sched_yield(); /* nothing promises that an element is updated in one step */
        a = combine(a ^ (uint32_t)SCRAMBLE, b ^ (uint32_t)SCRAMBLE, task->operation, task->type) ^ (uint32_t)SCRAMBLE;
        memcpy(to + at, &a, size);
    }
}

static aclError run_reduce(const struct task *task) {
    struct view to, from;
    TRY(look_at_operand(task, task->to, &to));
    TRY(look_at_operand(task, task->from, &from));
    uint64_t size = size_of(task->type);
    bool open = !settings.allowed[ATOMIC_REDUCE]; /* keeping the mutex makes it atomic within the process */
    if (open) begin_access(&to, &from);
    if (size == 1) reduce(task, to.bytes, from.bytes, 1, open);
    else if (size == 2) reduce(task, to.bytes, from.bytes, 2, open);
    else reduce(task, to.bytes, from.bytes, 4, open);
    if (open) end_access(&to, &from);
    return 0;
}

aclError aclrtReduceAsync(void *to, const void *from, uint64_t bytes, aclrtReduceKind kind, aclDataType type, aclrtStream stream, void *reserved) {
    ENTER(0);
    REQUIRE(!reserved, INVALID, "the last argument must be NULL");
    REQUIRE(kind >= ACL_RT_MEMCPY_SDMA_AUTOMATIC_SUM && kind <= ACL_RT_MEMCPY_SDMA_AUTOMATIC_EQUAL, INVALID, "reduction %d is unknown", kind);
    REQUIRE(size_of(type), UNSUPPORTED, "%s cannot reduce data type %d", settings.soc, type);
    REQUIRE(bytes && bytes % size_of(type) == 0 && bytes <= 4 * GIB, INVALID, "%" PRIu64 " bytes are no whole elements, or more than 4 GiB", bytes);
    struct task task = {.run = run_reduce, .call = __func__, .device = current_device(), .to = to, .from = from,
                        .bytes = bytes, .operation = kind, .type = type};
    struct view view;
    TRY(look_at_operand(&task, to, &view));
    TRY(look_at_operand(&task, from, &view));
    return submit(stream, task);
}
