/* Runs label plans against a thread state's context, in the open snapshot. */
#pragma once
#include "objects.h"

/* Follow `steps` from each variable named `variable`. What is found is the value of `key`,
 * or, where the key is empty, a dict of labels. */
struct plan {
    struct name key, variable;
    struct name *steps;
    u32 step_count;
};

/* The addresses of one target's HAMT node types, learned as they are met. */
struct hamt_types {
    struct { u64 type, items; } pairs[2];
    u64 array;
};

void labels_add_plan(const struct plan *plan);
/* Appends keys and values in turn, in the plans' order. */
void labels_read(u64 thread_state, struct hamt_types *types, struct buffer *out);
