/* The table that the profiler reads from outside: attach/heap/table.py has the same layout.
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
    volatile u64 interval, depth, epoch, commands_size;
    u64 capacity, seen_epoch, used, started;
    u64 taken, unread, unrecorded; /* samples: all, those with no stack, and those that found no room */
    u64 is_final, has_failed; /* the interpreter has begun to shut down; the probe has run out of memory */
};

enum entry_kind { BLOCK = 1, TOTAL, CODE_TEXT, WATCH };

struct entry {
    u32 size, kind; /* the size never changes */
    u64 stamp; /* unique, written last and cleared first: a reader that sees it twice has the whole entry */
    u64 key; /* an address, or a hash of the contents */
    double objects, bytes;
    u64 block_size, walked_size, time;
    u32 next, total, tid, depth, length, padding;
    u8 contents[]; /* frames and then labels; or a code object's description */
};

extern struct header *header;
/* Whether an address can have an entry. The hooks read it without the lock. */
extern u8 occupied[BUCKETS];

static inline u32 bucket_of(u64 key) {
    return key / 16 % BUCKETS;
}

/* Each returns a descriptor of new shared memory, or -1. */
int table_create(u64 capacity);
int table_copy(void);
/* Takes that memory for the table, in place of any other. */
bool table_map(int file, u64 capacity);
void table_empty(void);
/* For a fork: what was allocated before it is its parent's. */
void table_zero_totals(void);

/* NULL if there is no room, or if entries of its kind would take more than this many sixteenths. */
struct entry *entry_new(enum entry_kind kind, u64 key, size_t length, u32 sixteenths);
void entry_publish(struct entry *entry);
void entry_free(struct entry *entry);
void entry_link(struct entry *entry);
struct entry *entry_find(enum entry_kind kind, u64 key);
struct entry *entry_unlink(enum entry_kind kind, u64 key);
struct entry *entry_at(u32 offset);
u32 entry_offset(const struct entry *entry);
