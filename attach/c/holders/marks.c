#include "marks.h"

#include <stdlib.h>
#include <string.h>

static struct stretch *stretch_of(struct marks *marks, u64 address) {
    struct stretch *all = (struct stretch *)marks->stretches.data;
    u64 start = address - address % STRETCH;
    if (!marks->last || all[marks->last - 1].start != start) {
        u32 *number = table_find(&marks->numbers, start, 0);
        if (!number)
            return NULL;
        marks->last = *number;
    }
    return &all[marks->last - 1];
}

static u64 *word_of(struct stretch *stretch, u64 address) {
    return &stretch->bits[address % STRETCH / GRAIN / 64];
}

static u64 bit_of(u64 address) {
    return 1ull << address / GRAIN % 64;
}

bool marks_have(struct marks *marks, u64 address) {
    struct stretch *stretch = stretch_of(marks, address);
    return stretch && *word_of(stretch, address) & bit_of(address);
}

bool marks_cover(struct marks *marks, u64 address) {
    return stretch_of(marks, address);
}

void marks_add(struct marks *marks, u64 address) {
    struct stretch *stretch = stretch_of(marks, address);
    if (!stretch) {
        stretch = memset(buffer_extend(&marks->stretches, sizeof *stretch), 0, sizeof *stretch);
        stretch->start = address - address % STRETCH;
        *table_entry(&marks->numbers, stretch->start, 0) = marks->stretches.size / sizeof *stretch;
    }
    *word_of(stretch, address) |= bit_of(address);
}

void marks_remove(struct marks *marks, u64 address) {
    struct stretch *stretch = stretch_of(marks, address);
    if (stretch)
        *word_of(stretch, address) &= ~bit_of(address);
}

static int by_start(const void *a, const void *b) {
    u64 one = ((const struct stretch *)a)->start, other = ((const struct stretch *)b)->start;
    return (one > other) - (one < other);
}

size_t marks_sort(struct marks *marks) {
    size_t count = marks->stretches.size / sizeof(struct stretch);
    if (count)
        qsort(marks->stretches.data, count, sizeof(struct stretch), by_start);
    return count;
}

void marks_clear(struct marks *marks) {
    table_clear(&marks->numbers);
    free(marks->stretches.data);
    *marks = (struct marks){0};
}
