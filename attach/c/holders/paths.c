#include "paths.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PATHS 600000
#define MAX_SAMPLED_PATHS 50000
#define MAX_KEPT_PATHS 30000
#define SAMPLED_PATH_COST 25 /* with its lots, it takes as much room in a profile as this many others */
#define MAX_PATH_DEPTH 64
#define MAX_DESCENDANTS 16384u
#define MAX_BRANCHES 512 /* of a path with many objects, whose attributes may be named after data */

static float *lots_of(struct paths *paths, u32 index) {
    struct path *path = path_at(paths, index);
    if (!path->lots) {
        memset(buffer_extend(&paths->lots, sizeof(float[LOTS])), 0, sizeof(float[LOTS]));
        path->lots = paths->lots.size / sizeof(float[LOTS]);
    }
    return (float *)paths->lots.data + (path->lots - 1) * LOTS;
}

const float *paths_lots(const struct paths *paths, u32 index) {
    u32 lots = path_at(paths, index)->lots;
    return lots ? (float *)paths->lots.data + (lots - 1) * LOTS : NULL;
}

void paths_start(struct paths *paths) {
    buffer_append(&paths->all, &(struct path){0}, sizeof(struct path));
}

void paths_free(struct paths *paths) {
    free(paths->all.data);
    free(paths->lots.data);
    table_clear(&paths->steps);
    *paths = (struct paths){0};
}

static u32 add(struct paths *paths, u32 parent, u64 label, u32 type) {
    struct path path = {.label = label, .parent = parent, .type = type, .depth = path_at(paths, parent)->depth + 1};
    path.signature = mix((u64)path_at(paths, parent)->signature << 32 | type, label);
    path_at(paths, parent)->children++;
    for (u32 at = parent; at; at = path_at(paths, at)->parent)
        path_at(paths, at)->descendants++;
    buffer_append(&paths->all, &path, sizeof path);
    return paths_count(paths) - 1;
}

/* Unrelated containers take the same unnamed steps, so those are compared only back to the last named one. */
static u32 earlier_step(const struct paths *paths, u32 parent, u64 label, u32 type) {
    u32 from = path_at(paths, parent)->type;
    for (u32 at = parent; at; at = path_at(paths, at)->parent) {
        const struct path *path = path_at(paths, at);
        if (path->label == label && path->type == type && path_at(paths, path->parent)->type == from)
            return at;
        if (label >> 60 == FORM_UNNAMED && path->label >> 60 != FORM_UNNAMED)
            break;
    }
    return 0;
}

/* In a tree of many classes, hardly two objects have the same path, and so none would be sampled. A global may begin
 * only so many paths, and what lies further down gets a part of that. Returns the longest path that has used its own.
 */
static u32 full_path(const struct paths *paths, u32 at) {
    for (const struct path *path; (path = path_at(paths, at))->depth >= 2; at = path->parent)
        if (path->descendants >= MAX_DESCENDANTS >> MIN(path->depth - 2, 3))
            return at;
    return 0;
}

static u32 new_step(struct paths *paths, u32 parent, u64 label, u32 type) {
    const struct path *from = path_at(paths, parent);
    if (from->label == LABEL_OTHER && full_path(paths, parent))
        return parent;
    if (paths->steps.count >= MAX_PATHS && parent) {
        paths->is_coarse = true;
        return parent;
    }
    if (from->children >= MAX_BRANCHES && from->objects > 1 && label != LABEL_OTHER)
        return paths_step(paths, parent, LABEL_OTHER, 0);
    u32 path = earlier_step(paths, parent, label, type);
    u32 full = path || label == LABEL_OTHER ? 0 : full_path(paths, parent);
    if (full)
        return paths_step(paths, full, LABEL_OTHER, 0);
    if (!path)
        path = from->depth < MAX_PATH_DEPTH ? add(paths, parent, label, type) : parent;
    return *table_entry(&paths->steps, (u64)parent << 32 | type, label) = path;
}

u32 paths_step(struct paths *paths, u32 parent, u64 label, u32 type) {
    u64 key = (u64)parent << 32 | type;
    if (label == LABEL_NONE)
        return parent;
    if (paths->last.key != key || paths->last.label != label) {
        u32 *known = table_find(&paths->steps, key, label);
        paths->last.path = known ? *known : new_step(paths, parent, label, type);
        paths->last.key = key;
        paths->last.label = label;
    }
    return paths->last.path;
}

void paths_charge(struct paths *paths, u32 index, u64 bytes, u64 objects, double chance, u32 unit) {
    if (chance < 1) {
        bool is_full = paths->lots.size >= MAX_SAMPLED_PATHS * sizeof(float[LOTS]);
        for (; is_full && path_at(paths, index)->parent && !path_at(paths, index)->lots; paths->is_coarse = true)
            index = path_at(paths, index)->parent;
        /* What was nearly sure to be found adds little error, though the lot that it falls in is mere chance. */
        lots_of(paths, index)[unit / 2 % LOTS] += bytes / chance * (chance > 0.5 ? sqrt(2 * (1 - chance)) : 1);
    }
    path_at(paths, index)->bytes += bytes / chance;
    path_at(paths, index)->objects += objects / chance;
}

static void move(struct paths *paths, u32 source, u32 target) {
    struct path *from = path_at(paths, source), *to = path_at(paths, target);
    to->bytes += from->bytes;
    to->objects += from->objects;
    from->is_dropped = true;
    if (!to->lots)
        to->lots = from->lots;
    else if (from->lots)
        for (int lot = 0; lot < LOTS; lot++)
            lots_of(paths, target)[lot] += lots_of(paths, source)[lot];
}

static u32 count_from(const struct paths *paths, const double *totals, u32 count, u64 smallest) {
    u32 kept = 0;
    for (u32 i = 0; i < count; i++)
        kept += totals[i] < smallest ? 0 : path_at(paths, i)->lots ? SAMPLED_PATH_COST : 1;
    return kept;
}

u64 paths_prune(struct paths *paths, u64 smallest) {
    u32 count = paths_count(paths), *remainders = zeroed(count * sizeof *remainders);
    double *totals = zeroed(count * sizeof *totals);
    for (u32 i = count - 1; i; i--) /* a path comes after its parent */
        totals[path_at(paths, i)->parent] += totals[i] += path_at(paths, i)->bytes;
    while (count_from(paths, totals, count, smallest) > MAX_KEPT_PATHS && smallest < 1ull << 62)
        smallest *= 2;
    for (u32 i = count - 1; i; i--) {
        u32 parent = path_at(paths, i)->parent;
        if (totals[i] >= smallest)
            continue;
        if ((!parent || totals[parent] >= smallest) && !remainders[parent])
            remainders[parent] = add(paths, parent, LABEL_SMALLER, 0);
        move(paths, i, remainders[parent] ?: parent);
    }
    free(remainders);
    free(totals);
    return smallest;
}
