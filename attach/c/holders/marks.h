/* A set of objects, as one bit for every 16 bytes. Only the stretches of memory that have a member take room. */
#pragma once
#include "walk/base.h"

#define GRAIN 16u /* no object is smaller */
#define STRETCH 65536u

struct stretch {
    u64 start;
    u64 bits[STRETCH / GRAIN / 64];
};

struct marks {
    struct table numbers; /* from a stretch's start to its index, plus one */
    struct buffer stretches; /* struct stretch */
    u32 last; /* the index of the one that was used last, plus one */
};

bool marks_have(struct marks *marks, u64 address);
bool marks_cover(struct marks *marks, u64 address); /* whether the address's stretch takes room already */
void marks_add(struct marks *marks, u64 address);
void marks_remove(struct marks *marks, u64 address);
/* Puts the stretches in order of address, and returns their count. The set can then only be read, and cleared. */
size_t marks_sort(struct marks *marks);
void marks_clear(struct marks *marks);
