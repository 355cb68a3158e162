/* The objects that have been counted, and wait to be OPENED: to have their references followed. They are opened a LEVEL
 * at a time, so each object is reached by a shortest path.
 *
 * Where one path has too many in a level, a sample is opened. An object's chance is a power of two that grows with its
 * size, and a hash of its address decides. So another search chooses the same objects, or a subset or superset. */
#pragma once
#include "paths.h"

struct entry {
    u64 address : 48;
    u64 rank : 7; /* the logarithm of the bytes that it stands for */
    u64 is_spared : 1; /* from sampling, unless the level is crowded */
    u64 mode : 8;
    u32 path, shape;
    float chance; /* that a search finds it */
    u32 unit; /* the same for all that one sampled object leads to; 0 outside a sample */
};

struct frontier {
    struct buffer next; /* struct entry */
    u32 level;
    u64 sample_size; /* the most that one path opens in a level */
    u64 limit, watermark; /* this and the next two begin anew with each level */
    bool is_crowded, is_full;
    bool has_sampled;
    double unopened;
};

void frontier_start(struct frontier *frontier, u64 sample_size);
void frontier_add(struct frontier *frontier, struct paths *paths, struct entry entry);
/* Exchanges `level` for the next one, which is in order of path and then of address. Returns its length. */
size_t frontier_advance(struct frontier *frontier, struct paths *paths, struct buffer *level);
