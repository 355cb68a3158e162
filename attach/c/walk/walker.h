/* The walker reads frames, labels and locals out of a CPython's memory. It knows only a source of memory and a
 * layout: no process, no /proc, and nothing global. All that it remembers is in a `struct walker`.
 *
 * Zero one, and set `on_new_code`. It is large, but touches only the pages that it needs. */
#pragma once
#include <sys/uio.h>

#include "base.h"

#define MAX_PAGES 2048
#define MAX_RANGES 1024 /* the kernel's limit for one vectored read */
#define MAX_PATTERNS 64
#define MAX_PLACES (MAX_DEPTH + 1000)
#define MAX_LINKS (2 * MAX_DEPTH + 2) /* not every frame is shown */
#define MAX_AWAITS 1000
#define KNOWN_NAMES 64
#define CACHED_TARGETS 8
#define ABSENT UINT64_MAX /* as a field of a layout */

struct memory {
    /* Fills `into` from the ranges in order, up to the first that fails. Returns the bytes read. */
    size_t (*read)(const struct memory *memory, void *into, size_t size, const struct iovec *ranges, size_t count);
};

struct layout {
    LAYOUT_KEYS(AS_FIELD)
    u64 serial; /* tells targets apart: forked ones have different classes at the same addresses */
};

/* Offsets into a page. */
struct span {
    uint16_t start, end;
};

/* An entry of a prefetch list: a page that recent snapshots have used. */
struct prefetch {
    u64 page;
    struct span needed;
    u8 uses; /* a bit for each of the last snapshots, the latest lowest */
    u8 narrow_uses; /* how many in a row have used less than half of `needed` */
    bool is_prefetched; /* when the next snapshot opens */
};

struct page {
    struct prefetch entry;
    struct span fetched, used, expected;
    u32 data; /* where the bytes from held.start on are in the arena */
    u32 use_order; /* how many pages had been used before it first was */
};

/* Where one target was found to keep an attribute or a variable. */
struct name_cache {
    u64 target, cache_epoch;
    /* In the instances of one class. A class's version changes when it or one of its bases does. */
    struct {
        u64 type, version, slot_offset, shared_index;
        bool lacks_it;
    } class;
    struct {
        u64 identity, index;
    } code; /* in the frames of one code object */
};

/* An attribute, key or index to look for. */
struct name {
    const u32 *chars;
    u32 length;
    bool is_prefix, is_number;
    i64 number;
    u64 hint; /* the entry that had it last time */
    struct name_cache cache[CACHED_TARGETS]; /* by a layout's serial */
};
#define NAME(text) {.chars = U"" text, .length = sizeof(text) - 1}

/* The grounds on which a reading may take a code object to be unchanged: see code.h. */
struct evidence {
    u32 target;
    u64 check;
    u64 imports; /* changes with sys.modules; 0 if nothing is to be settled */
    struct buffer *listed; /* the numbers of the code that the next audit must look at */
};

struct frame {
    u32 code; /* the number under which its description was given */
    i32 offset; /* of its instruction, or NO_LINE */
};

struct stack {
    u32 depth;
    bool truncated;
    struct frame frames[MAX_DEPTH]; /* innermost first */
};

/* One element of a chain of frames, before its code is known. */
struct link {
    u64 frame, code, globals;
    i64 position; /* the address of its instruction, or before 3.11 its index */
    u32 number; /* of its code */
    u8 owner;
};

/* Where a frame lies in the target. `marks` has a bit for each pattern that its code matches. */
struct place {
    u64 frame, code, marks;
    u64 identity; /* of its code, if that has marks */
};

struct walker {
    /* Gets each code object's description once. They are numbered from 1, in this order. */
    void (*on_new_code)(const struct buffer *description);
    const struct layout *layout; /* of the open snapshot */
    bool torn; /* a read has failed, or what was read cannot be right */
    u64 cache_epoch; /* raise it to forget all that was learned of classes and variables */
    u64 last_word_at; /* after a lookup, the slot that had what it found */

    /* snapshot.c */
    const struct memory *source;
    struct page *latest_page;
    u32 page_count, fetches, arena_used, expected_count, slot_count, pages_used;
    bool had_no_prefetch;
    /* code.c */
    u64 latest_check;
    u32 pattern_count;
    struct table code_numbers, descriptions;
    struct buffer codes, description;
    /* frames.c and context.c */
    struct stack *stack;
    struct evidence evidence;
    u32 header_size; /* of a frame, up to the last field that a link has */
    u32 place_count, variable_count, node_count;
    /* labels.c and locals.c */
    struct buffer plans, gates, *labels;
    u64 thread_state, task; /* the subject's; or the last task whose frames were borrowed */
    u32 first_place; /* of that task's frames */
    u32 label_count, values_left, max_items, max_text;

    /* Each tick finds the processor's caches cold, so the large parts come after all the small ones. */
    uint16_t slots[2 * MAX_PAGES], expected[MAX_RANGES]; /* indices into `pages`; in `slots` they count from 1 */
    struct known_name {
        u64 key, digest;
    } known_names[KNOWN_NAMES][2];
    struct name uuid_int;
    struct {
        struct name function, file;
    } patterns[MAX_PATTERNS];
    struct {
        u64 digest, value;
    } variables[MAX_VARIABLES]; /* of the context, each with its name's str_digest */
    struct place places[MAX_PLACES]; /* the stack's frames, and after them any that were only borrowed */
    struct link links[MAX_LINKS];
    struct page pages[MAX_PAGES];
    struct iovec ranges[MAX_RANGES];
    u64 awaiting[MAX_AWAITS], sort_keys[MAX_PAGES];
    u8 joined_struct[PAGE], arena[MAX_PAGES * PAGE];
};
