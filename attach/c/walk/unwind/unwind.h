/* The *unwinder* finds a thread's native frames from its registers and its C stack. It needs no frame pointers, and
 * never guesses: where a function has no unwind entry, the stack ends. One unwinder serves any number of processes.
 *
 * To make one, zero it. It is large, but touches only the pages that it needs. */
#pragma once
#include "c_stack.h"
#include "rules.h"

#define MAX_NATIVE_DEPTH 16384

struct native_frame {
    u32 image; /* its number, or 0 for code that is in no image */
    bool is_split_off; /* see `struct rule` */
    u64 address, function; /* link-time ones. A caller's `address` is the last byte of its call. */
    u64 bias;
    u64 low, high; /* its part of the C stack; empty if its rule is not known */
};

/* Why the frames end where they do. */
enum ending_of_stack {
    AT_ROOT, /* they are complete */
    AT_GAP,
    AT_UNMAPPED, /* the next address is in none of the space's mappings, which may be out of date */
    MISLED /* an image is no longer where the space has it, so no frame is given */
};

struct unwinder {
    struct images images;
    struct table rule_positions; /* maps an image and an address to a position in `rules`, plus one */
    struct buffer rules, programs;
    struct c_stack stack; /* the caller prepares this before each unwinding */
    enum ending_of_stack ending;
    u32 depth;
    struct native_frame frames[MAX_NATIVE_DEPTH]; /* innermost first */
};

/* Fills `frames`, `depth` and `ending`. The stack pointer and the program counter must be known. */
void unwind(struct unwinder *u, struct space *space, const struct memory *memory, struct registers registers);
void unwinder_give_up(struct unwinder *u); /* the result for a thread whose registers are not known */
void unwinder_forget(struct unwinder *u); /* frees all that it holds. Images get new numbers afterwards. */
