/* CANN's shmem.h brings in the runtime's header, and so does this one only if it is found first. */
#include <shmem.h>
#include <stdio.h>

int main(void) {
    uint32_t devices = 0;
    if (aclInit(NULL) || aclrtGetDeviceCount(&devices) || !devices) return 1;
    puts("found a device");
    return aclFinalize();
}
