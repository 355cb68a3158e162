/* Reads the variables of a contextvars.Context, which CPython keeps in a hash array mapped trie (HAMT). */
#pragma once
#include "walker.h"

/* The addresses of one target's HAMT node types, learned as they are met. */
struct hamt_types {
    struct {
        u64 type, items;
    } pairs[2]; /* the bitmap and collision node types, each with the offset of its items */
    u64 array; /* the array node type */
};

void context_read(struct walker *w, u64 context, struct hamt_types *types); /* fills `w->variables` */
