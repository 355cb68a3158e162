/* Takes the steps of a label's path. attach/labels/plans.py says what each kind means. */
#pragma once
#include "objects.h"

/* A step that has arguments is followed by them, and its name's `number` counts their steps. Each argument begins with
 * a STEP_ARGUMENT, whose number counts the rest of it. */
struct step {
    enum step_kind kind;
    struct name name;
};

/* A path ends in an object, in 0 if there is no value at the moment, or in one of these. */
#define MISFIT UINT64_MAX /* an object is not shaped as a step expects */
#define UNMET (UINT64_MAX - 1) /* a condition does not hold */
#define IS_OBJECT(value) ((value) && (value) < UNMET)

/* In a rule's path, None leads nowhere and is no misfit. */
u64 steps_follow(struct walker *w, struct step *steps, u32 count, u64 value, bool is_rule);
/* Appends the label's value for the object at a path's end. Returns the object, or else as steps_follow does. */
u64 steps_copy_end(struct walker *w, const struct step *last, u64 value, struct buffer *out);
u64 steps_thread_of_task(struct walker *w, u64 task); /* the state of an older thread that is running it, or 0 */
