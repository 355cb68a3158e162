/* Names an object as a frame's own code does: `accounts`, `pool.lock`, `Cache._lock` for `self._lock`, or `locks[]`. */
#pragma once
#include "objects.h"

/* Appends wire values whose texts together are the name, or nothing. `at` is the index of the frame's place. The name
 * is a local or a global, with up to two attributes. Only names that the code mentions are tried. */
void naming_append(struct walker *w, u32 at, u64 object, struct buffer *out);
/* Whether the frame has a name for the object. `key` identifies its code, for the cache. */
bool naming_reaches(struct walker *w, const struct place *place, u64 key, u64 object);
