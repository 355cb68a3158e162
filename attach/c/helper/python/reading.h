/* A *reading* is a copy of one thread's frames, labels and name. passes.h decides whether to trust it. */
#pragma once
#include "helper/state/target.h"
#include "walk/collector.h"
#include "walk/snapshot.h"

struct reading {
    struct buffer labels, name, locals;
    bool has_changing_labels; /* some of its labels come from objects, which other threads can change */
    u64 held_gil; /* the address of the GIL that it holds, or 0 */
    bool in_python; /* it holds the GIL or, in a free-threaded build, its state is attached */
    u64 awaited_gil; /* in wall mode: the address of the GIL that it waits for, or 0 */
    bool awaited_gil_is_free;
    bool knows_locks; /* `held` has been looked for */
    struct held held;
    bool has_shared_state; /* some frames come from a state that any thread may run */
    bool is_finalizing; /* it is the main thread, it has no frames, and Python is shutting down */
    u64 gil_switches; /* the GIL's count of switches; valid only if `held_gil` */
    u64 task; /* if the reading is of a suspended task: its address */
    u32 step; /* tells a step of an event loop from those before and after it; 0 outside of one, or of wall mode */
    struct collection collection;
    struct stack stack;
};

void runtime_prepare(void); /* call it before any code is read */
/* Call this if a reading may have mixed two moments. The target's cached code is then checked again. */
void runtime_doubt_code(struct target *target);
/* Call this if the thread ran during a reading that assumed it was still. It invalidates the other caches too. */
void runtime_disown_reading(struct target *target);
bool runtime_is_in_python(const struct thread *thread); /* whether it can be changing its frames right now */
/* Takes one pass. Returns whether the reading is *whole*, which means not torn. */
bool runtime_read(struct thread *thread, enum motion motion, struct reading *reading);
void runtime_read_name(struct thread *thread, struct buffer *out); /* reads only the name, and needs no hold */
u64 runtime_gil_of_futex(const struct thread *thread, u64 futex); /* the GIL that a sleeper on it waits for, or 0 */
