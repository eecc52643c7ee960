/* The template of the kernels' loops. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The loader picks a clone for the CPU. NEON needs none: every aarch64 CPU has it. */
#ifdef __x86_64__
#define CLONED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define CLONED
#endif

/* A loop's output may be one of its inputs, and no buffer needs alignment. Where b is no input, it may be a parameter. */
typedef void loop(void *out, const void *a, const void *b, size_t bytes);

#define EACH(Out, In, value)                              \
    typedef Out LooseOut __attribute__((aligned(1)));     \
    typedef In LooseIn __attribute__((aligned(1)));       \
    _Pragma("GCC ivdep") for (size_t i = 0; i < bytes / sizeof(In); i++) ((LooseOut *)out)[i] = value
#define A ((const LooseIn *)a)[i]
#define B ((const LooseIn *)b)[i]
#define LOOP(name, Out, In, value) \
    CLONED static void name(void *out, const void *a, const void *b, size_t bytes) { EACH(Out, In, value); }
