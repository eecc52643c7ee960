// Does what a binding for another language does: it builds its table of routines from the header's lists of types.
#include <map>
#include <string>

#include "host_device/shmem_common_types.h"
#include "support.h"

using Routine = void (*)(void *block);

static std::map<std::string, Routine> routines;
static std::string order;

static void define(const std::string &name, Routine routine) {
    routines[name] = routine;
    order += " " + name;
}

#define DEFINE_PUT(NAME, TYPE)                                                                         \
    define("p:" #NAME, [](void *block) {                                                               \
        aclshmem_##NAME##_p(static_cast<TYPE *>(block), TYPE(me + 1), next);                           \
        CHECK(aclshmem_##NAME##_g(static_cast<TYPE *>(block), next) == TYPE(me + 1));                  \
    })

#define DEFINE_WAIT(NAME, TYPE)                                                                        \
    define("wait:" #NAME, [](void *block) {                                                            \
        aclshmem_##NAME##_p(static_cast<TYPE *>(block), TYPE(me + 1), next);                           \
        aclshmem_##NAME##_wait_until(static_cast<TYPE *>(block), ACLSHMEM_CMP_EQ, TYPE(previous + 1)); \
    })

// Braces with no semicolon after the list are a binding's other way to use it.
#define DEFINE_SIZED(BITS)                                                                             \
    {                                                                                                  \
        define("put:" #BITS, [](void *block) {                                                         \
            char sent[] = "abcdefghijklmnopq", found[sizeof sent] = "";                                \
            aclshmem_put##BITS(block, sent, 1, next);                                                  \
            aclshmem_getmem(found, block, sizeof found, next);                                         \
            CHECK(strlen(found) == BITS / 8);                                                          \
        });                                                                                            \
    }

int main() {
    ACLSHMEM_TYPE_FUNC(DEFINE_PUT);
    ACLSHMEM_P2P_SYNC_TYPE_FUNC(DEFINE_WAIT);
    ACLSHMEM_SIZE_FUNC(DEFINE_SIZED)
    begin();
    for (const auto &routine : routines) {
        void *block = aclshmem_calloc(1, 32);
        routine.second(block);
        aclshmem_free(block);
    }
    if (me == 0) printf("routines:%s\n", order.c_str());
    end();
}
