#include "device.h"
#include "suite.h"

static void refuse(void) { FAIL("this program was linked without device memory"); }

void device_begin(void) { refuse(); }
void device_end(void) { refuse(); }
void *device_allocate(size_t bytes) { return (void)bytes, refuse(), NULL; }
void device_store(void *device, const void *host, size_t bytes) { (void)device, (void)host, (void)bytes, refuse(); }
void device_load(void *host, const void *device, size_t bytes) { (void)device, (void)host, (void)bytes, refuse(); }
