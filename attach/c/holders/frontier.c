#include "frontier.h"

#include <math.h>
#include <stdlib.h>

#define MAX_FRONTIER 1200000u
#define FIRST_WATERMARK 131072u
#define LEAST_SAMPLE 32u

static void begin_level(struct frontier *frontier) {
    frontier->level++;
    frontier->next.size = 0;
    frontier->limit = MIN(frontier->sample_size, MAX_FRONTIER);
    frontier->watermark = MIN(MAX(2 * frontier->limit, FIRST_WATERMARK), MAX_FRONTIER);
    frontier->is_crowded = frontier->is_full = false;
}

void frontier_start(struct frontier *frontier, u64 sample_size) {
    *frontier = (struct frontier){.next = frontier->next, .sample_size = sample_size};
    begin_level(frontier);
}

/* Addresses come in arithmetic series, and `mix` alone would leave a pattern in them. */
static u64 hash_of(u64 address) {
    u64 hash = (address ^ address >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

static bool is_spared(const struct frontier *frontier, const struct entry *entry) {
    return entry->is_spared && !frontier->is_crowded;
}

/* The entry's chance to be opened is one half to this power. */
static int halvings(const struct frontier *frontier, const struct paths *paths, const struct entry *entry) {
    const struct path *path = path_at(paths, entry->path);
    return path->level != frontier->level || is_spared(frontier, entry) ? 0 : MAX(path->cutoff - (int)entry->rank, 0);
}

static bool is_chosen(const struct frontier *frontier, const struct paths *paths, const struct entry *entry) {
    int needed = halvings(frontier, paths, entry);
    return !needed || __builtin_clzll(hash_of(entry->address) | 1) >= needed;
}

/* Halves the chances in each path that has too many entries. Returns false if none has. */
static bool halve(struct frontier *frontier, struct paths *paths) {
    struct entry *all = (struct entry *)frontier->next.data, *end = all + frontier->next.size / sizeof *all,
                 *kept = all;
    bool is_over = false;
    for (struct entry *each = all; each < end; each++)
        path_at(paths, each->path)->queued += !is_spared(frontier, each);
    for (struct entry *each = all; each < end; each++) {
        struct path *path = path_at(paths, each->path);
        if (path->queued > frontier->limit) {
            path->cutoff = path->level == frontier->level ? path->cutoff + 1 : 1;
            path->level = frontier->level;
            is_over = true;
        }
        path->queued = 0;
        if (is_chosen(frontier, paths, each))
            *kept++ = *each;
    }
    frontier->next.size = (kept - all) * sizeof *all;
    return is_over;
}

static size_t thin(struct frontier *frontier, struct paths *paths) {
    while (frontier->next.size / sizeof(struct entry) > frontier->limit && halve(frontier, paths))
        continue;
    return frontier->next.size / sizeof(struct entry);
}

static void make_room(struct frontier *frontier, struct paths *paths) {
    size_t count;
    while ((count = thin(frontier, paths)) > MAX_FRONTIER / 8 * 7 && !frontier->is_full) {
        frontier->is_full = frontier->is_crowded && frontier->limit <= LEAST_SAMPLE;
        frontier->limit = frontier->is_crowded ? MAX(frontier->limit / 2, LEAST_SAMPLE) : frontier->limit;
        frontier->is_crowded = true;
    }
    frontier->watermark = MIN(MAX(2 * count, frontier->watermark), MAX_FRONTIER);
}

void frontier_add(struct frontier *frontier, struct paths *paths, struct entry entry) {
    if (!is_chosen(frontier, paths, &entry))
        return;
    if (frontier->is_full) {
        frontier->unopened += ldexp(1 / entry.chance, halvings(frontier, paths, &entry));
        return;
    }
    *(struct entry *)buffer_extend(&frontier->next, sizeof entry) = entry;
    if (frontier->next.size >= frontier->watermark * sizeof entry)
        make_room(frontier, paths);
}

static int in_order(const void *a, const void *b) {
    const struct entry *one = a, *other = b;
    if (one->path != other->path)
        return one->path < other->path ? -1 : 1;
    return (one->address > other->address) - (one->address < other->address);
}

size_t frontier_advance(struct frontier *frontier, struct paths *paths, struct buffer *level) {
    size_t count = thin(frontier, paths);
    struct buffer next = frontier->next;
    struct entry *all = (struct entry *)next.data;
    bool is_sorted = true;
    for (size_t i = 0; i < count; i++) {
        int needed = halvings(frontier, paths, &all[i]);
        if (needed) {
            all[i].chance = MAX(ldexpf(all[i].chance, -needed), 0x1p-40f);
            all[i].unit = all[i].unit ?: (u32)hash_of(all[i].address) | 1;
            frontier->has_sampled = true;
        }
        is_sorted &= !i || in_order(&all[i - 1], &all[i]) < 0;
    }
    if (!is_sorted)
        qsort(all, count, sizeof *all, in_order);
    frontier->next = *level;
    *level = next;
    begin_level(frontier);
    return count;
}
