/* A stop makes a large read or write return early, as a signal does. C code expects that, and so do Python's buffered
 * files and `sendall`. Code that calls `os.write` or `socket.send` itself often does not. */
#pragma once
#include "frames.h"

/* Whether the thread's innermost frame may be in such a call. It errs on the side of yes: the function may only be
 * waiting on the frame's value stack, while its arguments are computed. */
bool transfers_may_be_in_one(struct walker *w, u64 thread_state, bool has_gil);
