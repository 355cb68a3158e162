/* One look at a target's memory.
 *
 * A read costs about as much as each page in it does: under a microsecond. So a snapshot starts with one vectored
 * read of the bytes that recent snapshots have often needed (its prefetch list), and reads again only where the walk
 * goes somewhere new. */
#pragma once
#include "walker.h"

void snapshot_open(struct walker *w, const struct memory *memory, const struct layout *of,
                   const struct buffer *prefetch);
/* For what holds still, a prefetch list is the cheapest: the likely pages, with neighbours side by side. For what may
 * move it is the one that tears least: all recent pages at once, each just after the page that points to it. */
enum motion { STILL, MOVING };
void snapshot_save_prefetch(struct walker *w, struct buffer *prefetch, enum motion motion);

/* Notes what will be read soon, and fetches all that is missing of it in one read. */
void snapshot_expect(struct walker *w, u64 address, u64 size);
void snapshot_fetch_expected(struct walker *w);

/* A read that fails gives zeros, and marks the walker as torn. */
void read_bytes(struct walker *w, u64 address, void *into, size_t size);
/* A copy that lasts until the next read, or NULL. */
const u8 *read_struct(struct walker *w, u64 address, u32 size);
u64 read_word(struct walker *w, u64 address);
i32 read_int(struct walker *w, u64 address);
u8 read_byte(struct walker *w, u64 address);

/* A field of a CPython struct, by its name in the layout. */
#define HAS(w, field) ((w)->layout->field != ABSENT)
#define GET_WORD(w, address, field) read_word(w, (address) + (w)->layout->field)
#define GET_INT(w, address, field) read_int(w, (address) + (w)->layout->field)
#define GET_BYTE(w, address, field) read_byte(w, (address) + (w)->layout->field)
