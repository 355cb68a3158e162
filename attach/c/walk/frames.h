/* The Python frames of a thread, a task or a greenlet, in the open snapshot. */
#pragma once
#include "code.h"

/* Starts a stack. */
void frames_begin(struct walker *w, struct stack *stack, const struct evidence *evidence);
/* Each appends frames to the stack. Borrowed ones go to `places` only. */
void frames_of_thread(struct walker *w, u64 thread_state, bool borrow);
void frames_of_greenlet(struct walker *w, u64 frame_object);
/* Returns false unless the coroutine is suspended. */
bool frames_of_coroutine(struct walker *w, u64 coroutine, bool borrow);
/* Gives a thread's innermost frames and their number, and leaves the stack and `places` alone. */
u32 frames_peek(struct walker *w, u64 thread_state, struct place *inner, u32 most);
