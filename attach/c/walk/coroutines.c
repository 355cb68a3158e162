#include "coroutines.h"

#include "locals.h"
#include "objects.h"

#define MAX_WRAPPERS 4
#define MAX_LOOPS 256
#define MAX_NESTED_CONTEXTS 16

bool is_generator_like(struct walker *w, u64 type) {
    return type == w->layout->coroutine_type || type == w->layout->generator_type ||
           type == w->layout->async_generator_type;
}

/* Each of these types keeps the wrapped coroutine or generator in its first field. */
static bool is_wrapper(struct walker *w, u64 type) {
    return type_is_named(w, type, "async_generator_asend") || type_is_named(w, type, "async_generator_athrow") ||
           type_is_named(w, type, "coroutine_wrapper") || type_is_named(w, type, "anext_awaitable");
}

u64 suspended_frame(struct walker *w, u64 object) {
    for (int i = 0; object && !is_generator_like(w, type_of(w, object)); i++)
        object = i < MAX_WRAPPERS && is_wrapper(w, type_of(w, object)) ? GET_WORD(w, object, object_header) : 0;
    if (!object)
        return 0;
    if (HAS(w, generator_state))
        return (int8_t)GET_BYTE(w, object, generator_state) < (i64)w->layout->state_executing
                   ? object + w->layout->generator_frame
                   : 0;
    u64 frame = GET_WORD(w, object, generator_frame);
    if (frame && HAS(w, frame_state))
        return (int8_t)GET_BYTE(w, frame, frame_state) < (i64)w->layout->state_executing ? frame : 0;
    return frame && GET_WORD(w, frame, frame_stack_top) ? frame : 0;
}

static u64 saved_top(struct walker *w, u64 frame, u64 base) {
    if (HAS(w, frame_stack_top))
        return GET_WORD(w, frame, frame_stack_top);
    return (HAS(w, frame_stack_base) ? base : frame + w->layout->frame_locals) +
           8 * (u64)GET_INT(w, frame, frame_stack_count);
}

u32 suspended_depth(struct walker *w, const struct place *place) {
    u64 base = value_stack_base(w, place);
    return (saved_top(w, place->frame, base) - base) / 8;
}

struct place place_of_frame(struct walker *w, u64 frame) {
    return (struct place){.frame = frame, .code = GET_WORD(w, frame, frame_code) & ~(u64)REFERENCE_TAGS};
}

/* The awaited object is on top of the value stack. Some versions keep an empty or tagged slot above it. */
u64 awaited_in(struct walker *w, u64 frame) {
    struct place place = place_of_frame(w, frame);
    u64 base = value_stack_base(w, &place), top = saved_top(w, frame, base);
    for (int i = 0; i < 2 && top > base; i++) {
        u64 slot = read_word(w, top -= 8);
        if (slot > REFERENCE_TAGS && (slot & REFERENCE_TAGS) != REFERENCE_TAGS)
            return slot & ~(u64)REFERENCE_TAGS;
    }
    return 0;
}

bool is_task(struct walker *w, u64 object) {
    return object && HAS(w, task_coroutine) && derives_from(w, object, "_asyncio.Task");
}

static bool runs_in(struct walker *w, u64 task, u64 context) {
    u64 own = task ? GET_WORD(w, task, task_context) : 0;
    for (int i = 0; own && context && i < MAX_NESTED_CONTEXTS; i++, context = GET_WORD(w, context, context_previous))
        if (context == own)
            return true;
    return false;
}

u64 running_task(struct walker *w, u64 thread_state, u64 context) {
    u64 task = 0;
    struct dict by_loop;
    if (context && HAS(w, task_coroutine) && HAS(w, thread_task)) {
        task = GET_WORD(w, thread_state, thread_task);
        task = runs_in(w, task, context) ? task : 0;
    } else if (context && HAS(w, current_tasks) && any_task_may_run(w) &&
               dict_open(w, w->layout->current_tasks, &by_loop)) {
        for (u64 i = by_loop.count; i-- && by_loop.count - i <= MAX_LOOPS && !task && !w->torn;)
            task = runs_in(w, dict_value(w, &by_loop, i), context) ? dict_value(w, &by_loop, i) : 0;
    }
    task = w->torn ? 0 : task;
    w->torn = false; /* the dict of current tasks changes at every step of every loop, so a bad read is no error */
    return task;
}

bool any_task_may_run(struct walker *w) {
    return HAS(w, task_coroutine) && (!HAS(w, current_tasks) || GET_WORD(w, w->layout->current_tasks, dict_used));
}

bool is_future(struct walker *w, u64 object) {
    return derives_from(w, object, "_asyncio.Future");
}

/* A future keeps its first callback and that one's context in two fields. The next is a list of further such pairs. */
u64 future_callback(struct walker *w, u64 future, u32 index) {
    u64 first = GET_WORD(w, future, future_callback), rest = read_word(w, future + w->layout->future_callback + 16);
    if (first && !index)
        return first;
    u64 pair = rest ? object_item(w, rest, LIST, index - (first != 0)) : 0;
    return pair ? object_item(w, pair, TUPLE, 0) : 0;
}

/* That is the field before the task's coroutine. */
u64 future_awaited_by(struct walker *w, u64 task) {
    return read_word(w, task + w->layout->task_coroutine - 8);
}

bool callback_cancels_executor_job(struct walker *w, u64 callback) {
    u64 code = type_of(w, callback) == w->layout->function_type ? GET_WORD(w, callback, function_code) : 0;
    return code && str_ends_in(w, GET_WORD(w, code, code_name), '.', &(struct name)NAME("_call_check_cancel"));
}

u64 task_woken_by(struct walker *w, u64 callback) {
    u64 type = type_of(w, callback);
    u64 task = type == w->layout->builtin_type                   ? GET_WORD(w, callback, builtin_self)
               : type_is_named(w, type, "TaskWakeupMethWrapper") ? GET_WORD(w, callback, object_header)
                                                                 : 0;
    return is_task(w, task) ? task : 0;
}
