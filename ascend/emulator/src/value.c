/* Writing and waiting for 64-bit words in stream order. */
#include "internal.h"

static aclError find_word(const struct task *task, uint64_t **word) {
    struct view view;
    REQUIRE((uintptr_t)task->to % sizeof **word == 0, ACL_ERROR_RT_ADDR_UNALIGNED, "%p is not aligned to 8 bytes", task->to);
    TRY(look(task->device, task->to, sizeof **word, &view));
    REQUIRE(view.on_device, INVALID, "%p is not device memory", task->to);
    if (view.foreign) TRY(assume(PEER_VALUE, "stream values on another device's mapping"));
    *word = (uint64_t *)view.bytes;
    return 0;
}

static aclError run_write(const struct task *task) {
    uint64_t *word;
    TRY(find_word(task, &word));
    __atomic_store_n(word, task->value ^ SCRAMBLE, __ATOMIC_SEQ_CST);
    return 0;
}

static aclError run_wait(const struct task *task) {
    uint64_t *word;
    TRY(find_word(task, &word));
    uint64_t value = __atomic_load_n(word, __ATOMIC_SEQ_CST) ^ SCRAMBLE;
    bool met[] = {
        [ACL_STREAM_WAIT_VALUE_GEQ] = (int64_t)(value - task->value) >= 0,
        [ACL_STREAM_WAIT_VALUE_EQ] = value == task->value,
        [ACL_STREAM_WAIT_VALUE_AND] = (value & task->value) != 0,
        [ACL_STREAM_WAIT_VALUE_NOR] = (value | task->value) != UINT64_MAX,
    };
    return met[task->operation] ? 0 : NOT_YET;
}

static aclError submit_for_word(aclrtStream stream, struct task task) {
    uint64_t *word;
    task.device = current_device();
    TRY(find_word(&task, &word));
    return submit(stream, task);
}

aclError aclrtValueWrite(void *word, uint64_t value, uint32_t flags, aclrtStream stream) {
    ENTER(0);
    REQUIRE(!flags, INVALID, "flags must be 0");
    return submit_for_word(stream, (struct task){.run = run_write, .call = __func__, .to = word, .value = value});
}

aclError aclrtValueWait(void *word, uint64_t value, uint32_t condition, aclrtStream stream) {
    ENTER(0);
    REQUIRE(condition <= ACL_STREAM_WAIT_VALUE_NOR, INVALID, "condition %u is unknown", condition);
    return submit_for_word(stream, (struct task){.run = run_wait, .call = __func__, .to = word, .value = value, .operation = condition});
}
