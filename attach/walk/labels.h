/* Runs label plans in the open snapshot. attach/labels/plans.py says what each step and action means. */
#pragma once
#include "context.h"

enum step_kind { STEP_NAME, STEP_NUMBER, STEP_PREFIX, STEP_VARIABLE, STEP_FRAME, STEP_FILE, STEP_LOCAL, STEP_TASK,
                 STEP_RECORD, STEP_HAVING, STEP_CLOSURE, STEP_CALLBACK, STEP_WAKES, STEP_TASK_NAME, STEP_STR, STEP_INT,
                 STEP_CALLEE, STEP_SENDER };
enum action { ACTION_LABEL, ACTION_SPREAD, ACTION_COPY, ACTION_FIND, ACTION_GATHER, ACTION_BORROW };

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

void labels_add_plan(struct plan *plan);
/* They were added last. */
void labels_forget_copies(void);
/* Appends keys and values in turn, in the plans' order. */
void labels_read(const struct subject *subject, struct hamt_types *types, struct buffer *out);
