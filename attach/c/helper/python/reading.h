/* One look at one thread: its frames, its labels and its name. passes.h decides whether to believe it. */
#pragma once
#include "helper/state/target.h"
#include "walk/snapshot.h"

struct reading {
    struct buffer labels, name, locals;
    bool holds_gil, in_python, waits_for_gil;
    bool has_shared_state; /* frames of a state that any thread may run */
    bool is_finalizing; /* if it has no frames */
    u64 gil_switches; /* if it holds the GIL */
    struct stack stack;
};

/* A reading was not of one moment, so what it learned of code may be wrong. */
void runtime_doubt_code(struct target *target);
/* The thread ran during a reading that took it to be still. Nothing that the reading learned may mislead the next. */
void runtime_disown_reading(struct target *target);
bool runtime_is_in_python(const struct thread *thread);
bool runtime_read(struct thread *thread, enum motion motion, bool want_gil_wait, bool want_locals,
                  struct reading *reading);
/* Without a hold. */
void runtime_read_name(struct thread *thread, struct buffer *out);
bool runtime_futex_is_gil(const struct thread *thread, u64 futex);
