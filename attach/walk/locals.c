#include "locals.h"

#include <string.h>

#define MAX_LOCALS 64
#define MAX_ITEMS 10
#define MAX_NESTING 3
#define MAX_LOCAL_TEXT 200
#define MAX_LOCAL_VALUES 2000
#define MAX_COPIED_ITEMS 64
#define MAX_COPIED_VALUES 256

static u32 values_left, max_items, max_text;

static u64 index_of(u64 names, struct name *name)
{
    u64 count = MIN(size_of(names), MAX_SCAN);
    if (name->hint < count && str_matches(item(names, TUPLE, name->hint), name))
        return name->hint;
    for (u64 i = 0; i < count && !torn; i++)
        if (str_matches(item(names, TUPLE, i), name))
            return name->hint = i;
    return ABSENT;
}

static u64 slot_value(u64 frame, u64 index)
{
    u64 value = read_word(frame + layout->frame_locals + 8 * index) & ~(u64)REFERENCE_TAGS;
    return value && type_of(value) == layout->cell_type ? read_word(value + layout->cell_value) : value;
}

/* The tuples that name a frame's slots, in order. Before 3.11 there are three, and an argument that
 * is also a cell has an empty slot in the first. */
static int name_tuples(u64 code, u64 *tuples)
{
    u64 fields[] = {layout->code_locals, layout->code_cells, layout->code_free};
    int count = HAS(code_cells) ? 3 : 1;
    for (int i = 0; i < count; i++)
        tuples[i] = read_word(code + fields[i]);
    return count;
}

bool local_named(const struct place *place, struct name *name, u64 *value)
{
    u64 tuples[3], first = 0, index;
    struct known *known = known_of(name);
    bool named = place->identity && place->identity == known->code.identity;
    if ((*value = named ? slot_value(place->frame, known->code.index) : 0))
        return true;
    for (int i = 0, count = name_tuples(place->code, tuples); i < count && !*value; first += size_of(tuples[i++]))
        if ((index = index_of(tuples[i], name)) != ABSENT) {
            named = true;
            *value = slot_value(place->frame, first + index);
            known->code = (typeof(known->code)){torn ? 0 : place->identity, first + index};
        }
    return named;
}

/* Free variables come last among a code object's names. */
u64 closure_value(u64 function, struct name *name)
{
    u64 cells = type_of(function) == layout->function_type ? read_word(function + layout->function_closure) : 0, tuples[3];
    if (!cells)
        return 0;
    int count = name_tuples(read_word(function + layout->function_code), tuples);
    u64 names = tuples[count - 1], cell = 0;
    for (i64 back = 1, last = MIN(MIN(size_of(cells), size_of(names)), MAX_SCAN); back <= last && !cell && !torn; back++)
        cell = str_matches(item(names, TUPLE, -back), name) ? item(cells, TUPLE, -back) : 0;
    return cell ? read_word(cell + layout->cell_value) : 0;
}

static void copy_object(u64 object, int nesting, struct buffer *out);

/* Appends up to max_items items, and says whether there are more. */
static bool copy_items(u64 object, char bracket, int nesting, struct buffer *out)
{
    struct dict dict = {0};
    bool is_set = bracket == 's', is_dict = bracket == '{' && dict_open(object, &dict);
    u64 size = is_dict ? dict.used : is_set ? read_word(object + layout->set_used) : size_of(object), shown = 0;
    u64 slots = is_dict ? dict.count : is_set ? read_word(object + layout->set_mask) + 1 : size;
    for (u64 i = 0; i < MIN(slots, MAX_SCAN) && nesting < MAX_NESTING && shown < max_items && values_left && !torn; i++) {
        u64 entry = is_set ? read_word(object + layout->set_table) + 16 * i : 0;
        u64 value = is_dict ? dict_value(&dict, i) : is_set ? read_word(entry) : item(object, bracket == '(' ? TUPLE : LIST, i);
        if (!value || (is_set && read_word(entry + 8) == UINT64_MAX)) /* a removed item has the hash -1 */
            continue;
        if (is_dict)
            copy_object(dict_key(&dict, i), nesting + 1, out);
        copy_object(value, nesting + 1, out);
        shown++;
    }
    return shown < size;
}

static void copy_object(u64 object, int nesting, struct buffer *out)
{
    values_left -= values_left > 0;
    if (copy_scalar(object, max_text, out))
        return;
    u64 type = type_of(object);
    enum kind kind = kind_of(object);
    char bracket = kind == DICT ? '{' : kind == LIST ? '[' : kind == TUPLE ? '('
                 : type == layout->set_type || type_is_named(type, "frozenset") ? 's' : '<';
    wire_mark(out, bracket);
    if (bracket == '<')
        copy_type_name(object, out);
    else
        wire_mark(out, copy_items(object, bracket, nesting, out) ? '+' : ')');
}

static void copy_frame(const struct place *place, struct buffer *out)
{
    u64 tuples[3], slot = 0, shown = 0;
    for (int i = 0, count = name_tuples(place->code, tuples); i < count; i++)
        for (u64 at = 0; at < size_of(tuples[i]) && slot < MAX_SCAN && shown < MAX_LOCALS && values_left; at++) {
            size_t start = out->size;
            u64 value = slot_value(place->frame, slot++);
            if (value) {
                copy_str(item(tuples[i], TUPLE, at), MAX_LOCAL_TEXT, out);
                copy_object(value, 0, out);
                shown++;
            }
            if (torn) /* another thread is changing it */
                out->size = start;
            torn = false;
        }
    torn = false;
}

void locals_read(u32 depth, struct buffer *out)
{
    values_left = MAX_LOCAL_VALUES;
    max_items = MAX_ITEMS;
    max_text = MAX_LOCAL_TEXT;
    for (u32 i = 0; i < depth && values_left; i++) {
        wire_mark(out, 'f');
        copy_frame(&places[i], out);
    }
}

void locals_copy(u64 object, struct buffer *out)
{
    values_left = MAX_COPIED_VALUES;
    max_items = MAX_COPIED_ITEMS;
    max_text = MAX_LABEL;
    wire_value(out, TAG_COPY, false, 0);
    size_t start = out->size;
    copy_object(object, 0, out);
    u32 size = out->size - start;
    memcpy(out->data + start - sizeof size, &size, sizeof size);
}
