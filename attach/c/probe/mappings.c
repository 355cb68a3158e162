#include "mappings.h"

#include <string.h>

#include "blocks.h"
#include "live.h"
#include "resident.h"

#define MAX_PIECES 65536 /* the kernel's own limit, by default */
#define MAX_MAPPED_SIZE (256ull << 30) /* counting takes time for each page, even for those that were never touched */
#define SHORTEST_GAP (2 * MILLISECOND)
#define GROWTH_PART 32 /* pages are counted whenever the heap may have grown by this part beyond its peak */

/* What is left of a mapping. `entry` is NULL if it was not sampled. */
struct piece {
    u64 start, end;
    struct entry *entry;
};

/* The highest come first, because the kernel hands out addresses downwards. */
static struct buffer pieces;
static struct allowance for_routine = {.share = 400}, for_growth = {.share = 25, .credit = SECOND};
static struct usage measured; /* when the pages were last counted */

static struct piece *piece_at(size_t index) {
    return (struct piece *)pieces.data + index;
}

static size_t piece_count(void) {
    return pieces.size / sizeof(struct piece);
}

static size_t first_starting_below(u64 address) {
    size_t low = 0, high = piece_count();
    while (low < high) {
        size_t middle = (low + high) / 2;
        piece_at(middle)->start < address ? (high = middle) : (low = middle + 1);
    }
    return low;
}

static void insert(size_t index, struct piece piece) {
    size_t after = pieces.size - index * sizeof piece;
    buffer_extend(&pieces, sizeof piece);
    memmove(piece_at(index + 1), piece_at(index), after);
    *piece_at(index) = piece;
}

static void set_resident(struct entry *entry, u64 resident) {
    struct entry *total = entry_at(entry->total);
    if (total && resident > entry->block_size)
        total->bytes += entry->objects * (resident - entry->block_size);
    if (resident != entry->block_size)
        live_resize(entry, resident, entry->objects);
}

static void set_range(struct piece *piece, u64 start, u64 end) {
    piece->start = start;
    piece->end = end;
    if (piece->entry) {
        header->mapped_size += end - start - piece->entry->extent;
        piece->entry->key = start;
        piece->entry->extent = end - start;
    }
}

/* Makes two pieces of one. The one with the higher addresses keeps the index. */
static void split(size_t index, u64 address) {
    struct piece whole = *piece_at(index), low = {whole.start, address, NULL};
    insert(index + 1, low);
    set_range(piece_at(index), address, whole.end);
    if (!whole.entry)
        return;
    bool is_low_smaller = address - whole.start < whole.end - address;
    u64 known = whole.entry->block_size;
    u64 counted = is_low_smaller ? resident_in(whole.start, address) : resident_in(address, whole.end);
    u64 rest = known - MIN(counted, known);
    struct entry *entry = piece_at(index + 1)->entry =
        live_new(whole.start, whole.entry->length, is_low_smaller ? counted : rest);
    if (entry) {
        entry_copy(entry, whole.entry);
        entry->extent = 0;
        entry->block_size = is_low_smaller ? counted : rest;
        set_range(piece_at(index + 1), low.start, low.end);
        live_add(entry);
    }
    live_resize(whole.entry, is_low_smaller ? rest : counted, whole.entry->objects);
}

/* Pages may have been touched since they were counted. Before they go, they may have made a peak. */
static u64 count_leaving(struct entry *entry, u64 start, u64 end) {
    u64 leaving = resident_in(start, end);
    set_resident(entry, MAX(leaving, entry->block_size));
    live_note_peak();
    return leaving;
}

static void discard(u64 start, u64 end) {
    for (size_t i = first_starting_below(end); i < piece_count() && piece_at(i)->end > start; i++) {
        struct piece piece = *piece_at(i);
        if (piece.entry) {
            u64 leaving = count_leaving(piece.entry, MAX(start, piece.start), MIN(end, piece.end));
            set_resident(piece.entry, piece.entry->block_size - leaving);
        }
    }
}

struct cutting mappings_cut(u64 start, u64 end, enum cut how) {
    struct cutting cutting = {0};
    if (how == DISCARDED) {
        discard(start, end);
        return cutting;
    }
    size_t first = first_starting_below(end);
    if (first == piece_count() || piece_at(first)->end <= start)
        return cutting;
    if (piece_at(first)->end > end)
        split(first++, end);
    size_t last = first;
    while (last + 1 < piece_count() && piece_at(last + 1)->end > start)
        last++;
    if (piece_at(last)->start < start)
        split(last, start);
    for (size_t i = first; how == UNMAPPED && i <= last; i++)
        if (piece_at(i)->entry)
            count_leaving(piece_at(i)->entry, piece_at(i)->start, piece_at(i)->end);
    for (size_t i = first; i <= last; i++) {
        struct entry *entry = piece_at(i)->entry;
        if (entry) {
            cutting.resident += entry->block_size;
            header->mapped_size -= entry->extent;
            live_remove(entry);
        }
    }
    memmove(piece_at(first), piece_at(last + 1), (piece_count() - last - 1) * sizeof(struct piece));
    pieces.size -= (last + 1 - first) * sizeof(struct piece);
    cutting.was_known = true;
    return cutting;
}

void mappings_add(u64 start, u64 end, u64 resident, void *thread_state) {
    mappings_cut(start, end, MOVED); /* an earlier mapping here may have been unmapped without the hooks */
    u64 length = end - start;
    if (piece_count() >= MAX_PIECES || header->mapped_size + length > MAX_MAPPED_SIZE) {
        header->unseen |= UNSEEN_MAPPINGS;
        return;
    }
    struct piece piece = {start, end, NULL};
    if (length < countdown)
        countdown -= length;
    else if (blocks_draw(length))
        piece.entry = blocks_take(start, length, MIN(resident, length), true, thread_state);
    header->mapped_size += piece.entry ? length : 0;
    insert(first_starting_below(end), piece);
}

void mappings_measure(void) {
    for (size_t i = 0; i < piece_count(); i++)
        if (piece_at(i)->entry)
            set_resident(piece_at(i)->entry, resident_in(piece_at(i)->start, piece_at(i)->end));
    live_note_peak();
    header->measured = now();
}

void mappings_measure_if_due(void) {
    u64 time = now();
    if (time < header->looked + SHORTEST_GAP)
        return;
    header->looked = time;
    /* Neither sign is enough. An earlier peak hides the first, and a huge page takes only one fault. */
    struct usage usage = resident_usage();
    bool has_grown = (usage.highest > measured.highest + measured.highest / GROWTH_PART ||
                      header->live + usage.faulted - measured.faulted > header->peak + header->peak / GROWTH_PART) &&
                     allowance_has_room(&for_growth, time);
    if (!header->mapped_size || !(has_grown || allowance_has_room(&for_routine, time)))
        return;
    mappings_measure();
    measured = usage;
    allowance_charge(has_grown ? &for_growth : &for_routine, time);
}

void mappings_forget(void) {
    pieces.size = 0;
}
