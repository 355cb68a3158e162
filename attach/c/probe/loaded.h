/* What the dynamic loader has loaded. These take its lock, so they are for the start only. */
#pragma once
#include "walk/base.h"

struct range {
    u64 start, end;
};

static inline bool range_has(struct range range, const void *address) {
    return (u64)address - range.start < range.end - range.start;
}

struct range loaded_segment(const void *address); /* the segment that has the address; empty if none has */
struct range loaded_loader(void); /* the loader's own code; empty under musl, where it is part of the C library */
/* Removes one of the probe's exports, so that libraries that are loaded later bind as they would without the probe. */
void loaded_withdraw(const char *name);
