/* Controls that only the emulator has. They are not counted and cannot be made to fail. */
#ifndef GOSHMEM_ACL_EMULATOR_H
#define GOSHMEM_ACL_EMULATOR_H

#include "acl.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Changes an ACLEMU_* setting in this process. NULL or "" restores the default. ACLEMU_FAIL counts calls from now. */
aclError aclemuSet(const char *name, const char *value);

/* Returns a counter of this process, or 0 for one that has never counted:
 *   a call's name, such as "aclrtMemcpyAsync"; "calls" for all of them; "tasks" for what was put on streams
 *   "copies.h2d" and "bytes.h2d", and likewise d2h, d2d and h2h, counted when the copy is issued
 *   "stalls" for asynchronous copies that had to wait because of pageable memory
 *   "injected" for failures that ACLEMU_FAIL asked for; "refused" for calls and tasks that broke a rule
 *   "live" for what has not been released, and its parts "live.memory", "live.stream" and so on */
uint64_t aclemuCount(const char *name);

/* Load and store as a kernel on the current device does: at once, and through any peer's mapping. */
aclError aclemuKernelLoad(void *host, const void *device, size_t bytes);
aclError aclemuKernelStore(void *device, const void *host, size_t bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
