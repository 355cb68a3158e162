/* Reads the Python frames of a thread, a task or a greenlet from the open snapshot. */
#pragma once
#include "code.h"

/* Empties `stack` and the walker's places. The calls that follow fill them. */
void frames_begin(struct walker *w, struct stack *stack, const struct evidence *evidence);
/* These append frames. *Borrowed* frames are another task's, read only for their labels: they go to `places` alone. */
void frames_of_thread(struct walker *w, u64 thread_state, bool borrow);
void frames_of_greenlet(struct walker *w, u64 frame_object);
bool frames_of_coroutine(struct walker *w, u64 coroutine, bool borrow); /* false unless it is suspended */
/* Returns a thread state's innermost frame. Sets its innermost _PyCFrame, or 0 on a version that has none. */
u64 frames_innermost(struct walker *w, u64 state, u64 *cframe);
bool frames_have_anchors(const struct layout *layout);
/* Fills the anchors of the frames that frames_of_thread has appended for this state, which begin at `first`. */
void frames_find_anchors(struct walker *w, u64 thread_state, u32 first);
/* Stores up to `most` of a thread's innermost frames and returns their count. The stack and `places` do not change. */
u32 frames_peek(struct walker *w, u64 thread_state, struct place *inner, u32 most);
