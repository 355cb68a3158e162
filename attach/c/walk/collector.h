/* Finds the thread that runs a garbage collection, and the collection's place among its frames.
 *
 * CPython records that an interpreter is collecting, but before 3.15 not which thread is. It need not be the GIL's
 * holder, as others run whenever a finalizer does. So a thread is the collector only on one of these proofs:
 *
 * - The collector is *marking*: the objects of a generation have its flag. No Python can run then, so it has the GIL.
 * - The thread runs one of gc.callbacks, with the collector's arguments.
 * - The thread's C stack has the collector's list of garbage: see garbage.h.
 * - The thread has the interpreter to itself, nothing has been allocated since the collection began, and no other
 *   thread, or *rival*, has either of the last two signs. Without them a collector cannot have let it run.
 * - From 3.15 on, the thread has the frame that began the collection.
 *
 * attach/reference/collector.py follows the same rules. */
#pragma once
#include "objects.h"

#define NO_GENERATION (-1)

/* The garbage collection that a thread is running. */
struct collection {
    bool is_running;
    bool is_presumed; /* it is the thread's only if there is no rival */
    i32 generation; /* as gc.callbacks would report it, or NO_GENERATION if that cannot be known */
    u32 inner_frames; /* how many of the thread's frames run inside it, as finalizers and callbacks do */
    u32 number; /* tells it from the collections before and after it; 0 in gc.callbacks, or if none is running */
    u64 anchor; /* an address in the collector's own C frame, or 0 */
};

/* A thread state whose frames are among the walker's places, and whose interpreter is collecting. */
struct suspect {
    u64 state, interpreter;
    u32 first_place;
    bool in_python; /* it holds the interpreter's GIL or, in a free-threaded build, it is attached */
};

bool collector_is_running(struct walker *w, u64 interpreter); /* reads one word */
/* What cannot be read is no proof, and does not tear the snapshot. */
struct collection collector_find(struct walker *w, const struct suspect *suspect);
bool collector_has_rival(struct walker *w, const struct suspect *suspect); /* slow: it searches every thread */
