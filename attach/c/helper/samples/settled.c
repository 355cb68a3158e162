#include "settled.h"

#include <string.h>

#include "helper/python/interpreters.h"
#include "helper/state/outbox.h"
#include "helper/state/threads.h"
#include "pending.h"
#include "walk/attributes.h"
#include "walk/code.h"

#define AUDIT_GROUP 128 /* code objects in one read */
#define DISTRUST (60 * SECOND) /* how long nothing is settled after a failed audit; doubles with each further one */

/* Returns __file__ of the module with these globals, if it is in sys.modules and its import has ended; otherwise 0. A
 * script's own code is never settled, because it is not imported. */
static u64 file_of_module(const struct target *target, u64 globals) {
    static struct name name = NAME("__name__"), spec = NAME("__spec__"), file = NAME("__file__"),
                       initializing = NAME("_initializing");
    u64 modules = target->interpreter_count ? target->interpreters->modules : 0;
    u64 module = dict_by_str(walker, modules, dict_by_name(walker, globals, &name, MAX_SCAN));
    if (!module || read_word(walker, module + GET_WORD(walker, type_of(walker, module), type_dictoffset)) != globals)
        return 0;
    u64 found = dict_by_name(walker, globals, &spec, MAX_SCAN),
        flag = found ? object_attribute(walker, found, &initializing) : 0;
    bool is_imported =
        flag && type_of(walker, flag) == walker->layout->bool_type && flag != walker->layout->true_object;
    return is_imported ? dict_by_name(walker, globals, &file, MAX_SCAN) : 0;
}

static bool is_of_a_module(const struct target *target, const struct code *code) {
    static struct name top_level = NAME("<module>");
    static struct buffer names[2];
    names[0].size = names[1].size = 0;
    copy_str(walker, file_of_module(target, code->globals), MAX_NAME, &names[0]);
    copy_str(walker, GET_WORD(walker, code->address, code_file), MAX_NAME, &names[1]);
    return buffer_equal(&names[0], &names[1]) &&
           !str_matches(walker, GET_WORD(walker, code->address, code_name), &top_level) && !walker->torn;
}

static void drop_if_stale(struct sample *sample, const struct table *stale) {
    if (outbox_stack_has(sample->stack, stale)) {
        sample->drop = DROP_REPLACED;
        sample->stack = sample->labels = 0;
    }
}

static void drop_samples(struct target *target, const struct table *stale) {
    struct sample *samples = (struct sample *)target->samples.data;
    for (size_t i = 0; i < target->samples.size / sizeof *samples; i++)
        drop_if_stale(&samples[i], stale);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread->has_last_sample)
            drop_if_stale(&thread->last_sample, stale);
        if (thread->has_last_sample && thread->last_sample.drop) {
            thread->os.parked = false;
            thread_warm(thread);
        }
    }
}

/* An interpreter that shuts down frees all its code, and a process that has gone cannot be read. Neither is a reason to
 * doubt the samples that were taken before. */
static bool has_ended(struct target *target) {
    snapshot_open(walker, &target->os.memory, &target->layout, NULL);
    return GET_WORD(walker, walker->layout->runtime, runtime_finalizing) || walker->torn ||
           !process_has_same_image(&target->os);
}

static void audit(struct target *target, struct code *code, struct table *stale) {
    walker->torn = code->is_listed = false;
    bool is_unchanged = !code->was_replaced && code_is_unchanged(walker, code),
         is_due = code->settled_in != code->seen_in;
    if (!is_unchanged && code->settled_in)
        *table_entry(stale, code->sent_as, 0) = 1;
    else if (is_unchanged && is_due && is_of_a_module(target, code))
        code->settled_in = code->seen_in;
    else if (is_due)
        code->is_short_lived = true;
}

void settled_audit(struct target *target) {
    struct table stale = {0};
    bool is_certain = false;
    struct buffer *listed = &target->settled.listed;
    while (listed->size) {
        pending_serve(); /* a stopped thread must not wait for the whole audit; reading it may list more code */
        u32 group[AUDIT_GROUP], count = MIN(listed->size / sizeof *group, AUDIT_GROUP);
        listed->size -= count * sizeof *group;
        memcpy(group, listed->data + listed->size, count * sizeof *group);
        snapshot_open(walker, &target->os.memory, &target->layout, NULL);
        for (u32 i = 0; i < count; i++)
            code_expect(walker, code_numbered(walker, group[i]));
        snapshot_fetch_expected(walker);
        for (u32 i = 0; i < count; i++) {
            struct code *code = code_numbered(walker, group[i]);
            is_certain |= code->was_replaced && code->settled_in;
            audit(target, code, &stale);
        }
    }
    if (stale.count && (is_certain || !has_ended(target))) {
        drop_samples(target, &stale);
        target->settled.distrusted_until = now() + (DISTRUST << MIN(target->settled.failures, 20));
        target->settled.failures++;
    }
    table_clear(&stale);
}
