/* The table of sampled blocks, which the profiler reads from outside. attach/heap/layout.py has the same layout.
 *
 * It is shared memory, so that the launcher can still read it when the process has ended or was killed. */
#pragma once
#include "walk/base.h"

#define HISTORY_AT 1024 /* the launcher keeps the sizes over time here */
#define COMMANDS_AT 4096
#define ENTRIES_AT (1 << 20)
#define BUCKETS (1 << 18)
#define CODE_SIXTEENTHS 4 /* the part of the table that each kind of entry about code may take */

struct header {
    char magic[8];
    /* The profiler writes these. Sampling is on while the epoch is odd, and each new one empties the table. */
    volatile u64 interval, depth, epoch, commands_size; /* `interval`: the mean bytes between samples */
    u64 capacity; /* the bytes available for entries */
    u64 has_native; /* stacks have native frames too */
    u64 seen_epoch; /* the last epoch that the probe has acted on */
    u64 used; /* the bytes of entries so far, including freed ones */
    u64 started; /* when the table was last emptied */
    u64 taken, unread, unrecorded; /* samples: all, those with no stack, and those that found no room */
    u64 is_final; /* the interpreter has begun to shut down */
    u64 has_failed; /* the probe has run out of memory, or was sent a command that it does not know */
    u64 unrecorded_bytes; /* what the samples that found no room stood for */
    u64 missed; /* allocations and frees that could not wait for another thread's fork */
    u64 unseen; /* an enum unseen */
    u64 live, peak; /* the sum of the live blocks' `bytes`, and the highest that it has been */
    u64 peak_moment, peak_time; /* when that was: see `since` in an entry */
    u64 mapped_size, measured; /* the length of all sampled mappings, and when their pages were last counted */
    u64 looked; /* when the probe last considered counting them */
    u64 peak_resident; /* the highest resident size that the probe has noticed */
    u64 resident, resident_files; /* at shutdown: the resident size, and the part of it that is files */
};

enum unseen {
    UNSEEN_MALLOC = 1, /* the program's malloc is not the probe's */
    UNSEEN_PAGES = 2, /* the kernel does not tell which pages are resident */
    UNSEEN_MAPPINGS = 4, /* there were too many, or they were too large */
    UNSEEN_FORKS = 8 /* a child could not be given a table */
};

enum entry_kind {
    BLOCK = 1, /* a sampled block or mapping that is allocated, or was at the peak */
    TOTAL, /* the sum of all that one stack and its labels have allocated */
    CODE_TEXT, /* a code object's description */
    IMAGE, /* a program or library: a struct image_head, its first page and its path */
    FUNCTION, /* a native function: a struct function_head, with the offset of its IMAGE */
    KIND_END
};

/* The pool is Arrow's. It counts as the larger of its mappings' sum and its blocks' sum. */
enum entry_flag { MAPPING = 1, IN_POOL = 2 };

struct entry {
    u32 size, kind; /* `size` includes this head, and stays the same when the entry is reused */
    u64 stamp; /* unique; set last and cleared first, so a reader that sees it twice has a whole entry */
    u64 key; /* an address, or a hash of the contents */
    double objects, bytes; /* estimates of what the sample, or the total, stands for */
    u64 block_size, time; /* a mapping's size is that of its resident pages */
    u64 extent; /* a block's size when its stack was captured, or a mapping's length */
    /* A block has had this size from one *moment* until another, or 0 while it lives. Moments count the changes. */
    u64 since, until;
    u32 next; /* the offset of the next entry in its hash chain or free list */
    u32 total; /* the offset of a block's TOTAL */
    u32 tid, depth, length; /* `contents` has `depth` frames, and `length` bytes in all */
    u32 flags; /* an enum entry_flag */
    u8 contents[]; /* frames and then labels; or a code object's description */
};

extern struct header *header;
/* For each bucket of addresses: 0 if none has an entry, else the one's tag or SEVERAL. It is read without the lock. */
extern u8 occupied[BUCKETS];

static inline u32 bucket_of(u64 key) {
    return key / 16 % BUCKETS;
}

#define SEVERAL 255
static inline u8 tag_of(u64 key) {
    return 1 + key / 16 / BUCKETS % (SEVERAL - 1);
}

/* Each returns a descriptor of new shared memory, or -1. The second fills it with a copy of the table. */
int table_create(u64 *capacity, u64 least); /* it may lower the capacity, but not below `least` */
int table_copy(void);
bool table_map(int file, u64 capacity); /* makes that memory the table */
bool table_replace(int file); /* puts a copy in its place */
void table_empty(void);
void table_start_over(void); /* for a fork: it keeps the blocks, but all that has happened belongs to the parent */

/* Returns NULL if there is no room, or if this kind of entry would take over `sixteenths`/16 of the capacity. */
struct entry *entry_new(enum entry_kind kind, u64 key, size_t length, u32 sixteenths);
void entry_publish(struct entry *entry); /* makes it visible to the profiler */
/* Returns the entry that has this key, and makes one with these contents if there is none. NULL if there is no room. */
struct entry *entry_intern(enum entry_kind kind, u64 key, const void *contents, size_t length, u32 sixteenths);
void entry_copy(struct entry *copy, const struct entry *block); /* fills a new entry of the same length */
void entry_free(struct entry *entry);
void entry_link(struct entry *entry); /* puts it into its hash chain */
struct entry *entry_find(enum entry_kind kind, u64 key);
struct entry *entry_unlink_block(u64 address);
struct entry *entry_at(u32 offset); /* offsets count from the header, and 0 stands for NULL */
u32 entry_offset(const struct entry *entry);
