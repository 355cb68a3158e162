#include "coroutines.h"

#define MAX_WRAPPERS 4
#define MAX_LOOPS 256
#define MAX_NESTED_CONTEXTS 16
#define MAX_BASES 64

static bool is_generator_like(u64 type)
{
    return type == layout->coroutine_type || type == layout->generator_type || type == layout->async_generator_type;
}

/* Each of these has what it wraps as its first field. */
static bool is_wrapper(u64 type)
{
    return type_is_named(type, "async_generator_asend") || type_is_named(type, "async_generator_athrow")
        || type_is_named(type, "coroutine_wrapper") || type_is_named(type, "anext_awaitable");
}

u64 suspended_frame(u64 object)
{
    for (int i = 0; object && !is_generator_like(type_of(object)); i++)
        object = i < MAX_WRAPPERS && is_wrapper(type_of(object)) ? read_word(object + layout->object_header) : 0;
    if (!object)
        return 0;
    if (HAS(generator_state))
        return (int8_t)read_byte(object + layout->generator_state) < (i64)layout->state_executing ? object + layout->generator_frame : 0;
    u64 frame = read_word(object + layout->generator_frame);
    if (frame && HAS(frame_state))
        return (int8_t)read_byte(frame + layout->frame_state) < (i64)layout->state_executing ? frame : 0;
    return frame && read_word(frame + layout->frame_stack_top) ? frame : 0;
}

/* It is on top of the value stack, under an empty or tagged slot in some versions. */
u64 awaited_in(u64 frame)
{
    u64 base, top;
    if (HAS(frame_stack_base)) {
        base = top = read_word(frame + layout->frame_stack_base);
    } else {
        u64 code = read_word(frame + layout->frame_code) & ~(u64)REFERENCE_TAGS;
        top = frame + layout->frame_locals;
        base = top + 8 * (u64)read_int(code + layout->code_local_count);
    }
    top = HAS(frame_stack_top) ? read_word(frame + layout->frame_stack_top) : top + 8 * (u64)read_int(frame + layout->frame_stack_count);
    for (int i = 0; i < 2 && top > base; i++) {
        u64 slot = read_word(top -= 8);
        if (slot > REFERENCE_TAGS && (slot & REFERENCE_TAGS) != REFERENCE_TAGS)
            return slot & ~(u64)REFERENCE_TAGS;
    }
    return 0;
}

static bool derives_from(u64 object, const char *name)
{
    u64 type = type_of(object), bases = 0;
    for (i64 i = 1; type && i <= MAX_BASES && !torn; type = bases ? item(bases, TUPLE, i++) : 0) {
        if (type_is_named(type, name))
            return true;
        bases = bases ? bases : read_word(type + layout->type_mro);
    }
    return false;
}

bool is_task(u64 object)
{
    return object && HAS(task_coroutine) && derives_from(object, "_asyncio.Task");
}

static bool runs_in(u64 task, u64 context)
{
    u64 own = task ? read_word(task + layout->task_context) : 0;
    for (int i = 0; own && context && i < MAX_NESTED_CONTEXTS; i++, context = read_word(context + layout->context_previous))
        if (context == own)
            return true;
    return false;
}

u64 running_task(u64 thread_state, u64 context)
{
    u64 task = 0;
    struct dict by_loop;
    if (context && HAS(task_coroutine) && HAS(thread_task)) {
        task = read_word(thread_state + layout->thread_task);
        task = runs_in(task, context) ? task : 0;
    } else if (context && HAS(current_tasks) && any_task_may_run() && dict_open(layout->current_tasks, &by_loop)) {
        for (u64 i = by_loop.count; i-- && by_loop.count - i <= MAX_LOOPS && !task && !torn;)
            task = runs_in(dict_value(&by_loop, i), context) ? dict_value(&by_loop, i) : 0;
    }
    task = torn ? 0 : task;
    torn = false; /* the dict changes on every step of every loop */
    return task;
}

bool any_task_may_run(void)
{
    return HAS(task_coroutine) && (!HAS(current_tasks) || read_word(layout->current_tasks + layout->dict_used));
}

bool is_future(u64 object)
{
    return derives_from(object, "_asyncio.Future");
}

/* The first has a field of its own. After that and its context comes a list of pairs with the rest. */
u64 future_callback(u64 future, u32 index)
{
    u64 first = read_word(future + layout->future_callback), rest = read_word(future + layout->future_callback + 16);
    if (first && !index)
        return first;
    u64 pair = rest ? item(rest, LIST, index - (first != 0)) : 0;
    return pair ? item(pair, TUPLE, 0) : 0;
}

u64 task_woken_by(u64 callback)
{
    u64 type = type_of(callback);
    u64 task = type == layout->builtin_type ? read_word(callback + layout->builtin_self)
             : type_is_named(type, "TaskWakeupMethWrapper") ? read_word(callback + layout->object_header) : 0;
    return is_task(task) ? task : 0;
}
