/* Runs the scenario that the argument names, or lists them all. */
#include "scenario.h"

#include <sys/resource.h>

static struct {
    const char *name;
    void (*run)(void);
} scenarios[64];
static int count;

void add_scenario(const char *name, void (*run)(void)) { scenarios[count].name = name, scenarios[count++].run = run; }

void expect(const char *file, int line, const char *expression, long long got, long long wanted) {
    if (got == wanted) return;
    const char *reason = aclGetRecentErrMsg();
    fprintf(stderr, "%s:%d: %s is %lld, not %lld (%s)\n", file, line, expression, got, wanted, reason ? reason : "");
    exit(1);
}

char *device_memory(size_t bytes) {
    void *memory;
    OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return memory;
}

char *pinned_memory(size_t bytes) {
    void *memory;
    OK(aclrtMallocHost(&memory, bytes));
    return memory;
}

aclrtStream new_stream(void) {
    aclrtStream stream;
    OK(aclrtCreateStream(&stream));
    return stream;
}

uint64_t load(const void *device) {
    uint64_t value;
    OK(aclemuKernelLoad(&value, device, sizeof value));
    return value;
}

void store(void *device, uint64_t value) { OK(aclemuKernelStore(device, &value, sizeof value)); }

void freeze_streams(void) { OK(aclemuSet("ACLEMU_DELAY_US", "3600000000")); }

void expect_success_of(pid_t child) {
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
}

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 0; i < count; i++) {
        if (argc == 1) puts(scenarios[i].name);
        if (argc == 1 || strcmp(argv[1], scenarios[i].name)) continue;
        OK(aclInit(NULL));
        OK(aclrtSetDevice(0));
        scenarios[i].run();
        OK(aclrtResetDevice(0));
        OK(aclFinalize());
        EQUAL(aclemuCount("live"), 0);
        puts("passed");
    }
    return 0;
}
