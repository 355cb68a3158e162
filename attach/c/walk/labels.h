/* Runs label plans in the open snapshot. attach/labels/plans.py says what each step and action means. */
#pragma once
#include "context.h"

struct step {
    enum step_kind kind;
    bool optional;
    struct name name;
};

struct plan {
    enum action action;
    u32 group;
    struct name key;
    struct step *steps;
    u32 step_count;
};

/* Whose labels are read. Its frames are in `places`. Any of these may be 0. */
struct subject {
    u64 context, task, pthread, thread_state;
};

void labels_add_plan(struct walker *w, struct plan *plan);
/* They were added last. */
void labels_forget_copies(struct walker *w);
/* Appends keys and values in turn, in the plans' order. */
void labels_read(struct walker *w, const struct subject *subject, struct hamt_types *types, struct buffer *out);
