#include "locals.h"

#include <string.h>

#include "attributes.h"
#include "objects.h"

static u64 index_of(struct walker *w, u64 names, struct name *name) {
    u64 count = MIN(size_of(w, names), MAX_SCAN);
    if (name->hint < count && str_matches(w, object_item(w, names, TUPLE, name->hint), name))
        return name->hint;
    for (u64 i = 0; i < count && !w->torn; i++)
        if (str_matches(w, object_item(w, names, TUPLE, i), name))
            return name->hint = i;
    return ABSENT;
}

u64 local_at(struct walker *w, u64 frame, u64 index) {
    u64 value = read_word(w, frame + w->layout->frame_locals + 8 * index) & ~(u64)REFERENCE_TAGS;
    return value && type_of(w, value) == w->layout->cell_type ? GET_WORD(w, value, cell_value) : value;
}

/* Finds the tuples that name a frame's slots, in order, and returns their count. Before 3.11 there are three, and an
 * argument that is also a cell has an empty slot in the first. */
static int name_tuples(struct walker *w, u64 code, u64 *tuples) {
    u64 fields[] = {w->layout->code_locals, w->layout->code_cells, w->layout->code_free};
    int count = HAS(w, code_cells) ? 3 : 1;
    for (int i = 0; i < count; i++)
        tuples[i] = read_word(w, code + fields[i]);
    return count;
}

u64 local_name_at(struct walker *w, u64 code, u64 index) {
    u64 tuples[3];
    for (int i = 0, count = name_tuples(w, code, tuples); i < count; index -= size_of(w, tuples[i++]))
        if (index < size_of(w, tuples[i]))
            return object_item(w, tuples[i], TUPLE, index);
    return 0;
}

u64 value_stack_base(struct walker *w, const struct place *place) {
    return HAS(w, frame_stack_base)
               ? GET_WORD(w, place->frame, frame_stack_base)
               : place->frame + w->layout->frame_locals + 8 * (u64)GET_INT(w, place->code, code_local_count);
}

u32 value_stack_copy(struct walker *w, const struct place *place, u32 most, u64 slots[MAX_STACK_SLOTS]) {
    u32 count = MIN((u32)GET_INT(w, place->code, code_stack_size), MIN(most, MAX_STACK_SLOTS));
    read_bytes(w, value_stack_base(w, place), slots, count * sizeof *slots);
    for (u32 i = 0; i < count; i++)
        snapshot_expect(w, slots[i] &= ~(u64)REFERENCE_TAGS, w->layout->descriptor_method + 8);
    snapshot_fetch_expected(w);
    return count;
}

bool local_named(struct walker *w, const struct place *place, struct name *name, u64 *value) {
    u64 tuples[3], first = 0, index;
    struct name_cache *cache = name_cache(w, name);
    bool named = place->identity && place->identity == cache->code.identity;
    if ((*value = named ? local_at(w, place->frame, cache->code.index) : 0))
        return true;
    for (int i = 0, count = name_tuples(w, place->code, tuples); i < count && !*value; first += size_of(w, tuples[i++]))
        if ((index = index_of(w, tuples[i], name)) != ABSENT) {
            named = true;
            *value = local_at(w, place->frame, first + index);
            cache->code = (typeof(cache->code)){w->torn ? 0 : place->identity, first + index};
        }
    return named;
}

bool local_in_position(struct walker *w, const struct place *place, u64 index, u64 *value) {
    u64 name = local_name_at(w, place->code, index), other;
    *value = name ? local_at(w, place->frame, index) : 0;
    while (name && !*value && HAS(w, code_cells) && ++index < MAX_SCAN &&
           (other = local_name_at(w, place->code, index)))
        *value = other == name ? local_at(w, place->frame, index) : 0;
    return name;
}

/* Free variables come last among a code object's names. */
u64 closure_value(struct walker *w, u64 function, struct name *name) {
    u64 cells = type_of(w, function) == w->layout->function_type ? GET_WORD(w, function, function_closure) : 0,
        tuples[3];
    if (!cells)
        return 0;
    int count = name_tuples(w, GET_WORD(w, function, function_code), tuples);
    u64 names = tuples[count - 1], cell = 0;
    for (i64 back = 1, last = MIN(MIN(size_of(w, cells), size_of(w, names)), MAX_SCAN);
         back <= last && !cell && !w->torn; back++)
        cell = str_matches(w, object_item(w, names, TUPLE, -back), name) ? object_item(w, cells, TUPLE, -back) : 0;
    return cell ? GET_WORD(w, cell, cell_value) : 0;
}

static void copy_object(struct walker *w, u64 object, int nesting, struct buffer *out);

/* Appends up to `max_items` items. Returns whether the container has more. */
static bool copy_items(struct walker *w, u64 object, char bracket, int nesting, struct buffer *out) {
    struct dict dict = {0};
    bool is_set = bracket == 's', is_dict = bracket == '{' && dict_open(w, object, &dict);
    u64 size = is_dict ? dict.used : is_set ? GET_WORD(w, object, set_used) : size_of(w, object), shown = 0;
    u64 slots = is_dict ? dict.count : is_set ? GET_WORD(w, object, set_mask) + 1 : size;
    for (u64 i = 0;
         i < MIN(slots, MAX_SCAN) && nesting < MAX_NESTING && shown < w->max_items && w->values_left && !w->torn; i++) {
        u64 entry = is_set ? GET_WORD(w, object, set_table) + 16 * i : 0;
        u64 value = is_dict  ? dict_value(w, &dict, i)
                    : is_set ? read_word(w, entry)
                             : object_item(w, object, bracket == '(' ? TUPLE : LIST, i);
        if (!value || (is_set && read_word(w, entry + 8) == UINT64_MAX)) /* a removed item has the hash -1 */
            continue;
        if (is_dict)
            copy_object(w, dict_key(w, &dict, i), nesting + 1, out);
        copy_object(w, value, nesting + 1, out);
        shown++;
    }
    return shown < size;
}

static void copy_object(struct walker *w, u64 object, int nesting, struct buffer *out) {
    w->values_left -= w->values_left > 0;
    if (copy_scalar(w, object, w->max_text, out))
        return;
    u64 type = type_of(w, object);
    enum kind kind = kind_of(w, object);
    char bracket = kind == DICT                                                         ? '{'
                   : kind == LIST                                                       ? '['
                   : kind == TUPLE                                                      ? '('
                   : type == w->layout->set_type || type_is_named(w, type, "frozenset") ? 's'
                                                                                        : '<';
    append_punctuation(out, bracket);
    if (bracket == '<')
        copy_class_name(w, type, out);
    else
        append_punctuation(out, copy_items(w, object, bracket, nesting, out) ? '+' : ')');
}

static void copy_frame(struct walker *w, const struct place *place, struct buffer *out) {
    u64 tuples[3], slot = 0, shown = 0;
    for (int i = 0, count = name_tuples(w, place->code, tuples); i < count; i++)
        for (u64 at = 0; at < size_of(w, tuples[i]) && slot < MAX_SCAN && shown < MAX_LOCALS && w->values_left; at++) {
            size_t start = out->size;
            u64 value = local_at(w, place->frame, slot++);
            if (value) {
                copy_str(w, object_item(w, tuples[i], TUPLE, at), MAX_LOCAL_TEXT, out);
                copy_object(w, value, 0, out);
                shown++;
            }
            if (w->torn) /* another thread is changing the value, so this variable is left out */
                out->size = start;
            w->torn = false;
        }
    w->torn = false;
}

void locals_read(struct walker *w, u32 depth, struct buffer *out) {
    w->values_left = MAX_LOCAL_VALUES;
    w->max_items = MAX_ITEMS;
    w->max_text = MAX_LOCAL_TEXT;
    for (u32 i = 0; i < depth && w->values_left; i++) {
        append_punctuation(out, 'f');
        copy_frame(w, &w->places[i], out);
    }
}

void locals_copy(struct walker *w, u64 object, struct buffer *out) {
    w->values_left = MAX_COPIED_VALUES;
    w->max_items = MAX_COPIED_ITEMS;
    w->max_text = MAX_LABEL;
    append_value(out, TAG_COPY, false, 0);
    size_t start = out->size;
    copy_object(w, object, 0, out);
    u32 size = out->size - start;
    memcpy(out->data + start - sizeof size, &size, sizeof size);
}
