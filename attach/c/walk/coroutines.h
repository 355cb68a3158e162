/* Coroutines, and the asyncio tasks that drive them, in the open snapshot. */
#pragma once
#include "walker.h"

/* The frame of a coroutine or generator, or of one that `object` wraps, if it is not running or done. */
u64 suspended_frame(struct walker *w, u64 object);
/* What a suspended frame awaits. */
u64 awaited_in(struct walker *w, u64 frame);

bool is_task(struct walker *w, u64 object);
/* The task that the thread is running, whose context is this one or one that it was entered from. */
u64 running_task(struct walker *w, u64 thread_state, u64 context);
bool any_task_may_run(struct walker *w);
bool is_future(struct walker *w, u64 object);
/* One of what a future calls when it is done, and the task that such a callback resumes. */
u64 future_callback(struct walker *w, u64 future, u32 index);
u64 task_woken_by(struct walker *w, u64 callback);
