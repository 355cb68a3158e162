/* The walker reads frames, labels and locals out of a CPython process's memory. It knows only a source of memory and a
 * layout: no process, no /proc, and no globals. All its state is in a `struct walker`.
 *
 * To make one, zero it and set `on_new_code`. It is large, but touches only the pages that it needs. */
#pragma once
#include <sys/uio.h>

#include "base.h"

#define MAX_PAGES 2048
#define MAX_RANGES 1024 /* the kernel's limit for one vectored read */
#define FOUND_ITEMS 256
#define MAX_PLACES (MAX_DEPTH + 1000)
#define MAX_LINKS (2 * MAX_DEPTH + 2) /* more than MAX_DEPTH, as frames that have not started are left out */
#define MAX_AWAITS 1000
#define KNOWN_NAMES 64
#define CACHED_TARGETS 8
#define WHOLE_CODE (1ull << 32)
#define ABSENT UINT64_MAX /* the value of a layout field that this build lacks, or of a key that is not given */

struct memory {
    /* Fills `into` from the ranges in order, up to the first that fails. Returns the bytes read. */
    size_t (*read)(const struct memory *memory, void *into, size_t size, const struct iovec *ranges, size_t count);
};

struct layout {
    LAYOUT_KEYS(AS_FIELD)
    u64 serial; /* unique to a target, since forks can have different classes at the same addresses */
};

/* A range of offsets within a page. It is empty if start >= end. */
struct span {
    uint16_t start, end;
};

/* An entry of a prefetch list: a page that recent snapshots have used. */
struct prefetch {
    u64 page;
    struct span needed;
    u8 uses; /* which of the last eight snapshots used it; the latest is the lowest bit */
    u8 narrow_uses; /* how many uses in a row have touched less than half of `needed` */
    bool is_prefetched; /* the next snapshot fetches it on opening */
};

/* A page of the open snapshot. */
struct page {
    struct prefetch entry;
    struct span fetched, used, expected; /* what is in the arena, what the walk has read, and what is queued */
    u32 data; /* the offset of the fetched bytes in the arena */
    u32 use_order; /* how many other pages the walk had used before this one */
};

/* Remembers where one target keeps an attribute or a variable of some name. */
struct name_cache {
    u64 target, cache_epoch;
    /* For the instances of one class. CPython changes a class's version when it or one of its bases changes. */
    struct {
        u64 type, version;
        u64 slot_offset; /* where an instance keeps it, if it is in __slots__; otherwise ABSENT */
        u64 shared_index; /* its index in the class's shared dict keys, or ABSENT */
        bool lacks_it; /* neither the class nor its bases define it */
        u8 storage; /* an enum storage: see attributes.c */
    } class;
    struct {
        u64 identity, index;
    } code; /* for the frames of one code object: the variable's slot */
};

/* An attribute, key or index to look for. */
struct name {
    const u32 *chars;
    u32 length;
    bool is_prefix, is_number;
    i64 number;
    u64 hint; /* the index at which it was last found, which is tried first */
    struct name_cache cache[CACHED_TARGETS]; /* indexed by a layout's serial, modulo the size */
};
#define NAME(text) {.chars = U"" text, .length = sizeof(text) - 1}

/* What allows a walk to assume that cached code is unchanged: see code.h. */
struct evidence {
    u32 target; /* the layout's serial */
    u64 check; /* the check number */
    u64 imports; /* changes whenever sys.modules does; 0 turns settling off */
    struct buffer *listed; /* u32: the numbers of the code that the next audit must read */
};

struct frame {
    u32 code; /* the number of its code's description: see `on_new_code` */
    i32 offset; /* of its instruction, or NO_LINE */
};

/* A frame's *anchor* is an address on the C stack, inside the call of the evaluation loop that runs the frame. It puts
 * Python's frames in order with anything else on that stack. Frames have them from Python 3.11 on. */
struct stack {
    u32 depth;
    bool truncated;
    struct frame frames[MAX_DEPTH]; /* innermost first */
    u64 anchors[MAX_DEPTH]; /* filled only by frames_find_anchors; 0 where there is none */
};

/* A frame as it is found in the chain, before its code object has been read. */
struct link {
    u64 frame, code, globals;
    i64 position; /* the address of its instruction, or before 3.11 its index */
    u32 number; /* its code's number in the cache, or 0 */
    u8 owner; /* CPython's code for what owns the frame: a thread, a generator and so on */
};

/* A *place* is a frame's address in the target, kept so that label plans and locals.c can read its variables. */
struct place {
    u64 frame, code, marks; /* for `marks` and `identity`, see code.h */
    u64 identity; /* 0 unless the code has marks */
};

struct walker {
    /* Is called once with each distinct description of a code object. They are numbered from 1, in this order. */
    void (*on_new_code)(const struct buffer *description);
    const struct layout *layout; /* of the open snapshot */
    bool torn; /* *torn*: a read failed, or gave what cannot be right, as in the middle of an update */
    u64 cache_epoch; /* increment it to invalidate the caches of classes and variables */
    u64 last_word_at; /* the address of the last word read: after a lookup, the slot that held the result */

    /* snapshot.c */
    const struct memory *source;
    struct page *latest_page;
    u32 page_count, fetches, arena_used, expected_count, slot_count, pages_used; /* `fetches` counts misses */
    bool had_no_prefetch;
    /* code.c */
    u64 latest_check;
    struct table code_numbers; /* maps a target and an address to a position in `codes`, counted from 1 */
    struct table descriptions; /* maps a description's hash and size to its number */
    struct buffer codes; /* an array of struct code */
    struct buffer patterns, mark_sets; /* arrays of struct pattern and of struct mark_set */
    struct buffer description; /* of the code that was read last: its first line, name, file and line table */
    /* These two map a description's number and an offset to what locks.c and naming.c have worked out for it. With
     * WHOLE_CODE as offset, that holds for any instruction. */
    struct table guarded_depths, name_paths;
    /* frames.c and context.c */
    struct stack *stack;
    struct evidence evidence;
    u32 header_size; /* how many bytes of a frame must be read to fill a link */
    u32 place_count, variable_count, node_count;
    /* labels.c, steps.c and locals.c */
    struct buffer plans, gates;
    struct buffer *labels; /* NULL unless labels are being read */
    u64 followed_groups[MAX_GROUPS / 64]; /* a bit for each group that has a plan which follows tasks */
    bool starts_from_modules; /* some plan does */
    u64 thread_state, task; /* the subject's; but once frames are borrowed, `task` is the task that lent them */
    u32 first_place; /* the index of that task's first frame in `places` */
    u32 label_count;
    struct {
        enum action action; /* ACTION_AWAITS_DESCRIPTOR or ACTION_AWAITS_CHILD, or else 0 */
        u32 number;
    } awaited; /* what the plans have found a suspended task to await */
    u32 values_left, max_items, max_text; /* the limits on the copy that locals.c is making */

    /* Each tick finds the processor's caches cold, so the large parts come after all the small ones. */
    uint16_t slots[2 * MAX_PAGES], expected[MAX_RANGES]; /* indices into `pages`; in `slots` they count from 1 */
    struct known_name {
        u64 key, digest;
    } known_names[KNOWN_NAMES][2]; /* the digests of ContextVars' names: see digest_of_name */
    struct name uuid_int; /* the attribute `int` of a UUID */
    struct {
        u64 digest, address, value;
    } variables[MAX_VARIABLES]; /* the context's variables, each with the str_digest of its name */
    struct found_item {
        u64 search, item;
    } found_items[FOUND_ITEMS]; /* what searches have found: see searches.c */
    u32 function_name[MAX_NAME]; /* scratch for marks_of */
    struct place places[MAX_PLACES]; /* the stack's frames, and after them any that were only borrowed */
    struct link links[MAX_LINKS];
    struct page pages[MAX_PAGES];
    struct iovec ranges[MAX_RANGES];
    u64 awaiting[MAX_AWAITS], sort_keys[MAX_PAGES]; /* scratch for frames_of_coroutine and snapshot_save_prefetch */
    u8 joined_struct[PAGE]; /* read_struct's copy of a struct that spans two pages */
    u8 arena[MAX_PAGES * PAGE]; /* all the bytes that the snapshot has fetched */
};
