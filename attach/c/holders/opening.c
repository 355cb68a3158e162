#include "opening.h"

#include <stdlib.h>

#define ATTEMPTS 3
#define MAX_CATCH_UPS 16
#define MAX_PAUSES 20 /* for dicts to finish rebuilding their tables */
#define BATCH 1024 /* entries of a table that are read at once */
#define MAX_FAILURES 4096 /* in one object, which is then taken to be damaged */
#define MAX_ATTRIBUTES 256 /* more names than this, in an instance, are data */
#define MAX_GLOBALS 65536

/* An array of entries. The pointer to it is at `anchor`, or that is 0 if it is a part of its object. */
struct table_view {
    u64 anchor, pointer, first, count, stride;
    u64 done;
    u64 *batch; /* not on the stack, which scouting fills with many views */
};

/* Reads the next entries and returns their count. A long table may be freed while it is read, as when it grows. */
static u64 next_batch(struct search *search, struct table_view *view) {
    struct pages *pages = &search->objects.pages;
    u64 count = MIN(view->count - view->done, (u64)BATCH), address = view->first + view->done * view->stride, pointer;
    if (!count || pages->has_failed || search->failures > MAX_FAILURES || search->is_over)
        return 0;
    search->work |= view->count > BATCH ? 255 : 0; /* a table of empty slots must not keep us from the clock */
    search_goes_on(search);
    if (view->count <= BATCH)
        pages_read(pages, address, view->batch, count * view->stride);
    else if (pages_bypass(pages, address, view->batch, count * view->stride) && view->anchor)
        pages->has_failed |= !pages_bypass(pages, view->anchor, &pointer, 8) || pointer != view->pointer;
    view->done += count;
    return pages->has_failed ? 0 : count;
}

static struct table_view view_table(u64 anchor, u64 pointer, u64 first, u64 count, u64 stride) {
    return (struct table_view){anchor, pointer, first, count, stride, 0, resize(NULL, MIN(count, (u64)BATCH) * stride)};
}

static void follow_entry(struct search *search, const struct entry *from, u64 address, u64 label) {
    if (address && from->is_spared)
        follow_later(search, from, address, label);
    else
        follow(search, from, address, label, 0);
}

/* A stride of 16 is a set's, in which a removed item has the hash -1. */
static void open_items(struct search *search, const struct entry *from, u64 anchor, u64 first, u64 count, u64 stride) {
    struct table_view view = view_table(anchor, first, first, count, stride);
    for (u64 read; (read = next_batch(search, &view));)
        for (const u64 *item = view.batch; read--; item += stride / 8)
            if (stride == 8 || item[1] != ~0ull)
                follow_entry(search, from, *item, LABEL_ITEMS);
    free(view.batch);
}

static void open_deque(struct search *search, const struct entry *from) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    u64 block = word_at(pages, from->address + layout->deque_first_block), room = layout->deque_block_size / 8 - 2;
    u64 index = word_at(pages, from->address + layout->deque_first_index);
    u64 left = word_at(pages, from->address + layout->object_size);
    pages->has_failed |= index > room || 8 * left > 2 * pages->writable;
    for (; left && !pages->has_failed && search->failures <= MAX_FAILURES && !search->is_over; index = 0) {
        u64 count = MIN(left, room - index);
        open_items(search, from, 0, block + 8 + 8 * index, count, 8);
        left -= count;
        block = word_at(pages, block + layout->deque_block_size - 8);
    }
}

static void follow_pair(struct search *search, const struct entry *from, u64 key, u64 value, bool has_names) {
    u32 name = has_names ? name_of(&search->objects, key, true) : 0;
    if (name) {
        follow(search, from, value, label_of(FORM_ATTRIBUTE, name, 0), 0);
    } else if (from->mode & FOLLOW_BY_THREAD) {
        follow(search, from, value, LABEL_THREADS, FOLLOW_NAMESPACE);
    } else {
        follow_entry(search, from, key, LABEL_KEYS);
        follow_entry(search, from, value, LABEL_VALUES);
    }
    if (name && from->mode & FOLLOW_GLOBALS)
        follow(search, from, key, LABEL_NONE, 0);
}

/* A busy cache loses entries at the start of its table and gains them at the end, beyond the count that was read
 * earlier. If fewer were found than the dict has, this extends the view by as many as are missing. */
static bool catch_up(struct search *search, struct table_view *view, const struct keys *keys, u64 found) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    u64 used, count, room = (view->pointer + keys->size - keys->first) / keys->stride;
    if (pages->has_failed || view->done < view->count ||
        !pages_bypass(pages, view->anchor - layout->dict_keys + layout->dict_used, &used, 8) || found >= used ||
        !pages_bypass(pages, view->pointer + layout->keys_count, &count, 8))
        return false;
    if (count <= view->count || count > room) { /* the table has been rebuilt at the same address */
        search->failures += MIN(used - found, view->count);
        return false;
    }
    view->count = MIN(count, view->count + used - found);
    return true;
}

/* `values` is 0 unless the keys are shared. */
static void open_pairs(struct search *search, const struct entry *from, u64 anchor, u64 table, u64 values, u32 mode) {
    struct objects *objects = &search->objects;
    struct keys keys;
    if (!keys_read(objects, table, &keys))
        return;
    if (values && objects->layout.values_capacity != ABSENT_FIELD)
        keys.count = MIN(keys.count, number_at(&objects->pages, values + objects->layout.values_capacity, 1));
    bool has_names = keys.count <= (mode & FOLLOW_GLOBALS ? MAX_GLOBALS : mode & FOLLOW_NAMESPACE ? MAX_ATTRIBUTES : 0);
    struct table_view view = view_table(anchor, table, keys.first, keys.count, keys.stride);
    u64 index = 0, found = 0, rounds = 0;
    do
        for (u64 read; (read = next_batch(search, &view));)
            for (const u64 *pair = view.batch + keys.stride / 8 - 2; read--; pair += keys.stride / 8, index++) {
                u64 value =
                    values ? word_at(&objects->pages, values + objects->layout.values_items + 8 * index) : pair[1];
                found += pair[0] && value;
                if (pair[0] && value)
                    follow_pair(search, from, pair[0], value, has_names);
            }
    while (!values && keys.count > BATCH && ++rounds < MAX_CATCH_UPS && catch_up(search, &view, &keys, found));
    if (!values && keys.count <= BATCH) {
        u64 used = word_at(&objects->pages, anchor - objects->layout.dict_keys + objects->layout.dict_used);
        objects->has_met_rebuilding |= found + 1 < used;
        search->failures += found < used ? MIN(used - found, objects->pages.writable / 16) : 0;
    }
    free(view.batch);
}

static void open_dict(struct search *search, const struct entry *from) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    u64 anchor = from->address + layout->dict_keys, values = word_at(pages, from->address + layout->dict_values);
    open_pairs(search, from, anchor, word_at(pages, anchor), values, from->mode);
}

/* An object's dict is opened with it, so that paths are as long whether or not CPython has made that dict. */
static void open_attributes(struct search *search, const struct entry *from, const struct shape *shape) {
    struct entry entry;
    u64 values, dict = object_dict(&search->objects, from->address, shape, &values);
    if (values)
        open_pairs(search, from, 0, shape->shared_keys, values, FOLLOW_NAMESPACE);
    else if (count_object(search, from, dict, LABEL_NONE, shape->dict_mode, &entry))
        open_object(search, &entry);
}

static void open_context_node(struct search *search, const struct entry *from, const struct shape *shape) {
    struct objects *objects = &search->objects;
    u64 count = MIN(object_item_count(objects, from->address, shape), (u64)BATCH);
    for (u64 at = from->address + shape->basic; count >= 2; at += 16, count -= 2) {
        u64 variable = word_at(&objects->pages, at);
        u32 name =
            variable ? name_of(objects, word_at(&objects->pages, variable + objects->layout.var_name), false) : 0;
        u64 label = name ? label_of(FORM_ATTRIBUTE, name, 0) : variable ? LABEL_VALUES : LABEL_NONE;
        follow(search, from, word_at(&objects->pages, at + 8), label, 0);
    }
}

static void open_closure(struct search *search, const struct entry *from) {
    struct objects *objects = &search->objects;
    struct entry cells;
    u64 tuple = word_at(&objects->pages, from->address + objects->layout.function_closure);
    if (!tuple)
        return;
    /* If another attempt has counted the tuple, or another function has, its cells are followed all the same. */
    if (!count_object(search, from, tuple, LABEL_NONE, 0, &cells))
        cells = *from;
    u64 code = word_at(&objects->pages, from->address + objects->layout.function_code);
    u64 names = code_variable_count(objects, code),
        count = word_at(&objects->pages, tuple + objects->layout.object_size);
    objects->pages.has_failed |= count > names;
    for (u64 i = 0; i < count && !objects->pages.has_failed; i++) { /* free variables come last */
        u32 name = name_of(objects, code_variable(objects, code, names - count + i), false);
        u64 cell = word_at(&objects->pages, tuple + objects->layout.tuple_items + 8 * i);
        follow(search, &cells, cell, label_of(FORM_CLOSURE, name, 0), 0);
    }
}

/* A running frame may not have saved the depth of its value stack, and this is then out of range or out of date. */
static u64 stack_depth(struct objects *objects, u64 frame, u64 variables) {
    const struct heap_layout *layout = &objects->layout;
    if (layout->frame_stack_top != ABSENT_FIELD)
        return (word_at(&objects->pages, frame + layout->frame_stack_top) - frame - layout->frame_locals) / 8 -
               variables;
    u64 count = number_at(&objects->pages, frame + layout->frame_stack_count, 4);
    return layout->frame_stack_base == ABSENT_FIELD ? count - variables : count;
}

static void open_frame(struct search *search, const struct entry *from, u64 frame) {
    struct objects *objects = &search->objects;
    u64 code = word_at(&objects->pages, frame + objects->layout.frame_code) & ~REFERENCE_TAGS;
    u64 variables = code_variable_count(objects, code), depth = stack_depth(objects, frame, variables);
    u32 function = name_of(objects, word_at(&objects->pages, code + objects->layout.code_name), false);
    if (depth > MIN(number_at(&objects->pages, code + objects->layout.code_stack_size, 4), (u64)BATCH))
        depth = 0;
    for (u64 i = 0; i < variables + depth && !objects->pages.has_failed; i++) {
        u64 slot = word_at(&objects->pages, frame + objects->layout.frame_locals + 8 * i);
        if (slot <= REFERENCE_TAGS || (slot & REFERENCE_TAGS) == REFERENCE_TAGS) /* it is empty, or has a number */
            continue;
        u32 name = i < variables ? name_of(objects, code_variable(objects, code, i), false) : 0;
        follow(search, from, slot & ~REFERENCE_TAGS, label_of(FORM_VARIABLE, name, function),
               i < variables ? 0 : FOLLOW_GUESS);
    }
}

static void open_generator(struct search *search, const struct entry *from) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    struct entry own;
    if (layout->generator_state == ABSENT_FIELD) {
        u64 frame = word_at(pages, from->address + layout->generator_frame);
        if (frame)
            open_frame(search, count_object(search, from, frame, LABEL_NONE, 0, &own) ? &own : from, frame);
    } else if ((int8_t)number_at(pages, from->address + layout->generator_state, 1) <= (i64)layout->state_executing) {
        open_frame(search, from, from->address + layout->generator_frame);
    }
}

/* A frame that still runs is left to its thread, so that its variables are not found under a passing traceback. */
static void open_frame_object(struct search *search, const struct entry *from, const struct shape *shape) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    u64 frame = from->address;
    bool has_ended;
    if (layout->frame_of_object != ABSENT_FIELD) {
        frame = word_at(pages, from->address + layout->frame_of_object);
        has_ended = frame - from->address < shape->basic;
    } else if (layout->frame_state != ABSENT_FIELD) {
        has_ended = number_at(pages, frame + layout->frame_state, 1) != layout->state_executing;
    } else {
        has_ended = !number_at(pages, frame + layout->frame_executing, 1);
    }
    if (has_ended) {
        open_frame(search, from, frame);
        follow(search, from, word_at(pages, from->address + layout->frame_object_previous), LABEL_NONE, 0);
    }
}

/* Only a parked greenlet has a frame of its own. A running one's frames are its thread's. */
static void open_greenlet(struct search *search, const struct entry *from) {
    const struct heap_layout *layout = &search->objects.layout;
    struct pages *pages = &search->objects.pages;
    u64 state = word_at(pages, from->address + layout->greenlet_state);
    if (!state || word_at(pages, state + layout->greenlet_object) != from->address)
        return;
    u64 frame = word_at(pages, state + layout->greenlet_frame);
    if (!frame || word_at(pages, frame + layout->object_type) != layout->frame_type)
        return;
    frame = layout->frame_of_object == ABSENT_FIELD ? frame : word_at(pages, frame + layout->frame_of_object);
    for (int depth = 0; frame && depth < MAX_DEPTH && !pages->has_failed && search_goes_on(search); depth++) {
        if (layout->owner_shim == ABSENT_FIELD || number_at(pages, frame + layout->frame_owner, 1) < layout->owner_shim)
            open_frame(search, from, frame);
        frame = word_at(pages, frame + layout->frame_previous);
    }
}

static void open_contents(struct search *search, const struct entry *from, const struct shape *shape) {
    struct objects *objects = &search->objects;
    const struct heap_layout *layout = &objects->layout;
    struct pages *pages = &objects->pages;
    u64 address = from->address, anchor = address + shape->items, data, size;
    bool has_objects;
    switch (shape->kind) {
    case KIND_TUPLE:
        open_items(search, from, 0, address + layout->tuple_items, object_item_count(objects, address, shape), 8);
        break;
    case KIND_LIST:
    case KIND_RING:
        size = word_at(pages, address + (shape->kind == KIND_LIST ? layout->object_size : shape->allocated));
        pages->has_failed |= size && size > word_at(pages, address + shape->allocated);
        open_items(search, from, anchor, word_at(pages, anchor), size, 8);
        break;
    case KIND_SET:
        anchor = address + layout->set_table;
        open_items(search, from, anchor, word_at(pages, anchor), word_at(pages, address + layout->set_mask) + 1, 16);
        break;
    case KIND_NDARRAY:
        size = ndarray_bytes(objects, address, &data, &has_objects);
        open_items(search, from, 0, data, has_objects ? size / 8 : 0, 8);
        break;
    case KIND_DICT:
        open_dict(search, from);
        break;
    case KIND_DEQUE:
        open_deque(search, from);
        break;
    case KIND_PAIRS:
        open_context_node(search, from, shape);
        break;
    case KIND_FUNCTION:
        open_closure(search, from);
        break;
    case KIND_GENERATOR:
        open_generator(search, from);
        break;
    case KIND_GREENLET:
        open_greenlet(search, from);
        break;
    case KIND_FRAME:
        open_frame_object(search, from, shape);
        break;
    }
}

static void open_once(struct search *search, const struct entry *from) {
    struct objects *objects = &search->objects;
    struct object object;
    if (!object_identify(objects, from->address, false, &object) || object.shape != from->shape) {
        search->failures++;
        return;
    }
    const struct shape shape = *shape_at(objects, from->shape); /* a copy, as each new type may move the shapes */
    /* A namespace's own attributes are left out, since a chain of such dicts would make this recurse without end. */
    if (shape.dict_mode && !(from->mode & (FOLLOW_NAMESPACE | FOLLOW_GLOBALS)))
        open_attributes(search, from, &shape);
    for (u64 i = 0; i < shape.field_count; i++) {
        struct field field = ((const struct field *)objects->fields.data)[shape.first_field + i];
        follow(search, from, word_at(&objects->pages, from->address + field.offset), field.label, field.mode);
    }
    open_contents(search, from, &shape);
}

void open_object(struct search *search, const struct entry *entry) {
    struct pages *pages = &search->objects.pages;
    u64 failures = search->failures, distrusted = pages->distrusted;
    bool had_failed = pages->has_failed;
    int attempts = entry->is_spared || search->changed < MAX_FAILURES ? ATTEMPTS : 1; /* wide damage does not mend */
    for (int attempt = 0; attempt < attempts && (!attempt || search->failures); attempt++) {
        if (attempt && search->objects.has_met_rebuilding && search->pauses++ < MAX_PAUSES)
            nanosleep(&(struct timespec){0, (attempt == 1 ? 3 : 30) * MILLISECOND}, NULL);
        search->objects.has_met_rebuilding = false;
        pages->distrusted = attempt ? pages->fetches : distrusted;
        pages->has_failed = false;
        search->failures = 0;
        open_once(search, entry);
        search->failures += pages->has_failed;
    }
    search->changed += search->failures;
    search->failures = failures;
    pages->distrusted = distrusted;
    pages->has_failed = had_failed;
}
