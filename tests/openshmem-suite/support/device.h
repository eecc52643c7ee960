/* Device memory. A program is linked with either device.c or no_device.c. */
#ifndef SUITE_DEVICE_H
#define SUITE_DEVICE_H

#include <stddef.h>

void device_begin(void);
void device_end(void);
void *device_allocate(size_t bytes);
void device_store(void *device, const void *host, size_t bytes);
void device_load(void *host, const void *device, size_t bytes);

#endif
