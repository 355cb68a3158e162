#include "objects.h"

#include <stdlib.h>

#define FLAG_HEAP_TYPE (1ull << 9)
#define FLAG_TYPE (1ull << 31)
#define MAX_SHAPES 200000
#define MAX_NAMES 400000
#define MAX_NAME_LENGTH 100
#define MAX_LENGTH (1ull << 44)
#define MAX_SLOTS 65536 /* of a frame */
#define LARGEST_POOLED 512 /* larger blocks come from malloc, which keeps a word before each */
#define LOWEST_ADDRESS 0x400000
#define NOT_A_TYPE UINT32_MAX

/* NumPy's public structs, counted from the end of the object's header. They are the same in NumPy 1 and 2. */
enum { NDARRAY_DATA = 0, NDARRAY_RANK = 8, NDARRAY_SHAPE = 16, NDARRAY_STRIDES = 24, NDARRAY_DTYPE = 40 };
enum { NDARRAY_FLAGS = 48, NDARRAY_OWNS_DATA = 4, NDARRAY_MAX_RANK = 64, DTYPE_KIND = 8 };

void objects_free(struct objects *objects) {
    free(objects->shapes.data);
    free(objects->fields.data);
    free(objects->names.data);
    table_clear(&objects->shape_numbers);
    table_clear(&objects->names_by_address);
    table_clear(&objects->names_by_text);
}

/* A freed block keeps its type, but its first word is then 0 or a pointer, whose bits from 33 to 47 are not all 0. */
u32 references_to(struct objects *objects, u64 address) {
    const struct heap_layout *layout = &objects->layout;
    if (layout->object_shared_references == ABSENT_FIELD) {
        u64 word = word_at(&objects->pages, address + layout->object_references);
        return word >> 33 & 0x7fff || word >> 56 ? 0 : MIN(word & 0x1ffffffff, IMMORTAL);
    }
    i64 own = number_at(&objects->pages, address + layout->object_references, 4);
    i64 shared = (i64)word_at(&objects->pages, address + layout->object_shared_references);
    return MIN(MAX(own + (shared >> layout->shared_references_shift), 0), IMMORTAL);
}

static bool may_be_type(struct objects *objects, u64 type, bool is_guess) {
    for (int i = 0; i < 2; i++) { /* its metatype, and then that one's */
        if (type % 8 || (is_guess && !pages_are_writable(&objects->pages, type, objects->layout.type_flags)))
            return false;
        type = word_at(&objects->pages, type + objects->layout.object_type);
        if (is_guess && !pages_are_writable(&objects->pages, type, objects->layout.type_flags))
            return false;
        if (!(word_at(&objects->pages, type + objects->layout.type_flags) & FLAG_TYPE))
            return false;
    }
    return true;
}

static u32 new_shape(struct objects *objects, u64 type, bool is_guess) {
    struct shape shape = {0};
    struct field fields[MAX_FIELDS];
    if (objects->shape_numbers.count >= MAX_SHAPES || !may_be_type(objects, type, is_guess))
        return NOT_A_TYPE;
    if (!objects->describe(type, &shape, fields))
        return *table_entry(&objects->shape_numbers, type, 0) = NOT_A_TYPE;
    shape.type = type;
    shape.first_field = objects->fields.size / sizeof *fields;
    buffer_append(&objects->fields, fields, shape.field_count * sizeof *fields);
    buffer_append(&objects->shapes, &shape, sizeof shape);
    return *table_entry(&objects->shape_numbers, type, 0) = objects->shapes.size / sizeof shape;
}

bool object_identify(struct objects *objects, u64 address, bool is_guess, struct object *object) {
    if (address % 8 || (is_guess && !pages_are_writable(&objects->pages, address, objects->layout.object_header)))
        return false;
    *object = (struct object){.references = references_to(objects, address), .shape = objects->last_shape};
    /* In a program that is loaded at a fixed address, two pointers side by side can look like a count and a type. */
    if (!object->references || (is_guess && object->references >= LOWEST_ADDRESS && object->references < IMMORTAL))
        return false;
    u64 type = word_at(&objects->pages, address + objects->layout.object_type);
    if (objects->shapes.size && shape_at(objects, object->shape)->type == type)
        return true;
    u32 *known = table_find(&objects->shape_numbers, type, 0);
    u32 number = known ? *known : new_shape(objects, type, is_guess);
    if (number == NOT_A_TYPE)
        return false;
    object->shape = objects->last_shape = number - 1;
    return true;
}

static u64 length_at(struct objects *objects, u64 address) {
    u64 length = word_at(&objects->pages, address);
    objects->pages.has_failed |= length > MAX_LENGTH;
    return length > MAX_LENGTH ? 0 : length;
}

/* Adds one allocation. A damaged length could claim terabytes, so a large one must lie in memory that is there. */
static void add_block(struct objects *objects, struct object *object, u64 address, u64 size) {
    if (size > 16 * PAGE && !pages_are_writable(&objects->pages, address, size))
        objects->pages.has_failed |= !pages_are_mapped(&objects->pages, address, size);
    object->size += size;
    object->padding += size > LARGEST_POOLED ? 8 + -(size + 8) % 16 : -size % 16;
}

bool keys_read(struct objects *objects, u64 address, struct keys *keys) {
    const struct heap_layout *layout = &objects->layout;
    u64 slots = layout->keys_slots == ABSENT_FIELD
                    ? 1ull << (number_at(&objects->pages, address + layout->keys_log2_slots, 1) & 63)
                    : word_at(&objects->pages, address + layout->keys_slots);
    u64 width = slots >> 32 ? 8 : slots >> 16 ? 4 : slots >> 8 ? 2 : 1, start = layout->keys_indices + slots * width;
    bool has_hashes = layout->keys_kind == ABSENT_FIELD || !number_at(&objects->pages, address + layout->keys_kind, 1);
    keys->first = address + start;
    keys->stride = has_hashes ? 24 : 16;
    keys->count = word_at(&objects->pages, address + layout->keys_count);
    keys->size = start + 2 * slots / 3 * keys->stride;
    objects->pages.has_failed |= !slots || slots & (slots - 1) || slots > MAX_LENGTH || keys->count > slots;
    return !objects->pages.has_failed;
}

/* The values of a dict, or of an instance, whose keys are shared. */
static u64 values_size(struct objects *objects, u64 values, u64 keys) {
    const struct heap_layout *layout = &objects->layout;
    u64 count = layout->values_capacity != ABSENT_FIELD
                    ? number_at(&objects->pages, values + layout->values_capacity, 1)
                    : length_at(objects, keys + layout->keys_count) + length_at(objects, keys + layout->keys_usable);
    /* From 3.11 on, a byte for each gives the order of insertion. Up to 3.12, two more bytes give the sizes. */
    u64 bytes = layout->keys_kind == ABSENT_FIELD ? 0 : count + 2 * (layout->values_capacity == ABSENT_FIELD);
    return layout->values_items + 8 * count + (bytes + 7) / 8 * 8;
}

static void measure_dict(struct objects *objects, u64 address, const struct shape *shape, struct object *object) {
    const struct heap_layout *layout = &objects->layout;
    u64 table = word_at(&objects->pages, address + layout->dict_keys);
    u64 values = word_at(&objects->pages, address + layout->dict_values);
    struct keys keys;
    if (!keys_read(objects, table, &keys))
        return;
    u64 used = word_at(&objects->pages, address + layout->dict_used);
    objects->has_met_rebuilding |= used > keys.count + 1;
    objects->pages.has_failed |= used > keys.count + 1;
    object->entries = MIN(used, keys.count);
    object->size += object->entries * shape->extra;
    if (!values && word_at(&objects->pages, table + layout->keys_references) == 1)
        add_block(objects, object, table, keys.size);
    if (values &&
        (layout->values_capacity == ABSENT_FIELD || !number_at(&objects->pages, values + layout->values_embedded, 1)))
        add_block(objects, object, values, values_size(objects, values, table));
}

struct text {
    u64 data, length, width;
    bool is_compact, is_ascii;
};

static struct text text_of(struct objects *objects, u64 address) {
    const struct heap_layout *layout = &objects->layout;
    u32 state = number_at(&objects->pages, address + layout->str_state, 4);
    struct text text = {0, length_at(objects, address + layout->str_length), state >> layout->str_kind_bit & 7,
                        state >> layout->str_compact_bit & 1, state >> layout->str_ascii_bit & 1};
    text.data = !text.is_compact ? word_at(&objects->pages, address + layout->str_data_pointer)
                                 : address + (text.is_ascii ? layout->str_ascii_data : layout->str_compact_data);
    objects->pages.has_failed |= text.width > 4 || text.width == 3;
    return text;
}

/* Returns the size of the str's own block, and adds the others. */
static u64 measure_str(struct objects *objects, u64 address, const struct shape *shape, struct object *object) {
    struct text text = text_of(objects, address);
    u64 size = (text.length + 1) * text.width;
    u64 utf8 = text.is_ascii ? 0 : word_at(&objects->pages, address + objects->layout.str_utf8);
    if (utf8)
        add_block(objects, object, utf8, length_at(objects, address + objects->layout.str_utf8_length) + 1);
    if (!text.is_compact)
        add_block(objects, object, text.data, size);
    return text.is_compact ? text.data - address + size : shape->basic;
}

u64 ndarray_bytes(struct objects *objects, u64 address, u64 *data, bool *has_objects) {
    struct pages *pages = &objects->pages;
    u64 fields = address + objects->layout.object_header, rank = number_at(pages, fields + NDARRAY_RANK, 4), size = 0;
    u64 dtype = word_at(pages, fields + NDARRAY_DTYPE);
    *data = word_at(pages, fields + NDARRAY_DATA);
    *has_objects = number_at(pages, dtype + objects->layout.object_header + DTYPE_KIND, 1) == 'O';
    pages->has_failed |= rank > NDARRAY_MAX_RANK;
    if (pages->has_failed || !(number_at(pages, fields + NDARRAY_FLAGS, 4) & NDARRAY_OWNS_DATA))
        return 0;
    /* An array that owns its data has no gaps, so the axis with the longest stride spans all of it. */
    for (u64 axis = 0; axis < rank; axis++) {
        u64 length = length_at(objects, word_at(pages, fields + NDARRAY_SHAPE) + 8 * axis);
        i64 stride = word_at(pages, word_at(pages, fields + NDARRAY_STRIDES) + 8 * axis);
        if (!length)
            return 0;
        size = MAX(size, length * (stride < 0 ? -(u64)stride : (u64)stride));
    }
    return rank ? size : 8;
}

static u64 names_in(struct objects *objects, u64 code, u64 field, u64 *tuple) {
    *tuple = field == ABSENT_FIELD ? 0 : word_at(&objects->pages, code + field);
    return *tuple ? MIN(length_at(objects, *tuple + objects->layout.object_size), MAX_SLOTS) : 0;
}

u64 code_variable_count(struct objects *objects, u64 code) {
    const struct heap_layout *layout = &objects->layout;
    u64 tuple;
    if (word_at(&objects->pages, code + layout->object_type) != layout->code_type) {
        objects->pages.has_failed = true;
        return 0;
    }
    return names_in(objects, code, layout->code_locals, &tuple) + names_in(objects, code, layout->code_cells, &tuple) +
           names_in(objects, code, layout->code_free, &tuple);
}

u64 code_variable(struct objects *objects, u64 code, u64 index) {
    const u64 fields[] = {objects->layout.code_locals, objects->layout.code_cells, objects->layout.code_free};
    for (u64 i = 0, tuple, count; i < 3; i++, index -= count)
        if (index < (count = names_in(objects, code, fields[i], &tuple)))
            return word_at(&objects->pages, tuple + objects->layout.tuple_items + 8 * index);
    return 0;
}

/* From 3.11 on, a generator or a frame object ends in a frame's slots, and only the code says how many. */
static u64 slots_of(struct objects *objects, u64 frame) {
    u64 code = word_at(&objects->pages, frame + objects->layout.frame_code) & ~REFERENCE_TAGS;
    return code_variable_count(objects, code) +
           MIN(number_at(&objects->pages, code + objects->layout.code_stack_size, 4), MAX_SLOTS);
}

u64 object_item_count(struct objects *objects, u64 address, const struct shape *shape) {
    const struct heap_layout *layout = &objects->layout;
    struct pages *pages = &objects->pages;
    if (!shape->item || shape->kind == KIND_PLAIN)
        return 0;
    if (shape->kind == KIND_INT) {
        i64 size = word_at(pages, address + (layout->int_tag == ABSENT_FIELD ? layout->object_size : layout->int_tag));
        u64 digits = layout->int_tag != ABSENT_FIELD ? (u64)size >> 3 : size < 0 ? -(u64)size : (u64)size;
        pages->has_failed |= digits > MAX_LENGTH;
        return digits;
    }
    if (shape->kind == KIND_GENERATOR) {
        bool is_live = (int8_t)number_at(pages, address + layout->generator_state, 1) <= (i64)layout->state_executing;
        return is_live ? slots_of(objects, address + layout->generator_frame) : 0;
    }
    if (shape->kind == KIND_FRAME && layout->frame_of_object != ABSENT_FIELD) {
        u64 frame = word_at(pages, address + layout->frame_of_object);
        return frame - address < shape->basic ? slots_of(objects, frame) : 0;
    }
    return length_at(objects, address + layout->object_size);
}

u64 object_dict(struct objects *objects, u64 address, const struct shape *shape, u64 *values) {
    const struct heap_layout *layout = &objects->layout;
    struct pages *pages = &objects->pages;
    *values = 0;
    if (!shape->is_managed) {
        u64 offset = shape->dict_offset;
        if ((i64)offset < 0) /* it is counted from the end of an object of variable size */
            offset += (shape->basic + shape->item * object_item_count(objects, address, shape) + 7) / 8 * 8;
        return word_at(pages, address + offset);
    }
    u64 dict = word_at(pages, address - layout->managed_dict);
    if (dict & 1) /* 3.12 keeps the values' address, less one, in the dict's place */
        *values = dict + 1;
    else if (dict)
        return dict;
    else if (layout->managed_values != ABSENT_FIELD)
        *values = word_at(pages, address - layout->managed_values);
    else if (shape->has_inline_values && number_at(pages, address + shape->basic + layout->values_valid, 1))
        *values = address + shape->basic;
    return 0;
}

static void measure_buffers(struct objects *objects, u64 address, const struct shape *shape, struct object *object) {
    const struct heap_layout *layout = &objects->layout;
    struct pages *pages = &objects->pages;
    u64 data = 0, size = 0, unit = shape->kind == KIND_BYTEARRAY ? 1 : 8;
    bool has_objects;
    switch (shape->kind) {
    case KIND_ARRAY:
        unit = number_at(pages, word_at(pages, address + layout->array_format) + layout->format_itemsize, 1);
        __attribute__((fallthrough));
    case KIND_LIST:
    case KIND_RING:
    case KIND_BYTEARRAY:
        data = word_at(pages, address + shape->items);
        size = data ? unit * length_at(objects, address + shape->allocated) : 0;
        object->size += size ? shape->extra : 0;
        object->entries = shape->kind == KIND_LIST || shape->kind == KIND_RING ? size / 8 : 0;
        break;
    case KIND_SET:
        data = word_at(pages, address + layout->set_table);
        size =
            data == address + layout->set_small_table ? 0 : 16 * (length_at(objects, address + layout->set_mask) + 1);
        object->entries = size / 64;
        break;
    case KIND_DEQUE:
        object->entries = length_at(objects, address + layout->object_size);
        unit = layout->deque_block_size / 8 - 2;
        size = (length_at(objects, address + layout->deque_first_index) + object->entries + unit - 1) / unit;
        pages->has_failed |= size * layout->deque_block_size > 2 * pages->writable;
        object->size += size * layout->deque_block_size;
        return;
    case KIND_NDARRAY:
        size = ndarray_bytes(objects, address, &data, &has_objects);
        object->entries = has_objects ? size / 8 : 0;
        break;
    case KIND_DICT:
        measure_dict(objects, address, shape, object);
        return;
    }
    add_block(objects, object, data, size);
}

bool object_measure(struct objects *objects, u64 address, struct object *object) {
    const struct shape *shape = shape_at(objects, object->shape);
    objects->pages.has_failed = false;
    if (shape->kind == KIND_CLASS && !(word_at(&objects->pages, address + objects->layout.type_flags) & FLAG_HEAP_TYPE))
        return !objects->pages.has_failed; /* it is a part of a binary */
    u64 count = object_item_count(objects, address, shape), values;
    u64 own = shape->kind == KIND_STR ? measure_str(objects, address, shape, object) : shape->basic;
    if (shape->has_inline_values)
        own += values_size(objects, address + shape->basic, shape->shared_keys);
    else if (shape->is_managed && !object_dict(objects, address, shape, &values) && values)
        add_block(objects, object, values, values_size(objects, values, shape->shared_keys));
    object->entries = shape->kind == KIND_TUPLE ? count : 0;
    add_block(objects, object, address - shape->before, shape->before + own + count * shape->item);
    measure_buffers(objects, address, shape, object);
    return !objects->pages.has_failed;
}

static bool is_identifier(const u32 *chars, u64 length) {
    for (u64 i = 0; i < length; i++) {
        bool is_letter = (chars[i] | 32) - 'a' < 26 || chars[i] == '_' || chars[i] >= 128;
        if (!is_letter && !(i && chars[i] - '0' < 10))
            return false;
    }
    return true;
}

static u32 new_name(struct objects *objects, u64 address, bool must_be_identifier) {
    struct object object;
    u32 name[1 + MAX_NAME_LENGTH] = {0};
    if (!object_identify(objects, address, false, &object) || shape_at(objects, object.shape)->kind != KIND_STR)
        return 0;
    struct text text = text_of(objects, address);
    if (objects->pages.has_failed || !text.length || !text.width ||
        (must_be_identifier && text.length > MAX_NAME_LENGTH))
        return 0;
    name[0] = MIN(text.length, MAX_NAME_LENGTH);
    for (u64 i = 0; i < name[0]; i++)
        name[1 + i] = number_at(&objects->pages, text.data + i * text.width, text.width);
    if (objects->pages.has_failed || (must_be_identifier && !is_identifier(name + 1, name[0])))
        return 0;
    u32 *number = table_entry(&objects->names_by_text, hash_bytes((u8 *)name, 4 * (1 + name[0])), name[0]);
    if (!*number) {
        *number = objects->names.size / 4;
        buffer_append(&objects->names, name, 4 * (1 + name[0]));
    }
    return *number;
}

u32 name_of(struct objects *objects, u64 address, bool must_be_identifier) {
    u32 *known = table_find(&objects->names_by_address, address, must_be_identifier);
    if (known || objects->names_by_text.count >= MAX_NAMES)
        return known ? *known : 0;
    if (!objects->names.size)
        buffer_append(&objects->names, &(u32){0}, 4); /* no name has the number 0 */
    if (objects->names_by_address.count >= MAX_NAMES / 4)
        table_clear(&objects->names_by_address);
    u32 number = new_name(objects, address, must_be_identifier);
    return number ? *table_entry(&objects->names_by_address, address, must_be_identifier) = number : 0;
}
