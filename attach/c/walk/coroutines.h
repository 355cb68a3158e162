/* Reads coroutines, and the asyncio tasks that drive them, from the open snapshot. */
#pragma once
#include "walker.h"

/* Returns the frame of a coroutine or generator, or of one that `object` wraps. Returns 0 if it is running or done. */
u64 suspended_frame(struct walker *w, u64 object);
u64 awaited_in(struct walker *w, u64 frame); /* the object that a suspended frame awaits, or 0 */
struct place place_of_frame(struct walker *w, u64 frame);
u32 suspended_depth(struct walker *w, const struct place *place); /* of a suspended frame's value stack */

bool is_generator_like(struct walker *w, u64 type);
bool is_task(struct walker *w, u64 object);
/* Returns the task that the thread is running, if `context` is that task's or was entered from it; otherwise 0. */
u64 running_task(struct walker *w, u64 thread_state, u64 context);
bool any_task_may_run(struct walker *w);
bool is_future(struct walker *w, u64 object);
/* A future's done callbacks, by index, and the task that such a callback resumes. Each returns 0 if there is none. */
u64 future_callback(struct walker *w, u64 future, u32 index);
u64 task_woken_by(struct walker *w, u64 callback);
u64 future_awaited_by(struct walker *w, u64 task); /* 0 if the task is ready to run */
bool callback_cancels_executor_job(struct walker *w, u64 callback); /* so its future is one of run_in_executor's */
