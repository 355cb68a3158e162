/* Runs label plans in the open snapshot. attach/labels/plans.py says what each step and action means. */
#pragma once
#include "context.h"
#include "steps.h"

struct plan {
    enum action action;
    u32 group; /* once a plan has found its label, the later plans of its group are skipped; 0 for no group */
    u32 slot; /* the number of a module that the target must have imported, or 0 */
    bool follows_tasks, is_optional;
    const u32 *key;
    u32 key_length;
    struct step *steps;
    u32 step_count;
};

/* The thread, task or greenlet whose labels are read. Its frames are the walker's places. Any field may be 0. */
struct subject {
    u64 context, task, pthread, thread_state;
};

void labels_add_plan(struct walker *w, struct plan *plan);
void labels_forget_copies(struct walker *w); /* removes the ACTION_COPY plans, which must have been added last */
/* Appends each label's key and then its value, in the order of the plans. */
void labels_read(struct walker *w, const struct subject *subject, struct hamt_types *types, struct buffer *out);
