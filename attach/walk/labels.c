#include "labels.h"

#include <stdlib.h>
#include <string.h>

#include "coroutines.h"
#include "frames.h"
#include "locals.h"

#define MAX_LABELS 64
#define MAX_MATCHES 16
#define MAX_CALLBACKS 4
#define MAX_OLDER_THREADS 100
#define MAX_SENDING_FRAMES 16
#define TRACE_RECORD 25 /* a trace id, a span id, and a byte that is 1 while they are valid */
#define BROKEN UINT64_MAX

/* What says whether a plan can start at all. Most cannot, and are passed over without a look at their steps. */
struct gate {
    u64 wanted; /* the mark of the frames that it starts from, or the digest of its variable's name */
    u32 run_end; /* the last of the gates that follow it in its group */
    u8 root, action, group;
    bool ends_in_sender;
};

static struct buffer plans, gates, *out;
static u32 label_count;
static u64 thread_state;
static u64 task;        /* the subject's, or the last that was borrowed */
static u32 first_place; /* of that task's frames */

void labels_add_plan(struct plan *plan)
{
    const struct step *root = plan->steps;
    u64 wanted = root->kind == STEP_FRAME ? code_add_pattern(root[0].name, root[1].name) : name_digest(&root->name);
    struct gate gate = {wanted, 0, root->kind, plan->action, plan->group, root[plan->step_count - 1].kind == STEP_SENDER};
    buffer_append(&gates, &gate, sizeof gate);
    struct gate *all = (struct gate *)gates.data;
    for (u32 last = gates.size / sizeof gate - 1, i = last + 1; i-- && all[i].group == gate.group;)
        all[i].run_end = last;
    buffer_append(&plans, plan, sizeof *plan);
}

void labels_forget_copies(void)
{
    for (struct plan *last; plans.size && (last = (struct plan *)(plans.data + plans.size) - 1)->action == ACTION_COPY;) {
        while (last->step_count--)
            free((void *)last->steps[last->step_count].name.chars);
        free((void *)last->key.chars);
        free(last->steps);
        plans.size -= sizeof *last;
        gates.size -= sizeof(struct gate);
    }
}

static void append_key(const struct plan *plan)
{
    memcpy(wire_value(out, TAG_UCS4, false, 4 * plan->key.length), plan->key.chars, 4 * plan->key.length);
}

/* Completes the label whose key was appended at `start`, or takes that key back. */
static void finish_label(size_t start, u64 value)
{
    if (label_count < MAX_LABELS && copy_scalar(value, MAX_LABEL, out))
        label_count++;
    else
        out->size = start;
}

static void spread(u64 object)
{
    struct dict dict;
    if (!dict_open(object, &dict))
        return;
    u64 live = 0;
    for (u64 i = 0; i < MIN(dict.count, MAX_SCAN) && !torn; i++) {
        u64 key = dict_key(&dict, i), value = dict_value(&dict, i);
        if (!key || !value)
            continue;
        live++;
        if (label_count < MAX_LABELS && kind_of(key) == STR) {
            size_t start = out->size;
            copy_str(key, MAX_LABEL, out);
            finish_label(start, value);
        }
    }
    torn |= dict.count <= MAX_SCAN && live != dict.used;
}

/* Visits the thread states that are older than the subject's. A loop's thread is older than its pools'. */
#define EACH_OLDER_THREAD(state) \
    for (u64 state = thread_state, n = 0; state && n < MAX_OLDER_THREADS && (state = read_word(state + layout->thread_next)); n++)

static u64 task_of(u64 state)
{
    return running_task(state, read_word(state + layout->thread_context));
}

static u64 sender_of(u64 object, struct name *variable)
{
    struct place inner[MAX_SENDING_FRAMES];
    EACH_OLDER_THREAD(state) {
        u64 running = task_of(state), held;
        for (u32 i = 0, count = running ? frames_peek(state, inner, MAX_SENDING_FRAMES) : 0; i < count; i++)
            if (local_named(&inner[i], variable, &held) && held == object)
                return running;
    }
    return 0;
}

static bool borrow_frames(u64 lender)
{
    if (frames_of_coroutine(read_word(lender + layout->task_coroutine), true))
        return true;
    EACH_OLDER_THREAD(state)
        if (task_of(state) == lender) {
            frames_of_thread(state, true);
            return true;
        }
    return false;
}

/* Gives 0 where there is nothing just now, and BROKEN where the object is not shaped as the step expects. */
static u64 take_step(struct step *next, u64 value, const struct place *place)
{
    switch (next->kind) {
    case STEP_FILE:
    case STEP_CALLEE:
        return value;
    case STEP_LOCAL:
        return place && local_named(place, &next->name, &value) ? value : BROKEN;
    case STEP_HAVING:
        return step(value, &next->name) ? value : 0;
    case STEP_CLOSURE:
        return closure_value(value, &next->name) ?: BROKEN;
    case STEP_WAKES:
        return task_woken_by(value);
    case STEP_SENDER:
        return sender_of(value, &next->name);
    case STEP_TASK_NAME:
        return value == task || is_task(value) ? read_word(value + layout->task_name) : 0;
    case STEP_STR:
    case STEP_INT:
        return kind_of(value) == (next->kind == STEP_STR ? STR : INT) ? value : BROKEN;
    default:
        return step(value, &next->name) ?: BROKEN;
    }
}

/* What the plan's steps from `first` on lead to, or 0. */
static u64 follow(struct plan *plan, u32 first, u64 value, const struct place *place)
{
    bool automatic = plan->action >= ACTION_FIND;
    for (u32 i = first; i < plan->step_count && value; i++) {
        if (automatic && value == layout->none)
            return 0;
        if (plan->steps[i].kind == STEP_CALLBACK) {
            u64 found = 0, callback;
            for (u32 n = 0; n < MAX_CALLBACKS && !found && !torn && is_future(value) && (callback = future_callback(value, n)); n++)
                found = follow(plan, i + 1, callback, place);
            return found;
        }
        if (plan->steps[i].kind == STEP_CALLEE && (!place || place-- == places))
            return 0;
        value = take_step(&plan->steps[i], value, place);
        if (value == BROKEN && automatic && !plan->steps[i].optional && !torn) {
            append_key(plan);
            wire_mark(out, '!');
        }
        value = value == BROKEN ? 0 : value;
    }
    return value;
}

/* Runs the plan from one of its starting points. Returns whether it found what it is for. */
static bool run(struct plan *plan, u64 value, const struct place *place)
{
    size_t start = out->size;
    bool automatic = plan->action >= ACTION_FIND;
    value = follow(plan, 1, value, place);
    if (value && plan->action == ACTION_SPREAD) {
        spread(value);
    } else if (value && plan->action == ACTION_COPY) {
        append_key(plan);
        locals_copy(value, out);
    } else if (value && plan->action == ACTION_BORROW) {
        u32 count = place_count;
        value = is_task(value) && borrow_frames(value) ? value : 0;
        if (value && !torn) {
            task = value;
            first_place = count;
        } else {
            place_count = count;
        }
    } else if (value) {
        append_key(plan);
        if (!automatic)
            finish_label(start, value);
        else if (!copy_scalar(value, MAX_LABEL, out))
            torn = true;
    }
    if (automatic && torn) { /* a library that we misread must not cost the sample */
        out->size = start;
        value = torn = false;
    }
    return value;
}

/* OpenTelemetry's thread context record, which a native library keeps in thread-local storage. */
static bool copy_record(const struct plan *plan, u64 pthread)
{
    if (!pthread || !HAS(record_offset))
        return false;
    u64 block = pthread;
    if (layout->record_module) { /* through the dynamic thread vector, whose entries glibc makes two words */
        u64 vector = read_word(pthread + 8), glibc = HAS(pthread_cleanup);
        bool listed = read_word(vector - 16 * glibc) >= layout->record_module;
        block = listed ? read_word(vector + (8 << glibc) * layout->record_module) : 0;
    }
    u64 address = block && block != UINT64_MAX ? read_word(block + layout->record_offset) : 0;
    u8 record[TRACE_RECORD] = {0};
    if (address)
        read_bytes(address, record, sizeof record);
    torn = false;
    if (record[TRACE_RECORD - 1] != 1)
        return false;
    append_key(plan);
    memcpy(wire_value(out, TAG_HEX, false, TRACE_RECORD - 1), record, TRACE_RECORD - 1);
    return true;
}

static bool run_from_each_start(struct plan *plan, const struct gate *gate, const struct subject *subject)
{
    u32 matches = 0, wanted = gate->action == ACTION_FIND || gate->action == ACTION_BORROW ? 1 : MAX_MATCHES;
    if (gate->ends_in_sender && !any_task_may_run())
        return false;
    if (gate->root == STEP_TASK)
        return task && run(plan, task, NULL);
    if (gate->root == STEP_RECORD)
        return copy_record(plan, subject->pthread);
    for (u32 i = 0; gate->root == STEP_VARIABLE && i < variable_count && matches < wanted && !torn; i++)
        matches += variables[i].digest == gate->wanted && run(plan, variables[i].value, NULL);
    for (u32 i = first_place, tries = 0; gate->root == STEP_FRAME && i < place_count && matches < wanted; i++)
        if (places[i].marks & gate->wanted && tries++ < MAX_MATCHES)
            matches += run(plan, places[i].frame, &places[i]);
    return matches;
}

void labels_read(const struct subject *subject, struct hamt_types *types, struct buffer *into)
{
    u64 answered = 0, marks = 0; /* the first has a bit for each group */
    u32 marked = 0;
    bool borrowed = false;
    out = into;
    thread_state = subject->thread_state;
    task = subject->task;
    first_place = 0;
    label_count = 0;
    context_read(subject->context, types);
    for (u32 i = 0; i < gates.size / sizeof(struct gate) && !torn; i++) {
        const struct gate *gate = (const struct gate *)gates.data + i;
        while (marked < place_count)
            marks |= places[marked++].marks;
        bool borrows = gate->action == ACTION_BORROW;
        if (!borrows && i && gate[-1].action == ACTION_BORROW && !borrowed)
            answered |= 1ull << gate[-1].group; /* nobody waits: there is no more to search */
        borrowed &= borrows;
        if (answered >> gate->group & 1) {
            i = gate->run_end;
            continue;
        }
        if ((gate->root == STEP_FRAME && !(gate->wanted & marks)) || (borrows && (borrowed || !HAS(borrowing))))
            continue;
        bool found = run_from_each_start((struct plan *)plans.data + i, gate, subject);
        borrowed = found && borrows;
        if (found && gate->group && gate->action == ACTION_FIND)
            answered |= 1ull << gate->group;
    }
}
