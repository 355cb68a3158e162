#include "labels.h"

#include <stdlib.h>
#include <string.h>

#include "coroutines.h"
#include "frames.h"
#include "locals.h"

#define MAX_MATCHES 16
#define MAX_CALLBACKS 4
#define TRACE_RECORD 25 /* a trace id, a span id, and a byte that is 1 while they are valid */
#define BROKEN UINT64_MAX

/* A summary of a plan that tells whether it can start. Most cannot, and are skipped without touching their steps. */
struct gate {
    u64 wanted; /* the mark of the frames that it starts from, or the digest of its variable's name */
    u32 run_end; /* the index of the last of the consecutive gates that have its group */
    u8 root, action, group; /* `root` is the kind of its first step */
    bool ends_in_sender;
};

void labels_add_plan(struct walker *w, struct plan *plan) {
    const struct step *root = plan->steps;
    u64 wanted = root->kind == STEP_FRAME ? code_add_pattern(w, root[0].name, root[1].name) : name_digest(&root->name);
    struct gate gate = {wanted,       0,           root->kind,
                        plan->action, plan->group, root[plan->step_count - 1].kind == STEP_SENDER};
    buffer_append(&w->gates, &gate, sizeof gate);
    struct gate *all = (struct gate *)w->gates.data;
    for (u32 last = w->gates.size / sizeof gate - 1, i = last + 1; i-- && all[i].group == gate.group;)
        all[i].run_end = last;
    buffer_append(&w->plans, plan, sizeof *plan);
}

void labels_forget_copies(struct walker *w) {
    for (struct plan *last;
         w->plans.size && (last = (struct plan *)(w->plans.data + w->plans.size) - 1)->action == ACTION_COPY;) {
        while (last->step_count--)
            free((void *)last->steps[last->step_count].name.chars);
        free((void *)last->key.chars);
        free(last->steps);
        w->plans.size -= sizeof *last;
        w->gates.size -= sizeof(struct gate);
    }
}

static void append_key(struct walker *w, const struct plan *plan) {
    memcpy(append_value(w->labels, TAG_UCS4, false, 4 * plan->key.length), plan->key.chars, 4 * plan->key.length);
}

/* Appends the value for the key at `start`. If there are too many labels, or it is no scalar, removes the key. */
static void finish_label(struct walker *w, size_t start, u64 value) {
    if (w->label_count < MAX_LABELS && copy_scalar(w, value, MAX_LABEL, w->labels))
        w->label_count++;
    else
        w->labels->size = start;
}

static void spread(struct walker *w, u64 object) {
    struct dict dict;
    if (!dict_open(w, object, &dict))
        return;
    u64 live = 0;
    for (u64 i = 0; i < MIN(dict.count, MAX_SCAN) && !w->torn; i++) {
        u64 key = dict_key(w, &dict, i), value = dict_value(w, &dict, i);
        if (!key || !value)
            continue;
        live++;
        if (w->label_count < MAX_LABELS && kind_of(w, key) == STR) {
            size_t start = w->labels->size;
            copy_str(w, key, MAX_LABEL, w->labels);
            finish_label(w, start, value);
        }
    }
    w->torn |= dict.count <= MAX_SCAN && live != dict.used;
}

/* Visits the thread states that are older than the subject's. An event loop's thread is older than its pools'. */
#define EACH_OLDER_THREAD(w, state) \
    for (u64 state = w->thread_state, n = 0; \
         state && n < MAX_OLDER_THREADS && (state = GET_WORD(w, state, thread_next)); n++)

static u64 task_of(struct walker *w, u64 state) {
    return running_task(w, state, GET_WORD(w, state, thread_context));
}

static u64 sender_of(struct walker *w, u64 object, struct name *variable) {
    struct place inner[MAX_SENDING_FRAMES];
    EACH_OLDER_THREAD (w, state) {
        u64 running = task_of(w, state), local;
        for (u32 i = 0, count = running ? frames_peek(w, state, inner, MAX_SENDING_FRAMES) : 0; i < count; i++)
            if (local_named(w, &inner[i], variable, &local) && local == object)
                return running;
    }
    return 0;
}

static bool borrow_frames(struct walker *w, u64 lender) {
    if (frames_of_coroutine(w, GET_WORD(w, lender, task_coroutine), true))
        return true;
    EACH_OLDER_THREAD (w, state)
        if (task_of(w, state) == lender) {
            frames_of_thread(w, state, true);
            return true;
        }
    return false;
}

/* Returns 0 if there is no value at the moment, and BROKEN if the object is not shaped as the step expects. */
static u64 take_step(struct walker *w, struct step *next, u64 value, const struct place *place) {
    switch (next->kind) {
    case STEP_FILE:
    case STEP_CALLEE:
        return value;
    case STEP_LOCAL:
        return place && local_named(w, place, &next->name, &value) ? value : BROKEN;
    case STEP_HAVING:
        return object_lookup(w, value, &next->name) ? value : 0;
    case STEP_CLOSURE:
        return closure_value(w, value, &next->name) ?: BROKEN;
    case STEP_WAKES:
        return task_woken_by(w, value);
    case STEP_SENDER:
        return sender_of(w, value, &next->name);
    case STEP_TASK_NAME:
        return value == w->task || is_task(w, value) ? GET_WORD(w, value, task_name) : 0;
    case STEP_STR:
    case STEP_INT:
        return kind_of(w, value) == (next->kind == STEP_STR ? STR : INT) ? value : BROKEN;
    default:
        return object_lookup(w, value, &next->name) ?: BROKEN;
    }
}

/* Takes the plan's steps from `first` on. Returns the object that they lead to, or 0. */
static u64 follow(struct walker *w, struct plan *plan, u32 first, u64 value, const struct place *place) {
    bool automatic = plan->action >= ACTION_FIND;
    for (u32 i = first; i < plan->step_count && value; i++) {
        if (automatic && value == w->layout->none)
            return 0;
        if (plan->steps[i].kind == STEP_CALLBACK) {
            u64 found = 0, callback;
            for (u32 n = 0; n < MAX_CALLBACKS && !found && !w->torn && is_future(w, value) &&
                            (callback = future_callback(w, value, n));
                 n++)
                found = follow(w, plan, i + 1, callback, place);
            return found;
        }
        if (plan->steps[i].kind == STEP_CALLEE && (!place || place-- == w->places))
            return 0;
        value = take_step(w, &plan->steps[i], value, place);
        if (value == BROKEN && automatic && !plan->steps[i].optional && !w->torn) {
            append_key(w, plan);
            append_punctuation(w->labels, '!');
        }
        value = value == BROKEN ? 0 : value;
    }
    return value;
}

/* Runs the plan from one starting object. Returns whether it found a value. */
static bool run(struct walker *w, struct plan *plan, u64 value, const struct place *place) {
    size_t start = w->labels->size;
    bool automatic = plan->action >= ACTION_FIND;
    value = follow(w, plan, 1, value, place);
    if (value && plan->action == ACTION_SPREAD) {
        spread(w, value);
    } else if (value && plan->action == ACTION_COPY) {
        append_key(w, plan);
        locals_copy(w, value, w->labels);
    } else if (value && plan->action >= ACTION_AWAITS_DESCRIPTOR) {
        u64 number = unsigned_int(w, value);
        if (number <= INT32_MAX && !w->torn)
            w->awaited = (typeof(w->awaited)){plan->action, number};
    } else if (value && plan->action == ACTION_BORROW) {
        u32 count = w->place_count;
        value = is_task(w, value) && borrow_frames(w, value) ? value : 0;
        if (value && !w->torn) {
            w->task = value;
            w->first_place = count;
        } else {
            w->place_count = count;
        }
    } else if (value) {
        append_key(w, plan);
        if (!automatic)
            finish_label(w, start, value);
        else if (!copy_scalar(w, value, MAX_LABEL, w->labels))
            w->torn = true;
    }
    if (automatic && w->torn) { /* misreading a library's objects must not cost the sample */
        w->labels->size = start;
        value = w->torn = false;
    }
    return value;
}

/* Copies OpenTelemetry's thread context record, which a native library keeps in thread-local storage. */
static bool copy_record(struct walker *w, const struct plan *plan, u64 pthread) {
    if (!pthread || !HAS(w, record_offset))
        return false;
    u64 block = pthread;
    if (w->layout->record_module) { /* go through the dynamic thread vector, whose entries are two words on glibc */
        u64 vector = read_word(w, pthread + 8), glibc = HAS(w, pthread_cleanup);
        bool listed = read_word(w, vector - 16 * glibc) >= w->layout->record_module;
        block = listed ? read_word(w, vector + (8 << glibc) * w->layout->record_module) : 0;
    }
    u64 address = block && block != UINT64_MAX ? GET_WORD(w, block, record_offset) : 0;
    u8 record[TRACE_RECORD] = {0};
    if (address)
        read_bytes(w, address, record, sizeof record);
    w->torn = false;
    if (record[TRACE_RECORD - 1] != 1)
        return false;
    append_key(w, plan);
    memcpy(append_value(w->labels, TAG_HEX, false, TRACE_RECORD - 1), record, TRACE_RECORD - 1);
    return true;
}

static bool run_from_each_start(struct walker *w, struct plan *plan, const struct gate *gate,
                                const struct subject *subject) {
    u32 matches = 0, wanted = gate->action == ACTION_FIND || gate->action == ACTION_BORROW ? 1 : MAX_MATCHES;
    if ((gate->ends_in_sender && !any_task_may_run(w)) ||
        (gate->action >= ACTION_AWAITS_DESCRIPTOR && (subject->thread_state || w->awaited.action)))
        return false;
    if (gate->root == STEP_TASK)
        return w->task && run(w, plan, w->task, NULL);
    if (gate->root == STEP_RECORD)
        return copy_record(w, plan, subject->pthread);
    for (u32 i = 0; gate->root == STEP_VARIABLE && i < w->variable_count && matches < wanted && !w->torn; i++)
        matches += w->variables[i].digest == gate->wanted && run(w, plan, w->variables[i].value, NULL);
    for (u32 i = w->first_place, tries = 0; gate->root == STEP_FRAME && i < w->place_count && matches < wanted; i++)
        if (w->places[i].marks & gate->wanted && tries++ < MAX_MATCHES)
            matches += run(w, plan, w->places[i].frame, &w->places[i]);
    return matches;
}

void labels_read(struct walker *w, const struct subject *subject, struct hamt_types *types, struct buffer *into) {
    u64 answered = 0, marks = 0; /* `answered` has a bit for each group */
    u32 marked = 0;
    bool borrowed = false;
    w->labels = into;
    w->thread_state = subject->thread_state;
    w->task = subject->task;
    w->first_place = 0;
    w->label_count = w->awaited.action = 0;
    context_read(w, subject->context, types);
    for (u32 i = 0; i < w->gates.size / sizeof(struct gate) && !w->torn; i++) {
        const struct gate *gate = (const struct gate *)w->gates.data + i;
        while (marked < w->place_count)
            marks |= w->places[marked++].marks;
        bool borrows = gate->action == ACTION_BORROW;
        if (!borrows && i && gate[-1].action == ACTION_BORROW && !borrowed)
            answered |= 1ull << gate[-1].group; /* no task was found to borrow from, so the group is finished */
        borrowed &= borrows;
        if (answered >> gate->group & 1) {
            i = gate->run_end;
            continue;
        }
        if ((gate->root == STEP_FRAME && !(gate->wanted & marks)) || (borrows && (borrowed || !HAS(w, borrowing))))
            continue;
        bool found = run_from_each_start(w, (struct plan *)w->plans.data + i, gate, subject);
        borrowed = found && borrows;
        if (found && gate->group && gate->action == ACTION_FIND)
            answered |= 1ull << gate->group;
    }
}
