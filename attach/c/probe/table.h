/* The table of sampled blocks, which the profiler reads from outside. attach/heap/table.py has the same layout.
 *
 * It is shared memory, so that the launcher can still read it when the process has ended or was killed. */
#pragma once
#include "walk/base.h"

#define COMMANDS_AT 4096
#define ENTRIES_AT (1 << 20)
#define BUCKETS (1 << 18)

struct header {
    char magic[8];
    /* The profiler writes these. Sampling is on while the epoch is odd, and each new one empties the table. */
    volatile u64 interval, depth, epoch, commands_size; /* `interval`: the mean bytes between samples */
    u64 capacity; /* the bytes available for entries */
    u64 seen_epoch; /* the last epoch that the probe has acted on */
    u64 used; /* the bytes of entries so far, including freed ones */
    u64 started; /* when the table was last emptied */
    u64 taken, unread, unrecorded; /* samples: all, those with no stack, and those that found no room */
    u64 is_final; /* the interpreter has begun to shut down */
    u64 has_failed; /* the probe has run out of memory, or was sent a command that it does not know */
};

enum entry_kind {
    BLOCK = 1, /* a sampled block that is still allocated */
    TOTAL, /* the sum of all that one stack and its labels have allocated */
    CODE_TEXT, /* a code object's description */
    WATCH /* the address of a cached code object, so that the hooks notice when it is freed */
};

struct entry {
    u32 size, kind; /* `size` includes this head, and stays the same when the entry is reused */
    u64 stamp; /* unique; set last and cleared first, so a reader that sees it twice has a whole entry */
    u64 key; /* an address, or a hash of the contents */
    double objects, bytes; /* estimates of what the sample, or the total, stands for */
    u64 block_size, walked_size, time; /* `walked_size` is the block's size when its stack was captured */
    u32 next; /* the offset of the next entry in its hash chain or free list */
    u32 total; /* the offset of a block's TOTAL */
    u32 tid, depth, length, padding; /* `contents` has `depth` frames, and `length` bytes in all */
    u8 contents[]; /* frames and then labels; or a code object's description */
};

extern struct header *header;
/* Nonzero if an address in this bucket has an entry. The hooks read it without the lock. */
extern u8 occupied[BUCKETS];

static inline u32 bucket_of(u64 key) {
    return key / 16 % BUCKETS;
}

/* Each returns a descriptor of new shared memory, or -1. The second fills it with a copy of the table. */
int table_create(u64 capacity);
int table_copy(void);
bool table_map(int file, u64 capacity); /* maps that memory as the table, in place of any earlier one */
void table_empty(void);
void table_zero_totals(void); /* for a fork, as what was allocated before it belongs to the parent */

/* Returns NULL if there is no room, or if this kind of entry would take over `sixteenths`/16 of the capacity. */
struct entry *entry_new(enum entry_kind kind, u64 key, size_t length, u32 sixteenths);
void entry_publish(struct entry *entry); /* makes it visible to the profiler, and links it into its hash chain */
void entry_free(struct entry *entry);
void entry_link(struct entry *entry);
struct entry *entry_find(enum entry_kind kind, u64 key);
struct entry *entry_unlink(enum entry_kind kind, u64 key);
struct entry *entry_at(u32 offset); /* offsets count from the header, and 0 stands for NULL */
u32 entry_offset(const struct entry *entry);
