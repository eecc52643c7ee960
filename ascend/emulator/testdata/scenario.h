#include <acl/emulator.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define INVALID ACL_ERROR_RT_PARAM_INVALID
#define UNSUPPORTED ACL_ERROR_RT_FEATURE_NOT_SUPPORT
#define H2D ACL_MEMCPY_HOST_TO_DEVICE
#define D2H ACL_MEMCPY_DEVICE_TO_HOST
#define D2D ACL_MEMCPY_DEVICE_TO_DEVICE
#define SUM ACL_RT_MEMCPY_SDMA_AUTOMATIC_SUM

void expect(const char *file, int line, const char *expression, long long got, long long wanted);
#define EQUAL(expression, wanted) expect(__FILE__, __LINE__, #expression, (long long)(expression), (long long)(wanted))
#define OK(call) EQUAL(call, 0)

/* A scenario starts on device 0 and must release what it makes. */
void add_scenario(const char *name, void (*run)(void));
#define SCENARIO(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_scenario(#name, name); } \
    static void name(void)

char *device_memory(size_t bytes);
char *pinned_memory(size_t bytes);
aclrtStream new_stream(void);
uint64_t load(const void *device);
void store(void *device, uint64_t value);
void freeze_streams(void);
void expect_success_of(pid_t child);
