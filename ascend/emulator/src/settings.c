/* The ACLEMU_* settings, read from the environment at the first call. */
#include "internal.h"

#include <ctype.h>

struct settings settings;

static const char *const assumptions[ASSUMPTIONS] = {
    [PEER_HOST_COPY] = "peer-host-copy", [WHOLE_WORDS] = "whole-words",     [PEER_VALUE] = "peer-value",
    [PEER_REDUCE] = "peer-reduce",       [ATOMIC_REDUCE] = "atomic-reduce", [SYNC_ADDRESS] = "sync-address",
    [SHARED_WINDOW] = "shared-window",   [FIXED_ADDRESS] = "fixed-address", [HIDDEN_PEER] = "hidden-peer",
    [CLEARED_MEMORY] = "cleared-memory",
};

aclError assume(enum assumption assumption, const char *what) {
    REQUIRE(settings.allowed[assumption], UNSUPPORTED, "nothing promises that hardware supports %s (ACLEMU_ALLOW=%s permits it)",
            what, assumptions[assumption]);
    return 0;
}

static aclError set_allowed(char *list) {
    bool allowed[ASSUMPTIONS] = {0};
    for (char *rest, *word = strtok_r(list, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
        bool known = false;
        for (int i = 0; i < ASSUMPTIONS; i++)
            if (!strcasecmp(word, "all") || !strcasecmp(word, assumptions[i])) known = allowed[i] = true;
        if (!known) return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_ALLOW: \"%s\" is no assumption; shmem-info --selftest lists them", word);
    }
    memcpy(settings.allowed, allowed, sizeof allowed);
    return 0;
}

static aclError set_soc(char *name) {
    static const char *const families[] = {"Ascend910B", "Ascend910_93", "Ascend950"};
    for (size_t i = 0; i < LENGTH(families); i++) {
        size_t length = strlen(families[i]);
        if (strncasecmp(name, families[i], length)) continue;
        snprintf(settings.soc, sizeof settings.soc, "%s%s", families[i], name + length);
        return 0;
    }
    return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_SOC=%s does not begin with Ascend910B, Ascend910_93 or Ascend950", name);
}

static const struct setting {
    const char *name, *fallback;
    uint64_t *number, max;
    aclError (*parse)(char *text);
} table[] = {
    {"ACLEMU_DEVICES", "8", &settings.devices, MAX_DEVICES, NULL},
    {"ACLEMU_MEMORY_MIB", "65536", &settings.memory_mib, 1 << 20, NULL},
    {"ACLEMU_SERVER", "0", &settings.server, 1022, NULL},
    {"ACLEMU_POD", "0", &settings.pod, INT32_MAX, NULL},
    {"ACLEMU_SEED", "1", &settings.seed, UINT64_MAX, NULL},
    {"ACLEMU_DELAY_US", "200", &settings.delay_us, 3600000000, NULL},
    {"ACLEMU_LOG", "0", &settings.log, 1, NULL},
    {"ACLEMU_REPORT", "0", &settings.report, 1, NULL},
    {"ACLEMU_RELEASE", "9.1", NULL, 0, set_release},
    {"ACLEMU_SOC", "Ascend910B3", NULL, 0, set_soc},
    {"ACLEMU_ALLOW", "", NULL, 0, set_allowed},
    {"ACLEMU_FAIL", "", NULL, 0, set_failures},
};

bool parse_number(const char *text, uint64_t max, uint64_t *number) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value > max) return false;
    *number = value;
    return true;
}

static aclError apply(const struct setting *setting, const char *value) {
    char text[1024] = "";
    size_t start = value ? strspn(value, " \t\r\n") : 0, length = 0;
    for (const char *c = value ? value + start : ""; *c; c++) {
        if (setting->parse && isspace((unsigned char)*c)) continue;
        if (length == sizeof text - 1) return explain(ACL_ERROR_INVALID_PARAM, "%s is longer than %zu characters", setting->name, length);
        text[length++] = *c;
    }
    while (length && isspace((unsigned char)text[length - 1])) text[--length] = 0;
    if (!length) strcpy(text, setting->fallback);
    if (setting->parse) return setting->parse(text);
    if (parse_number(text, setting->max, setting->number)) return 0;
    return explain(ACL_ERROR_INVALID_PARAM, "%s=%s is not a number from 0 to %" PRIu64, setting->name, text, setting->max);
}

static aclError find_setting(const char *name, size_t length, const struct setting **setting) {
    for (*setting = table; *setting < table + LENGTH(table); ++*setting)
        if (strlen((*setting)->name) == length && !strncmp((*setting)->name, name, length)) return 0;
    return explain(ACL_ERROR_INVALID_PARAM, "%.*s is not a setting of the emulator", (int)length, name);
}

aclError read_setting(const char *name) {
    const struct setting *setting;
    TRY(find_setting(name, strlen(name), &setting));
    return apply(setting, getenv(name));
}

static aclError read_environment(void) {
    const struct setting *setting;
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, "ACLEMU_", strlen("ACLEMU_"))) TRY(find_setting(*entry, strcspn(*entry, "="), &setting));
    for (setting = table; setting < table + LENGTH(table); setting++) TRY(apply(setting, getenv(setting->name)));
    return 0;
}

/* A bad setting fails every call. It is also printed, as programs tend to ignore what aclInit returns. */
aclError read_settings(void) {
    static bool read, reported;
    if (read) return 0;
    aclError failure = read_environment();
    if (failure && !reported) fprintf(stderr, "NPU emulator: %s\n", explanation());
    reported = true;
    read = !failure;
    return failure;
}

aclError aclemuSet(const char *name, const char *value) {
    ENTER(CONTROL);
    REQUIRE_POINTER(name);
    const struct setting *setting;
    TRY(find_setting(name, strlen(name), &setting));
    return apply(setting, value);
}
