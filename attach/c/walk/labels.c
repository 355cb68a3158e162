#include "labels.h"

#include <string.h>

#include "attributes.h"
#include "coroutines.h"
#include "frames.h"
#include "locals.h"
#include "trace_record.h"

#define HAS_BIT(set, index) ((set)[(index) / 64] >> (index) % 64 & 1)
#define SET_BIT(set, index) ((set)[(index) / 64] |= 1ull << (index) % 64)

/* A summary of a plan that tells whether it can start. Most cannot, and are skipped without touching their steps. */
struct gate {
    u64 wanted; /* the mark of the frames that it starts from, or the digest of its variable's name */
    uint16_t run_end; /* the index of the last of the consecutive gates that have its group */
    uint16_t rule; /* consecutive plans that have one key share this number */
    u8 root, action, group; /* `root` is the kind of its first step */
    u8 slot : 6, follows_tasks : 1, ends_in_sender : 1;
};

/* What is known so far in the reading of one subject. The sets have a bit for each group. */
struct progress {
    const struct subject *subject;
    struct mark_set marks; /* of the places from `first_place` on */
    u64 answered[MAX_GROUPS / 64], has_fallback[MAX_GROUPS / 64], has_prefix[MAX_GROUPS / 64];
    u32 rule; /* the one that is being run, of which the next two tell */
    const struct plan *misfit;
    bool has_fitted;
};

static bool have_same_key(const struct plan *a, const struct plan *b) {
    return a->key_length == b->key_length && (!a->key_length || !memcmp(a->key, b->key, 4 * a->key_length));
}

void labels_add_plan(struct walker *w, struct plan *plan) {
    const struct step *root = plan->steps;
    u32 last = w->gates.size / sizeof(struct gate);
    bool continues_rule = last && have_same_key(plan, (struct plan *)w->plans.data + last - 1);
    struct gate gate = {
        .wanted =
            root->kind == STEP_FRAME ? code_add_pattern(w, &root[0].name, &root[1].name) : name_digest(&root->name),
        .rule = continues_rule ? ((struct gate *)w->gates.data)[last - 1].rule : last,
        .root = root->kind,
        .action = plan->action,
        .group = plan->group,
        .slot = plan->slot,
        .follows_tasks = plan->follows_tasks,
        .ends_in_sender = root[plan->step_count - 1].kind == STEP_SENDER,
    };
    buffer_append(&w->gates, &gate, sizeof gate);
    struct gate *all = (struct gate *)w->gates.data;
    for (u32 i = last + 1; i-- && all[i].group == gate.group;)
        all[i].run_end = last;
    buffer_append(&w->plans, plan, sizeof *plan);
    if (plan->follows_tasks)
        SET_BIT(w->followed_groups, plan->group);
    w->starts_from_modules |= root->kind == STEP_MODULE;
}

void labels_forget_copies(struct walker *w) {
    for (struct plan *last;
         w->plans.size && (last = (struct plan *)(w->plans.data + w->plans.size) - 1)->action == ACTION_COPY;) {
        while (last->step_count--)
            release((void *)last->steps[last->step_count].name.chars);
        release((void *)last->key);
        release(last->steps);
        w->plans.size -= sizeof *last;
        w->gates.size -= sizeof(struct gate);
    }
}

/* Keys are much of a sample's bytes, so one that fits takes a byte for each character. */
static void append_key(struct walker *w, const struct plan *plan) {
    u32 all = 0;
    for (u32 i = 0; i < plan->key_length; i++)
        all |= plan->key[i];
    u32 width = all > UINT8_MAX ? TAG_UCS4 : TAG_LATIN1;
    u8 *text = append_value(w->labels, width, false, width * plan->key_length);
    for (u32 i = 0; i < plan->key_length; i++)
        width == TAG_LATIN1 ? (void)(text[i] = plan->key[i]) : (void)memcpy(text + 4 * i, plan->key + i, 4);
}

/* Counts the user's label whose key is at `start`. If it got no value, or there are too many, removes it. */
static void finish_label(struct walker *w, size_t start, bool has_value) {
    if (has_value && w->label_count < MAX_LABELS)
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
            finish_label(w, start, copy_scalar(w, value, MAX_LABEL, w->labels));
        }
    }
    w->torn |= dict.count <= MAX_SCAN && live != dict.used;
}

static bool borrow_frames(struct walker *w, u64 lender) {
    u64 coroutine = GET_WORD(w, lender, task_coroutine), state;
    if (frames_of_coroutine(w, coroutine, true) || !is_generator_like(w, type_of(w, coroutine)))
        return true; /* a coroutine of Cython's has no frames, but plans can start from its task */
    if ((state = steps_thread_of_task(w, lender)))
        frames_of_thread(w, state, true);
    return state;
}

static u64 borrow(struct walker *w, u64 lender) {
    u32 count = w->place_count;
    if (!is_task(w, lender) || !borrow_frames(w, lender) || w->torn) {
        w->place_count = count;
        return 0;
    }
    w->first_place = count;
    return w->task = lender;
}

/* Does the plan's action with the object at its end. Returns that object, or else as steps_follow does. */
static u64 act(struct walker *w, const struct plan *plan, u64 value) {
    size_t start = w->labels->size;
    switch (plan->action) {
    case ACTION_SPREAD:
        spread(w, value);
        return value;
    case ACTION_COPY:
        append_key(w, plan);
        locals_copy(w, value, w->labels);
        return value;
    case ACTION_BORROW:
        return borrow(w, value);
    case ACTION_AWAITS_DESCRIPTOR:
    case ACTION_AWAITS_CHILD:
        if (unsigned_int(w, value) <= INT32_MAX && !w->torn)
            w->awaited = (typeof(w->awaited)){plan->action, unsigned_int(w, value)};
        return value;
    default:
        append_key(w, plan);
        value = steps_copy_end(w, &plan->steps[plan->step_count - 1], value, w->labels);
        if (plan->action == ACTION_LABEL)
            finish_label(w, start, IS_OBJECT(value));
        else if (!IS_OBJECT(value))
            w->labels->size = start;
        return value;
    }
}

/* Reports the rule that has just been run, if one of its paths did not fit and none did. */
static void finish_rule(struct walker *w, struct progress *progress) {
    if (progress->misfit && !progress->has_fitted) {
        append_key(w, progress->misfit);
        append_punctuation(w->labels, '!');
    }
    progress->misfit = NULL;
    progress->has_fitted = false;
}

/* Runs the plan's steps from `first` on. Returns whether it found a value. */
static bool run(struct walker *w, struct progress *progress, const struct plan *plan, u32 first, u64 value) {
    size_t start = w->labels->size;
    bool is_rule = plan->action >= ACTION_FIND;
    value = steps_follow(w, plan->steps + first, plan->step_count - first, value, is_rule);
    value = is_rule && value == w->layout->none ? 0 : value;
    value = IS_OBJECT(value) ? act(w, plan, value) : value;
    if (is_rule && w->torn) { /* misreading a library's objects must not cost the sample */
        w->labels->size = start;
        value = w->torn = false;
    }
    if (value == MISFIT && is_rule && !plan->is_optional)
        progress->misfit = plan;
    progress->has_fitted |= value != MISFIT && value != UNMET;
    return IS_OBJECT(value);
}

/* A flag's path is taken from the innermost frame that has its variable, and from no other. */
static bool run_from_frames(struct walker *w, struct progress *progress, struct plan *plan, u32 mark) {
    u32 local = plan->steps[2].kind == STEP_CALLEE ? 3 : 2, tries = 0;
    bool found = false;
    for (u32 i = w->first_place; i < w->place_count && tries < MAX_MATCHES && !w->torn; i++) {
        if (!w->places[i].marks || !place_has_mark(w, &w->places[i], mark) || (local == 3 && i == w->first_place))
            continue;
        tries++;
        u64 value;
        const struct place *place = &w->places[i - (local == 3)];
        struct step *step = &plan->steps[local];
        bool is_named = step->kind == STEP_POSITION ? local_in_position(w, place, step->name.number, &value)
                                                    : local_named(w, place, &step->name, &value);
        found |= run(w, progress, plan, local + 1, is_named ? value : MISFIT);
        if (plan->action == ACTION_LABEL ? is_named : found && plan->action != ACTION_PREFIX)
            return true;
    }
    return found;
}

static u64 module_in(const struct walker *w, u32 slot) {
    return ((const u64 *)w->layout)[offsetof(struct layout, module_1) / sizeof(u64) + slot - 1];
}

static bool run_from_record(struct walker *w, struct progress *progress, const struct plan *plan) {
    size_t start = w->labels->size;
    progress->has_fitted |= !progress->subject->pthread; /* a thread's may be empty because it is switched off */
    append_key(w, plan);
    bool found = trace_record_copy(w, progress->subject->pthread, plan->steps->name.chars[0] == 's', w->labels);
    w->labels->size = found ? w->labels->size : start;
    return found;
}

static bool run_from_each_start(struct walker *w, struct progress *progress, struct plan *plan,
                                const struct gate *gate) {
    if (gate->rule != progress->rule)
        finish_rule(w, progress);
    progress->rule = gate->rule;
    switch (gate->root) {
    case STEP_FRAME:
        return run_from_frames(w, progress, plan, gate->wanted);
    case STEP_TASK:
        return run(w, progress, plan, 1, w->task);
    case STEP_MODULE:
        return run(w, progress, plan, 1, module_in(w, gate->slot));
    case STEP_RECORD:
        return run_from_record(w, progress, plan);
    default:
        break;
    }
    u32 matches = 0, wanted = gate->action < ACTION_FIND || gate->action == ACTION_PREFIX ? MAX_MATCHES : 1;
    for (u32 i = 0; i < w->variable_count && matches < wanted && !w->torn; i++)
        matches += w->variables[i].digest == gate->wanted && run(w, progress, plan, 1, w->variables[i].value);
    return matches;
}

static bool has_variable(const struct walker *w, u64 digest) {
    for (u32 i = 0; i < w->variable_count; i++)
        if (w->variables[i].digest == digest)
            return true;
    return false;
}

static bool can_start(struct walker *w, const struct progress *progress, const struct gate *gate) {
    bool has_start = gate->root == STEP_FRAME      ? HAS_BIT(progress->marks.bits, gate->wanted)
                     : gate->root == STEP_VARIABLE ? has_variable(w, gate->wanted)
                     : gate->root == STEP_TASK     ? w->task != 0
                     : gate->root == STEP_RECORD   ? HAS(w, record_offset)
                                                   : gate->slot;
    return has_start && (!gate->slot || module_in(w, gate->slot) != ABSENT) &&
           !(gate->action == ACTION_FALLBACK && HAS_BIT(progress->has_fallback, gate->group)) &&
           !(gate->action == ACTION_PREFIX && HAS_BIT(progress->has_prefix, gate->group)) &&
           !(gate->action >= ACTION_AWAITS_DESCRIPTOR && (progress->subject->thread_state || w->awaited.action)) &&
           !(gate->ends_in_sender && !any_task_may_run(w));
}

/* The subject's own pass runs every plan but those that borrow. A pass on borrowed frames runs those that follow. */
enum pass { OWN, BORROWING, BORROWED };

/* Returns whether a plan has borrowed a task's frames. */
static bool run_pass(struct walker *w, struct progress *progress, enum pass pass) {
    const struct gate *gates = (const struct gate *)w->gates.data;
    for (u32 i = 0; i < w->gates.size / sizeof *gates && !w->torn; i++) {
        const struct gate *gate = &gates[i];
        if (HAS_BIT(progress->answered, gate->group) || (gate->action == ACTION_BORROW) != (pass == BORROWING)) {
            i = gate->run_end;
            continue;
        }
        if ((pass == BORROWED && !gate->follows_tasks) || !can_start(w, progress, gate) ||
            !run_from_each_start(w, progress, (struct plan *)w->plans.data + i, gate) || !gate->group)
            continue;
        if (pass == BORROWING)
            return true;
        SET_BIT(gate->action == ACTION_FALLBACK ? progress->has_fallback
                : gate->action == ACTION_PREFIX ? progress->has_prefix
                                                : progress->answered,
                gate->group);
    }
    finish_rule(w, progress);
    return false;
}

/* Returns whether any of the places from `first_place` on has a mark. */
static bool gather_marks(const struct walker *w, struct progress *progress) {
    bool has_any = false;
    progress->marks = (struct mark_set){0};
    for (u32 i = w->first_place; i < w->place_count; i++)
        if (w->places[i].marks) {
            place_add_marks(w, &w->places[i], &progress->marks);
            has_any = true;
        }
    return has_any;
}

static bool wants_other_frames(const struct walker *w, const struct progress *progress) {
    u64 open = 0;
    for (u32 i = 0; i < MAX_GROUPS / 64; i++)
        open |= w->followed_groups[i] & ~progress->answered[i];
    return open && HAS(w, borrowing) && HAS(w, task_coroutine);
}

void labels_read(struct walker *w, const struct subject *subject, struct hamt_types *types, struct buffer *into) {
    struct progress progress = {.subject = subject};
    w->thread_state = subject->thread_state;
    w->task = subject->task;
    w->first_place = 0;
    w->label_count = w->awaited.action = 0;
    context_read(w, subject->context, types);
    if (w->stack->truncated && w->task && HAS(w, frame_executing) && !w->torn) { /* see is_thrown_through */
        frames_of_coroutine(w, GET_WORD(w, w->task, task_coroutine), true);
        w->torn = false;
    }
    bool has_marks = gather_marks(w, &progress);
    if (!has_marks && !w->variable_count && !w->task && !HAS(w, record_offset) && !w->starts_from_modules)
        return;
    w->labels = into;
    run_pass(w, &progress, OWN);
    for (int i = 0; i < MAX_WAITERS_FOLLOWED && wants_other_frames(w, &progress) && run_pass(w, &progress, BORROWING);
         i++) {
        gather_marks(w, &progress);
        run_pass(w, &progress, BORROWED);
    }
    w->labels = NULL;
}
