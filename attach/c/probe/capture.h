/* Captures the calling thread's stack and labels with the helper's walker. The lock must be held. */
#pragma once
#include "table.h"

/* What the probe has looked up in its interpreter. */
struct python {
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
    void *code_type;
};
extern struct python python;

struct capture {
    u32 depth;
    struct buffer contents; /* frames, then labels; a frame's `code` is the offset of its CODE_TEXT or FUNCTION */
    struct buffer lasting; /* the same, without short-lived labels, which differ for each request */
};

const struct capture *capture(void *thread_state); /* the stack is empty if it cannot be read */
void capture_forget(void); /* call it when the table has been emptied */
