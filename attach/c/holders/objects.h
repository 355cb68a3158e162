/* What an object is, and how large. Python describes each type once, as a SHAPE: see attach/holders/shapes.py. */
#pragma once
#include "pages.h"

#define ABSENT_FIELD (~0ull)
#define MAX_FIELDS 256
#define IMMORTAL (1u << 29) /* the reference count that is given for an object which is never freed */
#define REFERENCE_TAGS 3ull

/* The fields of the layout that the C reads. Python fills them in by name. */
/* clang-format off */
#define HEAP_FIELDS(X) \
    X(object_header) X(object_type) X(object_size) X(object_references) X(object_shared_references) \
    X(shared_references_shift) X(type_flags) X(code_type) X(str_length) X(str_state) X(str_kind_bit) \
    X(str_compact_bit) X(str_ascii_bit) X(str_ascii_data) X(str_compact_data) X(str_data_pointer) X(str_utf8) \
    X(str_utf8_length) X(int_tag) X(tuple_items) X(dict_used) X(dict_keys) X(dict_values) X(keys_references) \
    X(keys_count) X(keys_usable) X(keys_indices) X(keys_slots) X(keys_log2_slots) X(keys_kind) X(values_items) \
    X(values_valid) X(values_capacity) X(values_embedded) X(managed_dict) X(managed_values) X(set_mask) X(set_table) \
    X(set_small_table) X(deque_first_block) X(deque_first_index) X(deque_block_size) X(array_format) \
    X(format_itemsize) X(cell_value) X(function_code) X(function_closure) X(code_name) X(code_locals) X(code_cells) \
    X(code_free) X(code_stack_size) X(generator_frame) X(generator_state) X(state_executing) X(frame_code) \
    X(frame_locals) X(frame_of_object) X(frame_object_previous) X(frame_state) X(frame_executing) \
    X(frame_stack_base) X(frame_stack_top) X(frame_stack_count) X(var_name) X(frame_previous) X(frame_owner) \
    X(owner_shim) X(frame_type) X(greenlet_state) X(greenlet_object) X(greenlet_frame)
/* clang-format on */

struct heap_layout {
    HEAP_FIELDS(AS_FIELD)
};

/* attach/holders/library.py has the same kinds and modes. */
enum kind {
    KIND_PLAIN, /* all its references are fields or attributes */
    KIND_SIZED, /* so too, and its size has a variable part */
    KIND_STR,
    KIND_INT,
    KIND_TUPLE,
    KIND_LIST,
    KIND_RING, /* like a list, but any slot may be the one in use */
    KIND_DICT,
    KIND_SET,
    KIND_DEQUE,
    KIND_BYTEARRAY,
    KIND_ARRAY,
    KIND_NDARRAY,
    KIND_PAIRS, /* a node of a context's tree of variables */
    KIND_CELL,
    KIND_FUNCTION,
    KIND_GENERATOR,
    KIND_FRAME,
    KIND_GREENLET,
    KIND_CLASS,
};
enum follow_mode {
    FOLLOW_GUESS = 1, /* the word need not be a reference */
    FOLLOW_SEALED = 2, /* all that it leads to is a part of the object that refers to it */
    FOLLOW_NAMESPACE = 4, /* a dict whose keys are the names of an instance's attributes */
    FOLLOW_GLOBALS = 8, /* the same for a module or a class, which may have far more */
    FOLLOW_BY_THREAD = 16, /* a dict whose values are namespaces */
};

struct field {
    u64 offset, label, mode;
};

struct shape {
    u64 kind, name;
    u64 before, basic, item; /* sizes: of what lies before the object, of the object, and of each of its items */
    u64 extra; /* the bytes that a bytearray's buffer, or each entry of a dict, takes besides */
    u64 items, allocated; /* offsets: of the pointer to a buffer, and of that buffer's length */
    u64 dict_offset, dict_mode; /* the mode is 0 if it has no attributes */
    u64 is_managed, has_inline_values, shared_keys;
    u64 field_count;
    u64 type, first_field; /* Python leaves these out */
};

typedef bool describer(u64 type, struct shape *shape, struct field *fields);

struct objects {
    struct pages pages;
    struct heap_layout layout;
    describer *describe;
    struct buffer shapes, fields; /* struct shape, and struct field */
    struct table shape_numbers;
    u32 last_shape;
    bool has_met_rebuilding; /* a dict's new table counts as empty until all its entries have been copied */
    struct buffer names; /* u32: each name's length, and then its code points. A name's number is its index. */
    struct table names_by_address, names_by_text;
};

struct object {
    u32 shape, references;
    u64 size; /* with the buffers that only it uses, as sys.getsizeof gives it */
    u64 padding; /* what the allocator adds to that */
    u64 entries; /* if it is a container */
};

/* The entries of a dict's keys. Each ends in a key and a value. */
struct keys {
    u64 first, stride, count, size;
};

static inline const struct shape *shape_at(const struct objects *objects, u32 index) {
    return (const struct shape *)objects->shapes.data + index;
}

void objects_free(struct objects *objects);
u32 references_to(struct objects *objects, u64 address); /* 0 if it has been freed */
/* Each returns false unless the memory holds a live object. The first gives only its shape and its references. */
bool object_identify(struct objects *objects, u64 address, bool is_guess, struct object *object);
bool object_measure(struct objects *objects, u64 address, struct object *object);
u64 object_item_count(struct objects *objects, u64 address, const struct shape *shape);
/* The address of an instance's dict, or else that of the values that stand in for one. */
u64 object_dict(struct objects *objects, u64 address, const struct shape *shape, u64 *values);
bool keys_read(struct objects *objects, u64 address, struct keys *keys);
u64 ndarray_bytes(struct objects *objects, u64 address, u64 *data, bool *has_objects); /* 0 for a view */
u64 code_variable_count(struct objects *objects, u64 code);
u64 code_variable(struct objects *objects, u64 code, u64 index); /* the address of its name */
/* The number of a str's text, or 0 if that is unfit for a name. */
u32 name_of(struct objects *objects, u64 address, bool must_be_identifier);
