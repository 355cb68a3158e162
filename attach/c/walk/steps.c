#include "steps.h"

#include <string.h>

#include "attributes.h"
#include "coroutines.h"
#include "frames.h"
#include "locals.h"
#include "searches.h"

#define MAX_CALLBACKS 4
#define SLICE_INLINE 23 /* the most bytes that a grpc_slice holds in itself */

/* Visits the thread states that are older than the subject's. An event loop's thread is older than its pools'. */
#define EACH_OLDER_THREAD(w, state) \
    for (u64 state = w->thread_state, n = 0; \
         state && n < MAX_OLDER_THREADS && (state = GET_WORD(w, state, thread_next)); n++)

static u64 task_of(struct walker *w, u64 state) {
    return running_task(w, state, GET_WORD(w, state, thread_context));
}

u64 steps_thread_of_task(struct walker *w, u64 task) {
    EACH_OLDER_THREAD (w, state)
        if (task_of(w, state) == task)
            return state;
    return 0;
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

/* A ContextVar stands for its value in the subject's context. */
static u64 in_context(struct walker *w, u64 value) {
    if (type_of(w, value) != w->layout->var_type)
        return value;
    for (u32 i = 0; i < w->variable_count; i++)
        if (w->variables[i].address == value)
            return w->variables[i].value;
    return 0;
}

static u64 follow(struct walker *w, struct step *steps, u32 count, u64 value, bool is_rule);

static u64 follow_argument(struct walker *w, struct step *argument, u64 value) {
    return follow(w, argument + 1, argument->name.number, value, true);
}

static u64 find(struct walker *w, struct step *step, u64 value) {
    struct step *tree = step + 1, *list = tree + 1 + tree->name.number, *key = list + 2;
    u64 wanted = follow_argument(w, key + 2, value), root = IS_OBJECT(wanted) ? follow_argument(w, tree, value) : 0;
    return (IS_OBJECT(root) ? search_only_item(w, root, &list[1].name, &key[1].name, wanted) : 0) ?: UNMET;
}

static u64 innermost(struct walker *w, u64 value, struct name *name) {
    for (u64 i = 0, inner; i < MAX_BASES && !w->torn && (inner = object_attribute(w, value, name)); i++)
        value = inner;
    return value;
}

static u64 take(struct walker *w, struct step *step, u64 value) {
    switch (step->kind) {
    case STEP_HAVING:
    case STEP_LACKING: {
        u64 end = follow_argument(w, step + 1, value);
        return IS_OBJECT(end) == (step->kind == STEP_HAVING) ? value : UNMET;
    }
    case STEP_DISTINCT: {
        u64 first = follow_argument(w, step + 1, value);
        return IS_OBJECT(first) && first == follow_argument(w, step + 2 + step[1].name.number, value) ? UNMET : value;
    }
    case STEP_FIND:
        return find(w, step, value);
    case STEP_CLOSURE:
        return closure_value(w, value, &step->name) ?: MISFIT;
    case STEP_WAKES:
        return task_woken_by(w, value);
    case STEP_SENDER:
        return sender_of(w, value, &step->name);
    case STEP_CLASS:
        return type_of(w, value);
    case STEP_NONE:
        return value == w->layout->none ? w->layout->true_object : UNMET;
    case STEP_INNERMOST:
        return innermost(w, value, &step->name);
    case STEP_MEMBER:
        return is_generator_like(w, type_of(w, value)) ? UNMET : search_member(w, value, &step->name) ?: MISFIT;
    case STEP_COROUTINE:
        return value == w->task || is_task(w, value) ? GET_WORD(w, value, task_coroutine) : MISFIT;
    case STEP_NAME_OF:
    case STEP_GRPC_SLICE:
        return value; /* see steps_copy_end */
    case STEP_STR:
    case STEP_INT:
        return kind_of(w, value) == (step->kind == STEP_STR ? STR : INT) ? value : MISFIT;
    case STEP_TRUE:
        return w->layout->true_object;
    default:
        /* A thread-local lacks an attribute whenever its thread has not set that. */
        return object_lookup(w, value, &step->name) ?: is_thread_local(w, value, &step->name) ? 0 : MISFIT;
    }
}

static u64 follow(struct walker *w, struct step *steps, u32 count, u64 value, bool is_rule) {
    for (struct step *step = steps, *end = steps + count; step < end && IS_OBJECT(value); step++) {
        if (!(value = in_context(w, value)) || (is_rule && value == w->layout->none && step->kind != STEP_NONE))
            return 0;
        if (step->kind == STEP_CALLBACKS) {
            u64 found = 0, callback;
            for (u32 n = 0; n < MAX_CALLBACKS && !IS_OBJECT(found) && !w->torn && is_future(w, value) &&
                            (callback = future_callback(w, value, n));
                 n++)
                found = follow(w, step + 1, end - step - 1, callback, is_rule);
            return found;
        }
        value = take(w, step, value);
        if (step + 1 < end && step[1].kind == STEP_ARGUMENT)
            step += step->name.number;
    }
    return value;
}

u64 steps_follow(struct walker *w, struct step *steps, u32 count, u64 value, bool is_rule) {
    value = follow(w, steps, count, value, is_rule);
    return IS_OBJECT(value) ? in_context(w, value) : value;
}

/* From 3.12 on, a task that was given no name has only its number, until it is asked for its name. */
static u64 copy_task_name(struct walker *w, u64 task, struct buffer *out) {
    u64 name = GET_WORD(w, task, task_name), number = name ? unsigned_int(w, name) : ABSENT;
    if (number == ABSENT)
        return name && kind_of(w, name) == STR && copy_scalar(w, name, MAX_LABEL, out) ? task : 0;
    char text[32], *end = text + sizeof text, *start = end;
    do
        *--start = '0' + number % 10;
    while (number /= 10);
    memcpy(start -= 5, "Task-", 5);
    memcpy(append_value(out, TAG_LATIN1, false, end - start), start, end - start);
    return task;
}

static u64 copy_name(struct walker *w, u64 value, struct buffer *out) {
    if (value == w->task || is_task(w, value))
        return copy_task_name(w, value, out);
    value = type_of(w, value) == w->layout->method_type ? GET_WORD(w, value, method_function) : value;
    if (type_of(w, value) == w->layout->function_type)
        copy_str(w, GET_WORD(w, value, function_name), MAX_LABEL, out);
    else
        copy_class_name(w, is_class(w, value) ? value : type_of(w, value), out);
    return value;
}

/* A slice begins with a pointer to its owner. With one, a length and an address follow. Without, a length byte and
 * the bytes themselves do. */
static bool copy_slice(struct walker *w, u64 slice, struct buffer *out) {
    bool is_inline = !read_word(w, slice);
    u64 size = is_inline ? read_byte(w, slice + 8) : read_word(w, slice + 8);
    if (!size || (is_inline && size > SLICE_INLINE))
        return false;
    u64 data = is_inline ? slice + 9 : read_word(w, slice + 16);
    read_bytes(w, data, append_value(out, TAG_BYTES, size > MAX_LABEL, MIN(size, MAX_LABEL)), MIN(size, MAX_LABEL));
    return true;
}

u64 steps_copy_end(struct walker *w, const struct step *last, u64 value, struct buffer *out) {
    if (last->kind == STEP_NAME_OF)
        return value == w->layout->none ? 0 : copy_name(w, value, out);
    if (last->kind == STEP_GRPC_SLICE)
        return copy_slice(w, value + w->layout->object_header + last->name.number, out) ? value : 0;
    return copy_scalar(w, value, MAX_LABEL, out) ? value : MISFIT;
}
