/* ACLEMU_FAIL: rules of the form NAME[:N[+]][=CODE], separated by commas. */
#include "internal.h"

#include <dlfcn.h>

#define MAX_RULES 16

static struct rules {
    struct rule {
        char name[64];
        uint64_t nth, code, seen;
        bool onwards;
    } each[MAX_RULES];
    int count;
} rules;

static bool is_call(const char *name) {
    void *self = dlopen("libacl_rt.so", RTLD_LAZY | RTLD_NOLOAD);
    bool found = self && (!strncmp(name, "acl", 3) || !strncmp(name, "rt", 2)) && dlsym(self, name);
    if (self) dlclose(self);
    return found || release_lacks(name);
}

static bool parse_rule(char *text, struct rule *rule) {
    *rule = (struct rule){.nth = 1, .code = ACL_ERROR_RT_DRV_INTERNAL_ERROR, .onwards = true};
    char *head = strsep(&text, "=");
    if (text && !parse_number(text, INT32_MAX, &rule->code)) return false;
    char *name = strsep(&head, ":");
    if (head) {
        char *nth = strsep(&head, "+");
        rule->onwards = head;
        if ((head && *head) || !parse_number(nth, UINT64_MAX, &rule->nth)) return false;
    }
    snprintf(rule->name, sizeof rule->name, "%s", name);
    return rule->nth && rule->code && (!strcmp(name, "any") || !strcmp(name, "task") || is_call(name));
}

aclError set_failures(char *list) {
    struct rules parsed = {0};
    for (char *rest, *text = strtok_r(list, ",", &rest); text; text = strtok_r(NULL, ",", &rest)) {
        if (parsed.count == MAX_RULES) return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_FAIL has more than %d rules", MAX_RULES);
        if (!parse_rule(text, &parsed.each[parsed.count++]))
            return explain(ACL_ERROR_INVALID_PARAM, "ACLEMU_FAIL: rule %d is not NAME[:N[+]][=CODE], where NAME is a call, any or task", parsed.count);
    }
    rules = parsed;
    return 0;
}

aclError injected_failure(const char *name) {
    aclError code = 0;
    for (struct rule *rule = rules.each; rule < rules.each + rules.count; rule++) {
        if (strcmp(rule->name, name) && (strcmp(rule->name, "any") || !strcmp(name, "task"))) continue;
        if (++rule->seen == rule->nth || (rule->onwards && rule->seen > rule->nth)) code = rule->code;
    }
    if (!code) return 0;
    COUNT("injected", 1);
    return explain(code, "ACLEMU_FAIL asked for this failure");
}
