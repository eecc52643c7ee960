/* The CANN release that the emulator stands for, and the calls that it lacks. */
#include "internal.h"

#include <dlfcn.h>
#include <link.h>

static const char *const names[RELEASES_KNOWN] = {[CANN_8_5] = "8.5", [CANN_9_0] = "9.0", [CANN_9_1] = "9.1"};

static const struct {
    const char *name;
    enum release since;
} later_calls[] = {
    {"aclmdlRIDestroyRegisterCallback", CANN_9_0},
    {"aclrtGetPhyDevIdByUserDevId", CANN_9_1},
    {"aclrtGetUserDevIdByPhyDevId", CANN_9_1},
};

static enum release emulated = CANN_9_1;
static bool chosen;

enum release release(void) { return emulated; }

const char *release_name(void) { return names[emulated]; }

aclError set_release(char *name) {
    enum release named = 0;
    while (named < RELEASES_KNOWN && strcmp(name, names[named])) named++;
    if (named == RELEASES_KNOWN) return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_RELEASE=%s is none of 8.5, 9.0 and 9.1", name);
    if (chosen && named != emulated)
        return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_RELEASE was %s when the emulator was loaded, and cannot change", release_name());
    emulated = named;
    return 0;
}

bool release_lacks(const char *call) {
    for (size_t i = 0; i < LENGTH(later_calls); i++)
        if (emulated < later_calls[i].since && !strcmp(call, later_calls[i].name)) return true;
    return false;
}

/* Stops a program that was linked with -z now, and so found the call before it was withdrawn. */
aclError check_release_has(const char *call) {
    REQUIRE(!release_lacks(call), UNSUPPORTED, "CANN %s has no %s", release_name(), call);
    return 0;
}

/* The loader passes over a symbol whose value is 0, both for dlsym and for a program's first call. */
static bool withdraw(void *library, const char *name) {
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1(dlsym(library, name), &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol) return false;
    size_t page_size = getpagesize();
    void *page = (void *)((uintptr_t)&symbol->st_value / page_size * page_size); /* holds no code, given -z separate-code */
    if (mprotect(page, page_size, PROT_READ | PROT_WRITE)) return false;
    symbol->st_value = 0;
    return !mprotect(page, page_size, PROT_READ);
}

__attribute__((constructor)) static void choose_release(void) {
    if (read_setting("ACLEMU_RELEASE")) return; /* the first call reports it */
    chosen = true;
    void *library = dlopen("libacl_rt.so", RTLD_LAZY | RTLD_NOLOAD); /* by its soname */
    for (size_t i = 0; i < LENGTH(later_calls); i++) {
        if (emulated >= later_calls[i].since || (library && withdraw(library, later_calls[i].name))) continue;
        fprintf(stderr, "NPU emulator: cannot hide %s, which CANN %s lacks\n", later_calls[i].name, release_name());
        _exit(1);
    }
}
