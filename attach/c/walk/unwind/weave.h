/* Puts a thread's native frames and its Python frames in their true order. */
#pragma once
#include "unwind.h"

/* What the weave needs of the Python side. Frames are counted from the innermost. */
struct python_side {
    u32 depth;
    bool is_truncated; /* there are more frames than `depth` */
    const u64 *anchors; /* see `struct stack`; NULL if each call of the evaluation loop runs one frame */
    u64 eval_function; /* the address of the evaluation loop in the process */
    bool is_collecting;
    u32 inside_collection; /* how many frames are inside the garbage collection, */
    u64 collection_anchor; /* and an address in the collector's C frame, or 0 */
};

enum strand { STRAND_PYTHON, STRAND_NATIVE, STRAND_STAND_IN };
struct woven {
    u32 strand, index; /* the index among that strand's frames, or else an `enum stand_in` */
};
#define MAX_WOVEN (MAX_DEPTH + MAX_NATIVE_DEPTH + 2)

/* Fills `out`, innermost first, and returns the count. Every Python frame is there, in place of the native frame of the
 * evaluation loop that runs it. Where native frames are missing, or their order is in doubt, there is a gap. */
u32 weave(const struct unwinder *u, const struct python_side *python, struct woven out[MAX_WOVEN]);
