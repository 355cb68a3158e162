/* The search for holders, as a shared library. attach/holders/library.py calls these through ctypes. */
#include <stdlib.h>

#include "opening.h"

#define EXPORTED __attribute__((visibility("default")))

struct outcome {
    double objects, padding, changed, unopened, shared_bytes;
    u64 objects_read, shared_objects, unsure_giants, has_sampled, is_coarse, is_over;
};

struct path_report {
    u64 parent, label, type;
    double bytes, objects;
    const float *lots;
};

EXPORTED const char *layout_fields(void) {
    return HEAP_FIELDS(AS_WORD);
}

EXPORTED struct search *open_search(const struct heap_layout *layout, u64 tid, fetcher *fetch, surveyor *survey,
                                    describer *describe) {
    struct search *search = zeroed(sizeof *search);
    search->objects.layout = *layout;
    search->objects.describe = describe;
    search->objects.pages.tid = tid;
    search->objects.pages.fetch = fetch;
    search->objects.pages.survey = survey;
    search->objects.pages.data = resize(NULL, CACHED_PAGES * PAGE);
    search->deadline = ~0ull;
    return search;
}

EXPORTED void close_search(struct search *search) {
    objects_free(&search->objects);
    paths_free(&search->paths);
    marks_clear(&search->counted);
    marks_clear(&search->ways);
    marks_clear(&search->sure_giants);
    sharing_clear(&search->sharing);
    table_clear(&search->spared_paths);
    free(search->objects.pages.data);
    free(search->objects.pages.ranges.data);
    free(search->frontier.next.data);
    free(search);
}

EXPORTED void set_mappings(struct search *search, const struct range *ranges, u64 count) {
    pages_map(&search->objects.pages, ranges, count);
}

/* The time is on the monotonic clock. Any thread may call this. */
EXPORTED void set_deadline(struct search *search, u64 deadline) {
    __atomic_store_n(&search->deadline, deadline, __ATOMIC_RELAXED);
}

/* Forgets what was counted. With `is_informed`, it uses what the last search without that observed of sharing. */
EXPORTED void begin(struct search *search, u64 sample_size, u64 is_informed, u64 is_scouting) {
    paths_free(&search->paths);
    paths_start(&search->paths);
    frontier_start(&search->frontier, sample_size);
    marks_clear(&search->counted);
    if (!is_informed)
        sharing_clear(&search->sharing);
    search->sharing.is_observed = is_informed;
    search->scout = is_scouting ? open_object : NULL;
    search->is_over = false;
    search->unsure_giants = search->objects_read = 0;
    search->objects_found = search->padding = search->changed = search->shared_bytes = 0;
}

/* Keeps the paths that the last search found contested from being sampled again, if they lose between `least` and
 * `most` objects. Returns whether there are new ones. */
EXPORTED u64 spare_contested(struct search *search, u64 least, u64 most) {
    u32 count = paths_count(&search->paths), before = search->spared_paths.count;
    double *lost = zeroed(count * sizeof *lost);
    sharing_count_contested(&search->sharing, lost);
    for (u32 i = 0; i < count; i++)
        for (u32 at = i; at && least <= lost[i] && lost[i] <= most; at = path_at(&search->paths, at)->parent)
            *table_entry(&search->spared_paths, path_at(&search->paths, at)->signature, 0) = 1;
    free(lost);
    return search->spared_paths.count > before;
}

/* Keeps every path from these objects, until they are put back. Each that a path has reached already becomes 0. */
EXPORTED void set_aside(struct search *search, u64 *addresses, u64 count) {
    for (u64 *each = addresses; each < addresses + count; each++) {
        if (*each && !marks_have(&search->counted, *each))
            marks_add(&search->counted, *each);
        else
            *each = 0;
    }
}

/* Python has just read the address, so the object may be newer than any cached page. */
EXPORTED void add_root(struct search *search, u64 address, u64 label, u64 mode) {
    struct pages *pages = &search->objects.pages;
    pages->distrusted = pages->fetches;
    search->failures = 0;
    follow(search, &(struct entry){.chance = 1}, address, label, mode);
    search->changed += search->failures;
    pages->distrusted = 0;
}

/* Makes roots of what was set aside. Any of it may have been freed since, and that is no loss. */
EXPORTED void put_back(struct search *search, const u64 *addresses, u64 count, u64 label) {
    for (const u64 *each = addresses; each < addresses + count; each++) {
        marks_remove(&search->counted, *each);
        follow(search, &(struct entry){.chance = 1}, *each, label, FOLLOW_GUESS);
    }
}

/* Counts all that the roots so far lead to. */
EXPORTED void explore(struct search *search) {
    struct buffer level = {0};
    for (size_t count; (count = frontier_advance(&search->frontier, &search->paths, &level));) {
        const struct entry *all = (const struct entry *)level.data;
        for (size_t i = 0; i < count; i++) {
            if (search_goes_on(search))
                open_object(search, &all[i]);
            else
                search->frontier.unopened += 1 / all[i].chance;
            if (i + 1 == count || all[i + 1].path != all[i].path)
                piles_count(search);
        }
        if (level.capacity > 1 << 20) { /* sorting the next level takes as much again */
            free(level.data);
            level = (struct buffer){0};
        }
    }
    free(level.data);
}

EXPORTED void get_outcome(struct search *search, struct outcome *outcome) {
    *outcome = (struct outcome){search->objects_found,
                                search->padding,
                                search->changed,
                                search->frontier.unopened,
                                search->shared_bytes,
                                search->objects_read,
                                search->sharing.object_numbers.count,
                                search->unsure_giants,
                                search->frontier.has_sampled,
                                search->paths.is_coarse,
                                search->is_over};
}

EXPORTED u64 prune(struct search *search, u64 smallest) {
    return paths_prune(&search->paths, smallest);
}

/* Reports the next path after this one, and returns its index, or 0 at the end. */
EXPORTED u64 next_path(struct search *search, u64 index, struct path_report *report) {
    while (++index < paths_count(&search->paths)) {
        const struct path *path = path_at(&search->paths, index);
        if (!path->is_dropped) {
            *report = (struct path_report){path->parent, path->label,   path->type,
                                           path->bytes,  path->objects, paths_lots(&search->paths, index)};
            return index;
        }
    }
    return 0;
}

EXPORTED const u32 *name_at(struct search *search, u64 number) {
    return (const u32 *)search->objects.names.data + number;
}
