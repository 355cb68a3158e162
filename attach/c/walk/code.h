/* What is known of each code object that a frame has run.
 *
 * A freed code object's address is soon reused, so what is known holds only under the number of the check in which the
 * object was last read. A caller keeps a number for as long as it can prove that no code has been replaced. Where it
 * cannot, the code of imported modules is *settled*: see settled.h. */
#pragma once
#include "objects.h"

struct code {
    u64 checked_in, settled_in;
    u64 marks; /* a bit for each pattern that it matches */
    u64 globals; /* of the frames that have run it */
    u32 sent_as, bytecode_size, first_traceable;
    bool is_listed; /* for the audit */
    bool was_replaced; /* other code has been found at its address */
    bool is_short_lived; /* it is not settled before the imports change */

    u64 address, identity;
    u64 version; /* stands for its identity, once two readings have found the two together */
    u64 seen_in, seen_since; /* the number of the imports under which it has been found the same, and since when */
    struct {
        u64 address, size;
    } parts[3]; /* what was read to know its identity */
};

/* Returns the bit for the code of this function, in a file whose path ends so. Before any reading. */
u64 code_add_pattern(struct walker *w, struct name function, struct name file);
u64 code_new_check(struct walker *w);

/* The number of the code at this address, if it need not be read. Otherwise 0, and the snapshot expects it.
 * With `globals` 0, being settled is not enough. */
u32 code_if_known(struct walker *w, const struct evidence *evidence, u64 address, u64 globals);
/* Gives 0 if the snapshot is torn. */
u32 code_read(struct walker *w, const struct evidence *evidence, u64 address, u64 globals);
struct code *code_numbered(struct walker *w, u32 number);

void code_expect(struct walker *w, const struct code *code);
/* Whether the open snapshot still has it at its address. */
bool code_is_unchanged(struct walker *w, const struct code *code);

bool code_cache_is_full(struct walker *w);
/* No target may have code listed. */
void code_forget_all(struct walker *w);
