#include "counting.h"

#include <math.h>

#define PAGE_LIFETIME (250 * MILLISECOND)
#define GIANT_SIZE (64 << 10)
#define GIANT_ENTRIES 1024
#define MAX_SCOUTING_DEPTH 32

bool search_goes_on(struct search *search) {
    if (++search->work % 256 == 0) {
        u64 time = now();
        search->is_over |= time > __atomic_load_n(&search->deadline, __ATOMIC_RELAXED);
        if (time > search->next_expiry) {
            search->objects.pages.expired = search->objects.pages.fetches;
            search->next_expiry = time + PAGE_LIFETIME;
        }
    }
    return !search->is_over;
}

static struct reference reference_from(const struct search *search, const struct entry *from, u64 label) {
    return (struct reference){mix(path_at(&search->paths, from->path)->signature, label), from->path, from->unit,
                              from->chance};
}

static bool has_references(const struct shape *shape) {
    u32 leaves =
        1 << KIND_PLAIN | 1 << KIND_SIZED | 1 << KIND_STR | 1 << KIND_INT | 1 << KIND_BYTEARRAY | 1 << KIND_ARRAY;
    return shape->field_count || shape->dict_mode || !(leaves >> shape->kind & 1);
}

static bool read_object(struct search *search, u64 address, u32 mode, struct object *object) {
    return object_identify(&search->objects, address, mode & FOLLOW_GUESS, object) &&
           object_measure(&search->objects, address, object);
}

static void note_giant(struct search *search, u64 address, bool is_sure) {
    if (is_sure)
        marks_add(search->scout ? &search->ways : &search->sure_giants, address);
    search->giants++;
    search->unsure_giants += !marks_have(&search->sure_giants, address);
}

static struct entry charge(struct search *search, const struct entry *from, u64 address, u64 label,
                           const struct object *object) {
    bool is_on_a_way = marks_have(&search->ways, address);
    double chance = is_on_a_way ? 1
                                : sharing_chance(&search->sharing, reference_from(search, from, label), address,
                                                 object->references);
    u32 path = paths_step(&search->paths, from->path, label, shape_at(&search->objects, object->shape)->name);
    bool is_contested = table_find(&search->spared_paths, path_at(&search->paths, path)->signature, 0);
    struct entry entry = {.address = address,
                          .rank = 63 - __builtin_clzll((u64)fmin(object->size / chance, 0x1p62) | 1),
                          .is_spared = object->entries >= LARGE || is_on_a_way || is_contested,
                          .path = path,
                          .shape = object->shape,
                          .chance = chance,
                          .unit = chance < 1 ? from->unit : 0};
    paths_charge(&search->paths, path, object->size, label != LABEL_NONE, chance, entry.unit);
    if (object->size >= GIANT_SIZE || object->entries >= GIANT_ENTRIES)
        note_giant(search, address, chance == 1);
    search->objects_read++;
    search->objects_found += 1 / chance;
    search->padding += object->padding / chance;
    if (chance > from->chance || (from->unit && object->references > 1 && sharing_is_full(&search->sharing)))
        search->shared_bytes += object->size / chance;
    return entry;
}

bool count_object(struct search *search, const struct entry *from, u64 address, u64 label, u32 mode,
                  struct entry *entry) {
    struct objects *objects = &search->objects;
    struct entry holder = *from;
    mode |= from->mode & FOLLOW_SEALED;
    label = mode & FOLLOW_SEALED ? LABEL_NONE : label;
    while (address && search_goes_on(search)) {
        if (address % 8 == 0 && marks_have(&search->counted, address)) {
            /* An lru_cache's links are reused. Two that lead to an object with one reference have missed another. */
            if (label == LABEL_INNER && !(mode & FOLLOW_GUESS) && !objects->pages.distrusted) {
                bool had_failed = objects->pages.has_failed;
                search->changed += references_to(objects, address) <= 1;
                objects->pages.has_failed = had_failed;
            }
            sharing_note_repeat(&search->sharing, reference_from(search, &holder, label), address);
            return false;
        }
        struct object object;
        bool had_failed = objects->pages.has_failed, is_read = read_object(search, address, mode, &object);
        objects->pages.has_failed = had_failed;
        search->failures += !is_read && !(mode & FOLLOW_GUESS);
        const struct shape *shape = is_read ? shape_at(objects, object.shape) : NULL;
        if (!shape || (shape->kind == KIND_CLASS && mode & FOLLOW_SEALED))
            return false;
        marks_add(&search->counted, address);
        if (shape->kind != KIND_CELL) {
            *entry = charge(search, &holder, address, label, &object);
            entry->mode = mode & ~FOLLOW_GUESS;
            return has_references(shape);
        }
        holder = charge(search, &holder, address, LABEL_NONE, &object); /* a cell is no step of a path */
        address = word_at(&objects->pages, address + objects->layout.cell_value);
    }
    return false;
}

void follow(struct search *search, const struct entry *from, u64 address, u64 label, u32 mode) {
    struct entry entry;
    u64 giants = search->giants;
    if (!count_object(search, from, address, label, mode, &entry))
        return;
    if (!search->scout || search->giants != giants || search->scouting_depth >= MAX_SCOUTING_DEPTH) {
        frontier_add(&search->frontier, &search->paths, entry);
        return;
    }
    search->scouting_depth++;
    search->scout(search, &entry);
    search->scouting_depth--;
    if (search->giants != giants)
        marks_add(&search->ways, entry.address);
}

void follow_later(struct search *search, const struct entry *from, u64 address, u64 label) {
    struct pile *pile = &search->piles[label == LABEL_VALUES];
    if (search->scouting_depth) { /* a pile may be being counted */
        follow(search, from, address, label, 0);
        return;
    }
    if (pile->marks.stretches.size && pile->label != label)
        piles_count(search);
    /* A damaged container must not make a pile cover memory that is not there. */
    bool is_plain = !from->unit && !(from->mode & FOLLOW_SEALED) && address % GRAIN == 0;
    if (is_plain &&
        (marks_cover(&pile->marks, address) || pages_are_writable(&search->objects.pages, address, GRAIN))) {
        pile->label = label;
        search->piled_path = from->path;
        marks_add(&pile->marks, address);
    } else {
        follow(search, from, address, label, 0);
    }
}

/* One read fetches each run of pages that have a member. */
static void expect_pages(struct search *search, const struct stretch *stretch) {
    const u64 words = PAGE / GRAIN / 64, count = STRETCH / PAGE;
    for (u64 page = 0, run = 0; page <= count; page++) {
        u64 bits = 0;
        for (u64 i = 0; page < count && i < words; i++)
            bits |= stretch->bits[page * words + i];
        if (!bits && run > 1)
            pages_expect(&search->objects.pages, stretch->start / PAGE + page - run, run);
        run = bits ? run + 1 : 0;
    }
}

static void count_member(struct search *search, const struct entry *from, u64 address, u64 label) {
    struct pages *pages = &search->objects.pages;
    search->failures = 0;
    follow(search, from, address, label, 0);
    if (search->failures) {
        u64 distrusted = pages->distrusted;
        pages->distrusted = pages->fetches;
        search->failures = 0;
        follow(search, from, address, label, 0);
        search->changed += search->failures;
        pages->distrusted = distrusted;
    }
}

void piles_count(struct search *search) {
    const struct entry from = {.path = search->piled_path, .chance = 1};
    u64 failures = search->failures;
    for (struct pile *pile = search->piles; pile < search->piles + 2; pile++) {
        if (!pile->marks.stretches.size)
            continue;
        size_t count = marks_sort(&pile->marks);
        const struct stretch *all = (const struct stretch *)pile->marks.stretches.data;
        for (const struct stretch *each = all; each < all + count && !search->is_over; each++) {
            expect_pages(search, each);
            for (u64 i = 0; i < STRETCH / GRAIN / 64; i++)
                for (u64 bits = each->bits[i]; bits; bits &= bits - 1)
                    count_member(search, &from, each->start + (64 * i + __builtin_ctzll(bits)) * GRAIN, pile->label);
        }
        marks_clear(&pile->marks);
    }
    search->failures = failures;
}
