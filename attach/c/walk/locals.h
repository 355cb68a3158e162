/* Reads the local variables of frames from the open snapshot. */
#pragma once
#include "walker.h"

/* Returns whether the frame has a variable of this name. `value` is set to 0 if the variable is unbound. */
bool local_named(struct walker *w, const struct place *place, struct name *name, u64 *value);
u64 closure_value(struct walker *w, u64 function, struct name *name); /* a free variable's value, or 0 */
/* Appends the variables of the first `depth` places, as attach/helper/copies.py describes. */
void locals_read(struct walker *w, u32 depth, struct buffer *out);
/* Appends a copy of an object, for a label extractor, as one value of TAG_COPY. */
void locals_copy(struct walker *w, u64 object, struct buffer *out);
