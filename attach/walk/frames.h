/* A thread state's Python frames, in the open snapshot. */
#pragma once
#include "wire.h"

#define MAX_DEPTH 10000

struct stack {
    u32 depth;
    bool truncated;
    struct frame frames[MAX_DEPTH]; /* innermost first */
};

/* Appends the frames of one thread state. `target` keeps targets apart in the code cache. */
void frames_read(u32 target, u64 thread_state, struct stack *stack);
void frames_forget_code(void);
