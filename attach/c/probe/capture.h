/* The calling thread's stack and labels, by the helper's own walker. It reads this process through the kernel,
 * as it would any other, so that no state of the interpreter can make it fault. */
#pragma once
#include "table.h"

struct capture {
    u32 depth;
    struct buffer contents; /* frames, whose code is the place of its CODE_TEXT, and then labels */
    struct buffer lasting; /* the same, without the labels that are new for each request */
};

/* With no stack if it cannot be read. */
const struct capture *capture(void *thread_state);
/* A code object that it knew was freed. */
void capture_doubt_code(void);
/* The table was emptied. */
void capture_forget(void);
