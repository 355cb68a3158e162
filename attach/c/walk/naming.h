/* Names an object as a frame's own code does: `accounts`, `pool.lock`, `Cache._lock` for `self._lock`, or `locks[]`. */
#pragma once
#include "objects.h"

/* Appends wire values whose texts together are the name, or nothing. `at` is the index of the frame's place. The name
 * is a local or a global, with up to two attributes. Only names that the code mentions are tried. */
void naming_append(struct walker *w, u32 at, u64 object, struct buffer *out);
