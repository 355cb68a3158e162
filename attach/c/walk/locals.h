/* Reads the local variables of frames from the open snapshot. */
#pragma once
#include "walker.h"

/* Returns whether the frame has a variable of this name. `value` is set to 0 if the variable is unbound. */
bool local_named(struct walker *w, const struct place *place, struct name *name, u64 *value);
bool local_in_position(struct walker *w, const struct place *place, u64 index, u64 *value); /* as local_named */
/* A variable's value and name, by its slot. Each is 0 if there is none. */
u64 local_at(struct walker *w, u64 frame, u64 index);
u64 local_name_at(struct walker *w, u64 code, u64 index);
u64 value_stack_base(struct walker *w, const struct place *place);
/* Copies up to `most` slots from the bottom of a frame's value stack, and returns their count. A slot above the stack's
 * top may point to freed memory. */
u32 value_stack_copy(struct walker *w, const struct place *place, u32 most, u64 slots[MAX_STACK_SLOTS]);
u64 closure_value(struct walker *w, u64 function, struct name *name); /* a free variable's value, or 0 */
/* Appends the variables of the first `depth` places, as attach/helper/copies.py describes. */
void locals_read(struct walker *w, u32 depth, struct buffer *out);
/* Appends a copy of an object, for a label extractor, as one value of TAG_COPY. */
void locals_copy(struct walker *w, u64 object, struct buffer *out);
