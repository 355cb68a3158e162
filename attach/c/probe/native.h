/* Adds the calling thread's native frames to its Python frames. The lock must be held. */
#pragma once
#include "walk/unwind/weave.h"

/* Calls `add` with each frame, innermost first, until that returns false. `python_frame` gives one by its index. */
void native_add_frames(const struct python_side *python, struct frame (*python_frame)(u32 index),
                       bool (*add)(struct frame));
