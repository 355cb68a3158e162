#include "settled.h"

#include <string.h>

#include "pending.h"

#define GROUP 128 /* code objects in one read */
#define DISTRUST (60 * SECOND) /* after a failed audit; twice as long after each further one */

u64 settled_imports(const struct target *target)
{
    u64 modules = target->interpreter_count == 1 ? target->interpreters->modules : 0;
    if (!HAS(dict_version) || !modules || torn || (target->settled.failures && now() < target->settled.distrusted_until))
        return 0;
    u64 version = read_word(modules + layout->dict_version);
    u64 imports = version && !torn ? mix(version, target->settled.failures) : 0;
    torn = false;
    return imports;
}

/* The file name of the module that has these globals, if it is in sys.modules and importlib has done with it; or 0.
 * A script's own code is never settled: it is not imported. */
static u64 file_of_module(const struct target *target, u64 globals)
{
    static struct name name = NAME("__name__"), spec = NAME("__spec__"), file = NAME("__file__"),
                       initializing = NAME("_initializing");
    u64 modules = target->interpreter_count ? target->interpreters->modules : 0;
    u64 module = dict_by_str(modules, dict_by_name(globals, &name, MAX_SCAN));
    if (!module || read_word(module + read_word(type_of(module) + layout->type_dictoffset)) != globals)
        return 0;
    u64 found = dict_by_name(globals, &spec, MAX_SCAN), flag = found ? attribute(found, &initializing) : 0;
    bool is_imported = flag && type_of(flag) == layout->bool_type && flag != layout->true_object;
    return is_imported ? dict_by_name(globals, &file, MAX_SCAN) : 0;
}

static bool is_of_a_module(const struct target *target, const struct code *code)
{
    static struct name top_level = NAME("<module>");
    static struct buffer names[2];
    names[0].size = names[1].size = 0;
    copy_str(file_of_module(target, code->globals), MAX_NAME, &names[0]);
    copy_str(read_word(code->address + layout->code_file), MAX_NAME, &names[1]);
    return buffer_equal(&names[0], &names[1]) && !str_matches(read_word(code->address + layout->code_name), &top_level) && !torn;
}

static void drop_if_stale(struct sample *sample, const struct table *stale)
{
    if (wire_stack_has(sample->stack, stale)) {
        sample->drop = DROP_REPLACED;
        sample->stack = sample->labels = 0;
    }
}

static void drop_samples(struct target *target, const struct table *stale)
{
    struct sample *samples = (struct sample *)target->samples.data;
    for (size_t i = 0; i < target->samples.size / sizeof *samples; i++)
        drop_if_stale(&samples[i], stale);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread->has_standing)
            drop_if_stale(&thread->standing, stale);
        if (thread->has_standing && thread->standing.drop) {
            thread->parked = false;
            thread_warm(thread);
        }
    }
}

/* An interpreter that shuts down frees all its code, and that of a process which has gone cannot be read. Neither
 * says anything against the samples, which had the evidence of their own readings. */
static bool has_ended(struct target *target)
{
    snapshot_open(&target->memory, &target->layout, NULL);
    return read_word(layout->runtime + layout->runtime_finalizing) || torn || !target_has_same_image(target);
}

static void audit(struct target *target, struct code *code, struct table *stale)
{
    torn = code->is_listed = false;
    bool is_unchanged = !code->was_replaced && code_is_unchanged(code), is_due = code->settled_in != code->seen_in;
    if (!is_unchanged && code->settled_in)
        *table_entry(stale, code->sent_as, 0) = 1;
    else if (is_unchanged && is_due && is_of_a_module(target, code))
        code->settled_in = code->seen_in;
    else if (is_due)
        code->is_fleeting = true;
}

void settled_audit(struct target *target)
{
    struct table stale = {0};
    bool is_certain = false;
    struct buffer *listed = &target->settled.listed;
    while (listed->size) {
        pending_serve(); /* no stopped thread may wait for all of this. Its reading may list more. */
        u32 group[GROUP], count = MIN(listed->size / sizeof *group, GROUP);
        listed->size -= count * sizeof *group;
        memcpy(group, listed->data + listed->size, count * sizeof *group);
        snapshot_open(&target->memory, &target->layout, NULL);
        for (u32 i = 0; i < count; i++)
            code_expect(code_numbered(group[i]));
        snapshot_fetch_expected();
        for (u32 i = 0; i < count; i++) {
            struct code *code = code_numbered(group[i]);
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
