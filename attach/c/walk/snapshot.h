/* A *snapshot* is a copy of parts of a target's memory, fetched as a walk needs them. A walker has one open at a time.
 *
 * A read costs about as much as each page in it does: under a microsecond. So a snapshot starts with one vectored read
 * of its *prefetch list*, the bytes that recent snapshots have often needed. It reads again only on a miss. */
#pragma once
#include "walker.h"

void snapshot_open(struct walker *w, const struct memory *memory, const struct layout *of,
                   const struct buffer *prefetch);
/* Saves the list for the next snapshot. For STILL memory it is the cheapest list: the likely pages, by address. For
 * MOVING memory it is the one that tears least: all recent pages, each just after the page that points to it. */
enum motion { STILL, MOVING };
void snapshot_save_prefetch(struct walker *w, struct buffer *prefetch, enum motion motion);

/* The first queues bytes that will be needed soon. The second fetches all that are queued and missing, in one read. */
void snapshot_expect(struct walker *w, u64 address, u64 size);
void snapshot_fetch_expected(struct walker *w);

/* A read that fails returns zeros, and sets the walker's `torn`. */
void read_bytes(struct walker *w, u64 address, void *into, size_t size);
const u8 *read_struct(struct walker *w, u64 address, u32 size); /* valid until the next read; NULL on failure */
u64 read_word(struct walker *w, u64 address);
i32 read_int(struct walker *w, u64 address);
u8 read_byte(struct walker *w, u64 address);

/* These test for, or read, a field of a CPython struct by its name in the layout. */
#define HAS(w, field) ((w)->layout->field != ABSENT)
#define GET_WORD(w, address, field) read_word(w, (address) + (w)->layout->field)
#define GET_INT(w, address, field) read_int(w, (address) + (w)->layout->field)
#define GET_BYTE(w, address, field) read_byte(w, (address) + (w)->layout->field)
