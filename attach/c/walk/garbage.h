/* Searches a thread's C stack for the garbage that the collector holds there while it runs finalizers and frees.
 *
 * A C stack is full of what earlier calls have left, earlier collections included. So the search accepts only what
 * the heap confirms: a list whose objects have the collector's flag now. */
#pragma once
#include "objects.h"

#define LINK_FLAGS 3ull /* the collector keeps flags in the low bits of an object's two links */

/* A thread state's innermost frames, with the evaluation loop's own. For anchors, see walker.h. */
struct chain {
    u32 count;
    struct call {
        u64 frame, code, anchor; /* `code` is 0 for a frame of the evaluation loop itself */
    } calls[MAX_GC_FRAMES];
};

/* Only a free-threaded collector has a state on the stack. A blank one is a weaker sign, as the heap has no part in it.
 */
enum sought { GARBAGE, BLANK_STATE };

void garbage_read_chain(struct walker *w, u64 state, struct chain *chain);
/* Returns the address of the collector's list, or 0. It tears the snapshot if it could not search the whole stack. On
 * Python 3.9 it fills in the chain's anchors. `gc` is the address of the collector's state. */
u64 garbage_find(struct walker *w, u64 state, u64 gc, struct chain *chain, enum sought sought);
u32 garbage_calls_inside(struct walker *w, const struct chain *chain, u64 list); /* how many began after the list */
bool garbage_ends_are_flagged(struct walker *w, u64 list); /* whether its first or last object is being collected */
