/* Keeps the sum of the live blocks, and the blocks that were live when that sum was at its peak.
 *
 * Nothing is copied at a peak. A block that was live then stays in the table when it is freed, until the next peak. */
#pragma once
#include "table.h"

/* Makes room at the peak's expense if it must. If there is still none, it counts the bytes as lost and returns NULL. */
struct entry *live_new(u64 key, size_t length, u64 bytes);
/* The entry's `objects` and `block_size` must be set. Unless it is a mapping, the caller links it and unlinks it. */
void live_add(struct entry *block);
void live_remove(struct entry *block);
void live_resize(struct entry *block, u64 size, double objects);
void live_note_peak(void); /* call it when changes that belong together are complete */
void live_restart_peak(void);
void live_forget(void); /* call it when the table has been emptied */
