/* Adds a thread's garbage collection to its reading, and keeps the search for rivals cheap: see walk/collector.h. */
#pragma once
#include "helper/state/target.h"
#include "walk/collector.h"

/* Call this after each whole reading, also with no suspects. The innermost suspect comes first. `gil_switches` is the
 * count of the GIL that the thread holds while it is still, or else ABSENT. */
struct collection collections_find(const struct thread *thread, const struct suspect *suspects, u32 count,
                                   u64 gil_switches);
void collections_append_label(const struct collection *collection, struct buffer *labels);
