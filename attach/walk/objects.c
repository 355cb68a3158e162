#include "objects.h"

#include <string.h>

#include "wire.h"

/* Part of CPython's stable ABI. */
#define HEAP_TYPE (1u << 9)
#define VALID_VERSION (1u << 19)
#define INT_SUBCLASS (1u << 24)
#define LIST_SUBCLASS (1u << 25)
#define TUPLE_SUBCLASS (1u << 26)
#define BYTES_SUBCLASS (1u << 27)
#define STR_SUBCLASS (1u << 28)
#define DICT_SUBCLASS (1u << 29)
#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_EX 16

#define MAX_LENGTH (1ull << 40)
#define MAX_BASES 64
#define MAX_MEMBERS 64
#define MAX_TYPE_NAME 64
#define MAX_PROBES 256
#define HASH_MODULUS ((1ull << 61) - 1)
#define WORD 8

u64 type_of(u64 object)
{
    return read_word(object + layout->object_type);
}

enum kind kind_of(u64 object)
{
    u64 type = type_of(object);
    if (type == layout->str_type)
        return STR;
    if (type == layout->dict_type)
        return DICT;
    if (type == layout->int_type)
        return INT;
    u64 flags = read_word(type + layout->type_flags);
    return flags & STR_SUBCLASS ? STR : flags & INT_SUBCLASS ? INT : flags & DICT_SUBCLASS ? DICT
         : flags & TUPLE_SUBCLASS ? TUPLE : flags & LIST_SUBCLASS ? LIST
         : flags & BYTES_SUBCLASS ? BYTES : OTHER;
}

bool type_is_named(u64 type, const char *name)
{
    u64 text = read_word(type + layout->type_name);
    do
        if (read_byte(text++) != (u8)*name)
            return false;
    while (*name++);
    return true;
}

static u64 bounded(u64 length)
{
    torn |= length > MAX_LENGTH;
    return torn ? 0 : length;
}

u64 size_of(u64 object)
{
    return bounded(read_word(object + layout->object_size));
}

struct text {
    u64 data, length;
    u32 width;
};

static struct text text_of(u64 object)
{
    u32 state = read_int(object + layout->str_state);
    struct text text = {0, bounded(read_word(object + layout->str_length)), state >> layout->str_kind_bit & 7};
    if (!(state >> layout->str_compact_bit & 1))
        text.data = read_word(object + layout->str_data_pointer);
    else
        text.data = object + (state >> layout->str_ascii_bit & 1 ? layout->str_ascii_data : layout->str_compact_data);
    torn |= text.width != 1 && text.width != 2 && text.width != 4;
    return torn ? (struct text){0, 0, 1} : text;
}

static bool text_starts_with(struct text text, const struct name *name)
{
    u8 chunk[64];
    for (u32 i = 0; i < name->length; i++) {
        u32 at = i * text.width % sizeof chunk, character = 0;
        if (!at)
            read_bytes(text.data + i * text.width, chunk, MIN(sizeof chunk, (name->length - i) * text.width));
        for (u32 byte = 0; byte < text.width; byte++)
            character |= (u32)chunk[at + byte] << 8 * byte;
        if (character != name->chars[i])
            return false;
    }
    return !torn;
}

bool str_matches(u64 object, const struct name *name)
{
    if (kind_of(object) != STR)
        return false;
    struct text text = text_of(object);
    return (name->is_prefix ? text.length >= name->length : text.length == name->length) && text_starts_with(text, name);
}

u64 str_digest(u64 object)
{
    struct text text = kind_of(object) == STR ? text_of(object) : (struct text){0};
    u64 digest = text.length;
    for (u64 i = 0; i < MIN(text.length, MAX_LABEL); i++) {
        u32 character = 0;
        read_bytes(text.data + i * text.width, &character, text.width);
        digest = mix(digest, character);
    }
    return digest;
}

u64 name_digest(const struct name *name)
{
    u64 digest = name->length;
    for (u32 i = 0; i < MIN(name->length, MAX_LABEL); i++)
        digest = mix(digest, name->chars[i]);
    return digest;
}

bool str_ends_in(u64 object, u32 separator, const struct name *name)
{
    struct text text = text_of(object);
    if (text.length <= name->length)
        return str_matches(object, name);
    text.data += (text.length - name->length - 1) * text.width;
    bool separated = text_starts_with(text, &(struct name){.chars = &separator, .length = 1});
    text.data += text.width;
    return separated && text_starts_with(text, name);
}

static u64 digit_count(u64 object, bool *negative)
{
    if (HAS(int_tag)) {
        u64 tag = read_word(object + layout->int_tag);
        *negative = (tag & 3) == 2;
        return bounded(tag >> 3);
    }
    u64 size = read_word(object + layout->object_size);
    *negative = (i64)size < 0;
    return bounded(*negative ? -size : size);
}

static bool int_equals(u64 object, u64 wanted)
{
    i64 number = wanted;
    bool negative;
    if (kind_of(object) != INT)
        return false;
    u64 count = digit_count(object, &negative), rest = number < 0 ? -(u64)number : (u64)number;
    for (u64 i = 0; i < count && i < 3; i++, rest >>= 30)
        if ((u32)read_int(object + layout->int_digits + 4 * i) != (rest & ((1 << 30) - 1)))
            return false;
    return count <= 3 && !rest && negative == (number < 0);
}

static u64 slot_count(u64 keys)
{
    if (HAS(keys_slots))
        return bounded(read_word(keys + layout->keys_slots));
    return bounded(1ull << (read_byte(keys + layout->keys_log2_slots) & 63));
}

static u64 index_width(u64 slots)
{
    return slots <= 0xff ? 1 : slots <= 0xffff ? 2 : slots <= 0xffffffff ? 4 : 8;
}

static bool keys_open(u64 keys, u64 values, struct dict *dict)
{
    u64 slots = slot_count(keys);
    bool hashed = !HAS(keys_kind) || !read_byte(keys + layout->keys_kind);
    *dict = (struct dict){
        .keys = keys,
        .entries = keys + layout->keys_indices + slots * index_width(slots),
        .count = read_word(keys + layout->keys_count),
        .values = values ? values + layout->values_items : 0,
        .entry_size = hashed ? 3 * WORD : 2 * WORD,
    };
    torn |= dict->count > slots;
    return !torn;
}

bool dict_open(u64 object, struct dict *dict)
{
    if (!object || kind_of(object) != DICT)
        return false;
    keys_open(read_word(object + layout->dict_keys), read_word(object + layout->dict_values), dict);
    dict->used = read_word(object + layout->dict_used);
    torn |= dict->used > dict->count; /* caught in a resize or an insertion */
    return !torn;
}

/* Every kind of entry ends in the key and the value. */
u64 dict_key(const struct dict *dict, u64 index)
{
    return read_word(dict->entries + (index + 1) * dict->entry_size - 2 * WORD);
}

u64 dict_value(const struct dict *dict, u64 index)
{
    return read_word(dict->values ? dict->values + index * WORD : dict->entries + (index + 1) * dict->entry_size - WORD);
}

static u64 value_if_named(const struct dict *dict, u64 index, const struct name *name)
{
    u64 key = dict_key(dict, index);
    return key && str_matches(key, name) ? dict_value(dict, index) : 0;
}

/* A string's hash depends on the target's secret, so we search the entries instead. */
static u64 search(const struct dict *dict, struct name *name, u64 max_scan)
{
    u64 count = MIN(dict->count, max_scan), value;
    if (!name->is_prefix && name->hint < count && (value = value_if_named(dict, name->hint, name)))
        return value;
    for (u64 i = 0; i < count && !torn; i++)
        if ((value = value_if_named(dict, i, name))) {
            name->hint = i;
            return value;
        }
    return 0;
}

u64 dict_by_name(u64 object, struct name *name, u64 max_scan)
{
    struct dict dict;
    return dict_open(object, &dict) ? search(&dict, name, max_scan) : 0;
}

/* Follows CPython's own probe sequence. */
static u64 dict_by_hash(const struct dict *dict, u64 hash, bool (*is_wanted)(u64 key, u64 wanted), u64 wanted)
{
    u64 slots = slot_count(dict->keys), width = index_width(slots), empty = UINT64_MAX >> (64 - 8 * width);
    u64 perturb = hash, slot = hash;
    for (int probes = 0; probes < MAX_PROBES && !torn; probes++) {
        u64 index = 0, key;
        slot &= slots - 1;
        read_bytes(dict->keys + layout->keys_indices + slot * width, &index, width);
        if (index == empty)
            break;
        if (index < dict->count && (dict->entry_size == 2 * WORD || read_word(dict->entries + index * dict->entry_size) == hash)
            && (key = dict_key(dict, index)) && is_wanted(key, wanted))
            return dict_value(dict, index);
        perturb >>= 5;
        slot = 5 * slot + perturb + 1;
    }
    return 0;
}

u64 dict_by_number(u64 object, i64 number)
{
    struct dict dict;
    if (!dict_open(object, &dict) || dict.entry_size != 3 * WORD)
        return 0;
    return dict_by_hash(&dict, number == -1 ? (u64)-2 : (u64)(number % (i64)HASH_MODULUS), int_equals, number);
}

static bool str_has_hash(u64 object, u64 hash)
{
    return kind_of(object) == STR && read_word(object + layout->str_hash) == hash;
}

u64 dict_by_str(u64 object, u64 key)
{
    struct dict dict;
    u64 hash = key ? read_word(key + layout->str_hash) : 0;
    return key && dict_open(object, &dict) ? dict_by_hash(&dict, hash, str_has_hash, hash) : 0;
}

u64 item(u64 sequence, enum kind kind, i64 index)
{
    u64 size = size_of(sequence), at = index < 0 ? size + index : (u64)index;
    if (at >= size)
        return 0;
    u64 items = kind == TUPLE ? sequence + layout->tuple_items : read_word(sequence + layout->list_items);
    return read_word(items + at * WORD);
}

u64 era;

struct known *known_of(struct name *name)
{
    struct known *known = &name->known[layout->serial % KNOWN_TARGETS];
    if (known->target != layout->serial || known->era != era)
        *known = (struct known){.target = layout->serial, .era = era};
    return known;
}

/* What is known of this class, which is nothing unless the last one was the same. */
static struct known *known_of_class(struct name *name, u64 type)
{
    struct known *known = known_of(name);
    u64 version = (u32)read_int(type + layout->type_version);
    if (HAS(frame_lasti) && !(read_word(type + layout->type_flags) & VALID_VERSION)) /* 3.9 leaves a stale one in place */
        version = 0;
    if (!version || known->class.type != type || known->class.version != version)
        known->class = (typeof(known->class)){type, version, ABSENT, ABSENT, false};
    return known;
}

static u64 managed_attribute(u64 object, u64 type, u64 flags, struct name *name)
{
    u64 dict = read_word(object - layout->managed_dict), values = 0;
    if (dict & 1) /* 3.12 keeps the values' address, less one, in the dict's place */
        values = dict + 1;
    else if (dict)
        return dict_by_name(dict, name, MAX_SCAN);
    else if (HAS(managed_values))
        values = read_word(object - layout->managed_values);
    else if (HAS(flag_inline_values) && flags & layout->flag_inline_values) {
        values = object + read_word(type + layout->type_basicsize);
        if (!read_byte(values + layout->values_valid))
            return 0;
    }
    if (!values)
        return 0;
    u64 found = 0;
    struct known *known = known_of_class(name, type);
    if (known->class.shared_index != ABSENT) /* shared keys are only ever added to */
        found = read_word(values + layout->values_items + WORD * known->class.shared_index);
    struct dict shared;
    if (!found && keys_open(read_word(type + layout->type_shared_keys), values, &shared)
        && (found = search(&shared, name, MAX_SCAN)) && !torn && !name->is_prefix)
        known->class.shared_index = name->hint;
    return found;
}

static u64 own_attribute(u64 object, u64 type, struct name *name)
{
    u64 flags = read_word(type + layout->type_flags);
    if (HAS(flag_managed_dict) && flags & layout->flag_managed_dict)
        return managed_attribute(object, type, flags, name);
    u64 offset = read_word(type + layout->type_dictoffset);
    if (!offset)
        return 0;
    if ((i64)offset < 0) { /* counted from the end of an object of variable size */
        bool negative;
        u64 count = flags & INT_SUBCLASS ? digit_count(object, &negative) : size_of(object);
        u64 size = read_word(type + layout->type_basicsize) + count * read_word(type + layout->type_itemsize);
        offset += (size + WORD - 1) / WORD * WORD;
    }
    return dict_by_name(read_word(object + offset), name, MAX_SCAN);
}

static u64 member_value(u64 member, u64 object)
{
    i32 type = read_int(member + layout->member_type);
    return type == MEMBER_OBJECT || type == MEMBER_OBJECT_EX ? read_word(object + read_word(member + layout->member_offset)) : 0;
}

/* A field that a type written in C exposes, such as a method's __self__. */
static u64 c_member(u64 object, u64 type, const struct name *name)
{
    u64 member = read_word(type + layout->type_members), text;
    for (int i = 0; member && i < MAX_MEMBERS && (text = read_word(member)); i++, member += layout->member_size) {
        u32 same = 0;
        while (same < name->length && read_byte(text + same) == name->chars[same] && name->chars[same])
            same++;
        if (same == name->length && (name->is_prefix || !read_byte(text + same)))
            return member_value(member, object);
    }
    return 0;
}

/* What a class's entry means for an instance: a slot, a namedtuple's field, or itself. */
static u64 bind(u64 entry, u64 object, struct known *known)
{
    u64 type = type_of(entry);
    if (type == layout->member_descriptor_type) {
        u64 member = read_word(entry + layout->descriptor_member), value = member_value(member, object);
        if (value && !torn)
            known->class.slot_offset = read_word(member + layout->member_offset);
        return value;
    }
    if (kind_of(object) == TUPLE
        && (type_is_named(type, "_collections._tuplegetter") || type_is_named(type, "collections._tuplegetter")))
        return item(object, TUPLE, bounded(read_word(entry + layout->object_header)));
    return entry;
}

u64 attribute(u64 object, struct name *name)
{
    u64 type = type_of(object), found = own_attribute(object, type, name);
    if (found)
        return found;
    if (!(read_word(type + layout->type_flags) & HEAP_TYPE))
        return c_member(object, type, name);
    struct known *known = known_of_class(name, type);
    if (known->class.slot_offset != ABSENT)
        return read_word(object + known->class.slot_offset);
    if (known->class.lacks_it)
        return 0;
    u64 bases = read_word(type + layout->type_mro);
    for (i64 i = 0; bases && i < MAX_BASES && (type = item(bases, TUPLE, i)); i++)
        if (read_word(type + layout->type_flags) & HEAP_TYPE
            && (found = dict_by_name(read_word(type + layout->type_dict), name, MAX_SCAN)))
            return bind(found, object, known);
    known->class.lacks_it = !torn;
    return 0;
}

u64 step(u64 object, struct name *name)
{
    enum kind kind = kind_of(object);
    if (name->is_number && (kind == TUPLE || kind == LIST))
        return item(object, kind, name->number);
    if (kind == DICT) {
        u64 found = name->is_number ? dict_by_number(object, name->number) : 0;
        if (found || (found = dict_by_name(object, name, MAX_SCAN)) || type_of(object) == layout->dict_type)
            return found;
    }
    return attribute(object, name);
}

static void copy_value(enum tag tag, bool cut, u64 address, u32 size, struct buffer *out)
{
    read_bytes(address, wire_value(out, tag, cut, size), size);
}

void copy_str(u64 object, u64 max_length, struct buffer *out)
{
    torn |= kind_of(object) != STR;
    struct text text = text_of(object);
    copy_value(text.width, text.length > max_length, text.data, MIN(text.length, max_length) * text.width, out);
}

void copy_bytes(u64 object, u64 max_size, struct buffer *out)
{
    u64 size = size_of(object);
    copy_value(TAG_BYTES, size > max_size, object + layout->bytes_data, MIN(size, max_size), out);
}

static bool copy_int(u64 object, enum tag tag, struct buffer *out)
{
    bool negative;
    u64 count = digit_count(object, &negative);
    if (count > MAX_DIGITS || (negative && tag == TAG_UUID))
        return false;
    copy_value(negative ? TAG_NEGATIVE : tag, false, object + layout->int_digits, 4 * count, out);
    return true;
}

void copy_type_name(u64 object, struct buffer *out)
{
    u64 text = read_word(type_of(object) + layout->type_name), length = 0;
    while (length < MAX_TYPE_NAME && read_byte(text + length))
        length++;
    copy_value(TAG_BYTES, false, text, length, out);
}

bool copy_scalar(u64 object, u64 max_length, struct buffer *out)
{
    static struct name uuid_int = NAME("int");
    u64 type = type_of(object), number;
    enum kind kind;
    if (object == layout->none)
        wire_value(out, TAG_NONE, false, 0);
    else if (type == layout->bool_type)
        wire_value(out, object == layout->true_object ? TAG_TRUE : TAG_FALSE, false, 0);
    else if (type == layout->float_type)
        copy_value(TAG_FLOAT, false, object + layout->float_value, sizeof(double), out);
    else if ((kind = kind_of(object)) == STR)
        copy_str(object, max_length, out);
    else if (kind == BYTES)
        copy_bytes(object, max_length, out);
    else if (kind == INT)
        return copy_int(object, TAG_INT, out);
    else
        return type_is_named(type, "UUID") && (number = attribute(object, &uuid_int)) && kind_of(number) == INT
            && copy_int(number, TAG_UUID, out);
    return true;
}
