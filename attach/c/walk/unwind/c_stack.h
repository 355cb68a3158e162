/* A thread's C stack, as the unwinder reads it: from a copy or, while the thread is still held, from the target. */
#pragma once
#include "images.h"

#define MAX_STACK_BYTES (4 << 20)

struct c_stack {
    const struct memory *source; /* NULL once only the copy may be used */
    u64 start; /* the address of the copy's first byte */
    struct buffer copy;
    u32 fetched; /* bytes, so far */
};

/* Copies the stack between two addresses, so that the thread can be released. Returns false if it cannot. */
bool c_stack_copy(struct c_stack *stack, const struct memory *memory, u64 start, u64 end);
/* Reads the stack as it is needed instead. The thread must stay still until it has been unwound. */
void c_stack_follow(struct c_stack *stack, const struct memory *memory);
bool c_stack_word(struct c_stack *stack, u64 address, u64 *word);
