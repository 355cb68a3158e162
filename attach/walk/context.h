/* The variables of a contextvars.Context, in the open snapshot. */
#pragma once
#include "objects.h"

#define MAX_VARIABLES 1024

/* The addresses of one target's HAMT node types, learned as they are met. */
struct hamt_types {
    struct { u64 type, items; } pairs[2];
    u64 array;
};

/* Each has the str_digest of its name. */
extern struct variable { u64 digest, value; } variables[MAX_VARIABLES];
extern u32 variable_count;

void context_read(u64 context, struct hamt_types *types);
