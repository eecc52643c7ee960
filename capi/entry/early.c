#include "early.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../include/shmem.h"
#include "../guest/guest.h"

struct gs_early_log gs_early_log;

/* impl/config declares SHMEM_REPORT_VERSION, and judges any other spelling. */
bool gs_answer_version(int *major, int *minor) {
    const char *chosen = getenv("SHMEM_REPORT_VERSION");
    bool is_current = !chosen || !*chosen || !strcmp(chosen, "1.6");
    if (!major || !minor || (!is_current && strcmp(chosen, "1.5"))) return false;
    *major = SHMEM_MAJOR_VERSION;
    *minor = is_current ? SHMEM_MINOR_VERSION : 5;
    return true;
}

bool gs_answer_name(char *name) {
    if (!name) return false;
    strcpy(name, SHMEM_VENDOR_STRING);
    return true;
}

bool gs_answer_cann_version(int *major, int *minor) {
    if (!major || !minor) return false;
    *major = ACLSHMEM_MAJOR_VERSION;
    *minor = ACLSHMEM_MINOR_VERSION;
    return true;
}

bool gs_answer_cann_name(char *name) {
    if (!name) return false;
    sprintf(name, "ACLSHMEM v%d.%d.%d", ACLSHMEM_VENDOR_MAJOR_VER, ACLSHMEM_VENDOR_MINOR_VER, ACLSHMEM_VENDOR_PATCH_VER);
    return true;
}

bool gs_keep_log_level(int level) {
    enum { DEBUG = 0, FATAL = 4 }; /* cann.Level */
    if (gs_runtime_started() || level < DEBUG || level > FATAL) return false;
    gs_early_log.level = level;
    gs_early_log.has_level = true;
    return true;
}

bool gs_keep_logger(aclshmem_log_handler handler) {
    if (gs_runtime_started()) return false;
    gs_early_log.handler = handler;
    return true;
}
