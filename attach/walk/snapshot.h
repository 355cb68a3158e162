/* One look at a target's memory.
 *
 * A read costs about as much as each page in it does: under a microsecond. So a snapshot starts with one vectored
 * read of the bytes that recent snapshots have often needed (its recipe), and reads again only where the walk goes
 * somewhere new. */
#pragma once
#include <sys/types.h>
#include <sys/uio.h>

#include "layout.h"

struct memory {
    pid_t pid;
    int file; /* /proc/PID/mem where process_vm_readv is not to be had, or -1 */
};

/* Fills `into` from the ranges in order, up to the first that fails. Returns the bytes read. */
size_t memory_read(const struct memory *memory, void *into, size_t size,
                   const struct iovec *ranges, size_t count);

void snapshot_open(const struct memory *memory, const struct layout *of, const struct buffer *recipe);
/* For what holds still, a recipe is the cheapest: the likely pages, with neighbours side by side. For what may move it
 * is the one that tears least: all recent pages at once, each just after the page that points to it. */
enum motion { STILL, MOVING };
void snapshot_save_recipe(struct buffer *recipe, enum motion motion);

/* Notes what will be read soon, and fetches all that is missing of it in one read. */
void snapshot_expect(u64 address, u64 size);
void snapshot_fetch_expected(void);

/* Set when a read fails or what was read cannot be right. Failed reads give zeros. */
extern bool torn;

void read_bytes(u64 address, void *into, size_t size);
/* A copy that lasts until the next read, or NULL. */
const u8 *read_struct(u64 address, u32 size);
u64 read_word(u64 address);
/* Where the last word was read: after a lookup, the slot that had what it found. */
extern u64 last_word_at;
i32 read_int(u64 address);
u8 read_byte(u64 address);
