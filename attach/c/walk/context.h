/* The variables of a contextvars.Context, in the open snapshot. */
#pragma once
#include "walker.h"

/* The addresses of one target's HAMT node types, learned as they are met. */
struct hamt_types {
    struct {
        u64 type, items;
    } pairs[2];
    u64 array;
};

/* Fills the walker's `variables`. */
void context_read(struct walker *w, u64 context, struct hamt_types *types);
