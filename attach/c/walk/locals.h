/* Frames' variables, in the open snapshot. */
#pragma once
#include "walker.h"

/* Whether the frame has such a variable. Its value is 0 while it is unbound. */
bool local_named(struct walker *w, const struct place *place, struct name *name, u64 *value);
u64 closure_value(struct walker *w, u64 function, struct name *name);
/* Appends the variables of the first `depth` places, as attach/helper/copies.py describes. */
void locals_read(struct walker *w, u32 depth, struct buffer *out);
/* Appends one value, of TAG_COPY, for an extractor. */
void locals_copy(struct walker *w, u64 object, struct buffer *out);
