#include "protection.h"

#include <sys/mman.h>

#include <map>

#include "../executor/executor.h"

namespace gpuemu {
namespace {

// Memory that one device may use has that device's key. Other memory has the shared key, as have devices past the CPU's few keys.
constexpr int keyed_devices = 8;
int shared_key = -1;
int device_keys[keyed_devices];
__thread DeviceSet thread_rights;

struct ProtectedPages {
    size_t bytes;
    int protection;
};

// Changing this much memory's protection costs more than a copy of a few megabytes, so after a copy it stays open.
constexpr size_t costly_bytes = 128 << 20;
// Any amount costs more than a small kernel. A mistake tends to come early or to repeat, so later only some tasks close it.
constexpr uint64_t early_tasks = 1000, tasks_per_closing = 32;

auto &pages_mutex = immortal<std::mutex>();
auto &protected_pages = immortal<std::map<uintptr_t, ProtectedPages>>();
size_t protected_bytes;
unsigned accessors;
bool pages_open;
uint64_t finished_tasks;

bool has_keys() { return shared_key >= 0; }

int key_for(DeviceSet devices) {
    for (int device = 0; device < keyed_devices; device++)
        if (devices == only(device)) return device_keys[device];
    return shared_key;
}

void set_rights(DeviceSet devices) {
    thread_rights = devices;
    for (int device = 0; device < keyed_devices; device++) pkey_set(device_keys[device], devices & only(device) ? 0 : PKEY_DISABLE_ACCESS);
    pkey_set(shared_key, devices ? 0 : PKEY_DISABLE_ACCESS);
}

void set_pages_open(bool open) {
    if (open == pages_open) return;
    pages_open = open;
    for (auto &[address, pages] : protected_pages) mprotect(reinterpret_cast<void *>(address), pages.bytes, open ? pages.protection : PROT_NONE);
}

bool worth_closing(bool after_copy) {
    if (after_copy && protected_bytes > costly_bytes) return false;
    finished_tasks++;
    return finished_tasks <= early_tasks || finished_tasks % tasks_per_closing == 0;
}

} // namespace

void start_protection() {
    catch_faults();
    if (settings.protection_keys) shared_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    if (!has_keys()) return;
    for (int device = 0; device < keyed_devices; device++) {
        int key = device < device_count() ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : -1;
        device_keys[device] = key >= 0 ? key : shared_key;
    }
}

void protect(uintptr_t address, size_t bytes, DeviceSet devices, bool writable) {
    int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
    if (!devices) protection = PROT_NONE;
    if (has_keys()) {
        pkey_mprotect(reinterpret_cast<void *>(address), bytes, protection, key_for(devices));
        return;
    }
    std::lock_guard<std::mutex> lock(pages_mutex);
    protected_bytes += bytes - protected_pages[address].bytes;
    protected_pages[address] = {bytes, protection};
    mprotect(reinterpret_cast<void *>(address), bytes, pages_open ? protection : PROT_NONE);
}

void forget_protection(uintptr_t address) {
    std::lock_guard<std::mutex> lock(pages_mutex);
    protected_bytes -= protected_pages[address].bytes;
    protected_pages.erase(address);
}

DeviceAccess::DeviceAccess(DeviceSet devices) {
    if (has_keys()) {
        set_rights(devices);
        return;
    }
    thread_rights = devices;
    std::lock_guard<std::mutex> lock(pages_mutex);
    accessors++;
    set_pages_open(true);
}

DeviceAccess::~DeviceAccess() {
    if (has_keys()) {
        set_rights(0);
        return;
    }
    bool was_copy = thread_rights == all_devices;
    std::lock_guard<std::mutex> lock(pages_mutex);
    accessors--;
    if (!accessors && worth_closing(was_copy)) set_pages_open(false);
}

void restore_device_access() {
    if (has_keys()) set_rights(thread_rights);
}

} // namespace gpuemu
