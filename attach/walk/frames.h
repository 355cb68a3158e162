/* The Python frames of a thread, a task or a greenlet, in the open snapshot. */
#pragma once
#include "code.h"
#include "wire.h"

#define MAX_DEPTH 10000

#define MAX_PLACES (MAX_DEPTH + 1000)

struct stack {
    u32 depth;
    bool truncated;
    struct frame frames[MAX_DEPTH]; /* innermost first */
};

/* A frame as it lies in the target. `marks` has a bit for each pattern that its code matches. */
struct place {
    u64 frame, code, marks;
    u64 identity; /* of its code, if that has marks */
};
/* Those of the stack that is being read, and after them any that were only borrowed. */
extern struct place places[MAX_PLACES];
extern u32 place_count;

/* Starts a stack. */
void frames_begin(struct stack *stack, const struct evidence *evidence);
/* Each appends frames to the stack. Borrowed ones go to `places` only. */
void frames_of_thread(u64 thread_state, bool borrow);
void frames_of_greenlet(u64 frame_object);
/* Returns false unless the coroutine is suspended. */
bool frames_of_coroutine(u64 coroutine, bool borrow);
/* Gives a thread's innermost frames and their number, and leaves the stack and `places` alone. */
u32 frames_peek(u64 thread_state, struct place *inner, u32 most);
