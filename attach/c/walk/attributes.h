/* Reads attributes from where they are stored, in the open snapshot. No property or other code is ever run. */
#pragma once
#include "objects.h"

/* Returns the name's cache for the open snapshot's target. */
struct name_cache *name_cache(struct walker *w, struct name *name);

/* While labels are being read, a threading.local has the attributes of their subject's thread. */
u64 object_attribute(struct walker *w, u64 object, struct name *name);
bool is_thread_local(struct walker *w, u64 object, struct name *name); /* call it after a lookup of the name */
/* Takes one step of a label's path: looks the name up as an index, a key or an attribute. */
u64 object_lookup(struct walker *w, u64 object, struct name *name);

/* Appends the object as a wire value. Returns false for a type that cannot be a label. */
bool copy_scalar(struct walker *w, u64 object, u64 max_length, struct buffer *out);
