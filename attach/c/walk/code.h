/* The cache of the code objects that frames have run.
 *
 * CPython soon reuses a freed code object's address, so an entry is valid only under the *check number* under which the
 * object was last read. A caller keeps one check number for as long as it can prove that no code has been replaced.
 * Where it cannot, it may rely on *settled* code: see helper/samples/settled.h.
 *
 * Label plans name functions by *patterns*. Each pattern has a number, its *mark*, which matching code carries. */
#pragma once
#include "objects.h"

#define CODE_UNIT 2 /* bytes */

struct code {
    u64 checked_in; /* the check number under which it was last read */
    u64 settled_in; /* the value of `imports` (see struct evidence) under which it is settled; 0 if it never was */
    u64 marks; /* which of the walker's `mark_sets` it carries, counted from 1; 0 if it matches no pattern */
    u64 globals; /* the globals dict of the frames that have run it */
    u32 sent_as; /* the number of its description */
    u32 bytecode_size, first_traceable; /* in bytes; a frame whose offset is below the second has not started */
    bool is_listed; /* it is on the list for the next audit */
    bool was_replaced; /* other code has been found at its address */
    bool is_short_lived; /* it may not be settled until sys.modules changes */

    u64 address, identity; /* `identity` is a hash of its name, file, line table and version */
    u64 version; /* from co_version: a cheap substitute for `identity`, once two readings have found both together */
    u64 seen_in, seen_since; /* the `imports` under which it has been found unchanged, and since when */
    struct {
        u64 address, size;
    } parts[3]; /* its name, file and line table, if they must be read to identify it */
};

struct mark_set {
    u64 bits[MAX_PATTERNS / 64];
};

/* Returns the mark for this function in files whose path ends in `file`, or in any file if that is empty. The names'
 * characters must outlive the walker. Add patterns before any code is read. */
u32 code_add_pattern(struct walker *w, const struct name *function, const struct name *file);
#define PATTERN(w, function, file) code_add_pattern(w, &(struct name)NAME(function), &(struct name)NAME(file))
bool place_has_mark(const struct walker *w, const struct place *place, u32 mark);
void place_add_marks(const struct walker *w, const struct place *place, struct mark_set *to);
u64 code_new_check(struct walker *w);

/* Returns the cache's number for the code at this address, if it need not be read. Otherwise returns 0, and queues its
 * bytes with snapshot_expect. If `globals` is 0, settled code must be read too. */
u32 code_if_known(struct walker *w, const struct evidence *evidence, u64 address, u64 globals);
/* Reads the code into the cache. Returns its number, or 0 if the snapshot is torn. */
u32 code_read(struct walker *w, const struct evidence *evidence, u64 address, u64 globals);
struct code *code_numbered(struct walker *w, u32 number);

void code_expect(struct walker *w, const struct code *code); /* queues the bytes that identify it */
/* Whether the open snapshot still has this code at its address. */
bool code_is_unchanged(struct walker *w, const struct code *code);

bool code_cache_is_full(struct walker *w);
void code_forget_all(struct walker *w); /* call it only while no code is listed for an audit */
