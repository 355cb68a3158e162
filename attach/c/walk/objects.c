#include "objects.h"

/* Type flags and member types, which are part of CPython's stable ABI. */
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
#define MAX_MEMBERS 64
#define MAX_TYPE_NAME 64
#define MAX_PROBES 256
#define HASH_MODULUS ((1ull << 61) - 1)
#define WORD 8

u64 type_of(struct walker *w, u64 object) {
    return GET_WORD(w, object, object_type);
}

enum kind kind_of(struct walker *w, u64 object) {
    u64 type = type_of(w, object);
    if (type == w->layout->str_type)
        return STR;
    if (type == w->layout->dict_type)
        return DICT;
    if (type == w->layout->int_type)
        return INT;
    u64 flags = GET_WORD(w, type, type_flags);
    return flags & STR_SUBCLASS     ? STR
           : flags & INT_SUBCLASS   ? INT
           : flags & DICT_SUBCLASS  ? DICT
           : flags & TUPLE_SUBCLASS ? TUPLE
           : flags & LIST_SUBCLASS  ? LIST
           : flags & BYTES_SUBCLASS ? BYTES
                                    : OTHER;
}

bool c_string_equals(struct walker *w, u64 text, const char *name) {
    do
        if (read_byte(w, text++) != (u8)*name)
            return false;
    while (*name++);
    return true;
}

bool type_is_named(struct walker *w, u64 type, const char *name) {
    return c_string_equals(w, GET_WORD(w, type, type_name), name);
}

bool derives_from(struct walker *w, u64 object, const char *name) {
    u64 type = type_of(w, object), bases = 0;
    for (i64 i = 1; type && i <= MAX_BASES && !w->torn; type = bases ? object_item(w, bases, TUPLE, i++) : 0) {
        if (type_is_named(w, type, name))
            return true;
        bases = bases ? bases : GET_WORD(w, type, type_mro);
    }
    return false;
}

static u64 bounded(struct walker *w, u64 length) {
    w->torn |= length > MAX_LENGTH;
    return w->torn ? 0 : length;
}

u64 size_of(struct walker *w, u64 object) {
    return bounded(w, GET_WORD(w, object, object_size));
}

struct text {
    u64 data, length;
    u32 width;
};

static struct text text_of(struct walker *w, u64 object) {
    u32 state = GET_INT(w, object, str_state);
    struct text text = {0, bounded(w, GET_WORD(w, object, str_length)), state >> w->layout->str_kind_bit & 7};
    if (!(state >> w->layout->str_compact_bit & 1))
        text.data = GET_WORD(w, object, str_data_pointer);
    else
        text.data =
            object + (state >> w->layout->str_ascii_bit & 1 ? w->layout->str_ascii_data : w->layout->str_compact_data);
    w->torn |= text.width != 1 && text.width != 2 && text.width != 4;
    return w->torn ? (struct text){0, 0, 1} : text;
}

static bool text_starts_with(struct walker *w, struct text text, const struct name *name) {
    u8 chunk[64];
    for (u32 i = 0; i < name->length; i++) {
        u32 at = i * text.width % sizeof chunk, character = 0;
        if (!at)
            read_bytes(w, text.data + i * text.width, chunk, MIN(sizeof chunk, (name->length - i) * text.width));
        for (u32 byte = 0; byte < text.width; byte++)
            character |= (u32)chunk[at + byte] << 8 * byte;
        if (character != name->chars[i])
            return false;
    }
    return !w->torn;
}

bool str_matches(struct walker *w, u64 object, const struct name *name) {
    if (kind_of(w, object) != STR)
        return false;
    struct text text = text_of(w, object);
    return (name->is_prefix ? text.length >= name->length : text.length == name->length) &&
           text_starts_with(w, text, name);
}

u32 str_copy_chars(struct walker *w, u64 object, u32 *chars, u32 most) {
    struct text text = kind_of(w, object) == STR ? text_of(w, object) : (struct text){0};
    for (u64 i = 0; i < text.length && text.length <= most; i++) {
        chars[i] = 0;
        read_bytes(w, text.data + i * text.width, &chars[i], text.width);
    }
    return text.length <= most ? text.length : 0;
}

u64 str_digest(struct walker *w, u64 object) {
    struct text text = kind_of(w, object) == STR ? text_of(w, object) : (struct text){0};
    u64 digest = text.length;
    for (u64 i = 0; i < MIN(text.length, MAX_LABEL); i++) {
        u32 character = 0;
        read_bytes(w, text.data + i * text.width, &character, text.width);
        digest = mix(digest, character);
    }
    return digest;
}

u64 name_digest(const struct name *name) {
    u64 digest = name->length;
    for (u32 i = 0; i < MIN(name->length, MAX_LABEL); i++)
        digest = mix(digest, name->chars[i]);
    return digest;
}

bool str_ends_in(struct walker *w, u64 object, u32 separator, const struct name *name) {
    struct text text = text_of(w, object);
    if (text.length <= name->length)
        return str_matches(w, object, name);
    text.data += (text.length - name->length - 1) * text.width;
    bool separated = text_starts_with(w, text, &(struct name){.chars = &separator, .length = 1});
    text.data += text.width;
    return separated && text_starts_with(w, text, name);
}

static u64 digit_count(struct walker *w, u64 object, bool *negative) {
    if (HAS(w, int_tag)) {
        u64 tag = GET_WORD(w, object, int_tag);
        *negative = (tag & 3) == 2;
        return bounded(w, tag >> 3);
    }
    u64 size = GET_WORD(w, object, object_size);
    *negative = (i64)size < 0;
    return bounded(w, *negative ? -size : size);
}

static bool int_equals(struct walker *w, u64 object, u64 wanted) {
    i64 number = wanted;
    bool negative;
    if (kind_of(w, object) != INT)
        return false;
    u64 count = digit_count(w, object, &negative), rest = number < 0 ? -(u64)number : (u64)number;
    for (u64 i = 0; i < count && i < 3; i++, rest >>= 30)
        if ((u32)read_int(w, object + w->layout->int_digits + 4 * i) != (rest & ((1 << 30) - 1)))
            return false;
    return count <= 3 && !rest && negative == (number < 0);
}

u64 unsigned_int(struct walker *w, u64 object) {
    bool negative = false;
    u64 count = kind_of(w, object) == INT ? digit_count(w, object, &negative) : ABSENT;
    if (count > 2 || negative)
        return ABSENT;
    u32 digits[2] = {0};
    read_bytes(w, object + w->layout->int_digits, digits, count * sizeof *digits);
    return (u64)digits[1] << 30 | digits[0];
}

static u64 slot_count(struct walker *w, u64 keys) {
    if (HAS(w, keys_slots))
        return bounded(w, GET_WORD(w, keys, keys_slots));
    return bounded(w, 1ull << (GET_BYTE(w, keys, keys_log2_slots) & 63));
}

static u64 index_width(u64 slots) {
    return slots <= 0xff ? 1 : slots <= 0xffff ? 2 : slots <= 0xffffffff ? 4 : 8;
}

static bool keys_open(struct walker *w, u64 keys, u64 values, struct dict *dict) {
    u64 slots = slot_count(w, keys);
    bool hashed = !HAS(w, keys_kind) || !GET_BYTE(w, keys, keys_kind);
    *dict = (struct dict){
        .keys = keys,
        .entries = keys + w->layout->keys_indices + slots * index_width(slots),
        .count = GET_WORD(w, keys, keys_count),
        .values = values ? values + w->layout->values_items : 0,
        .entry_size = hashed ? 3 * WORD : 2 * WORD,
    };
    w->torn |= dict->count > slots;
    return !w->torn;
}

bool dict_open(struct walker *w, u64 object, struct dict *dict) {
    if (!object || kind_of(w, object) != DICT)
        return false;
    keys_open(w, GET_WORD(w, object, dict_keys), GET_WORD(w, object, dict_values), dict);
    dict->used = GET_WORD(w, object, dict_used);
    w->torn |= dict->used > dict->count; /* the dict is in the middle of a resize or an insertion */
    return !w->torn;
}

/* Every kind of entry ends in the key and the value. */
u64 dict_key(struct walker *w, const struct dict *dict, u64 index) {
    return read_word(w, dict->entries + (index + 1) * dict->entry_size - 2 * WORD);
}

u64 dict_value(struct walker *w, const struct dict *dict, u64 index) {
    return read_word(w, dict->values ? dict->values + index * WORD
                                     : dict->entries + (index + 1) * dict->entry_size - WORD);
}

static u64 value_if_named(struct walker *w, const struct dict *dict, u64 index, const struct name *name) {
    u64 key = dict_key(w, dict, index);
    return key && str_matches(w, key, name) ? dict_value(w, dict, index) : 0;
}

/* A string's hash depends on the target's secret seed, so a name is found by scanning the entries. */
static u64 search(struct walker *w, const struct dict *dict, struct name *name, u64 max_scan) {
    u64 count = MIN(dict->count, max_scan), value;
    if (!name->is_prefix && name->hint < count && (value = value_if_named(w, dict, name->hint, name)))
        return value;
    for (u64 i = 0; i < count && !w->torn; i++)
        if ((value = value_if_named(w, dict, i, name))) {
            name->hint = i;
            return value;
        }
    return 0;
}

u64 dict_by_name(struct walker *w, u64 object, struct name *name, u64 max_scan) {
    struct dict dict;
    return dict_open(w, object, &dict) ? search(w, &dict, name, max_scan) : 0;
}

/* Follows CPython's own probe sequence. */
static u64 dict_by_hash(struct walker *w, const struct dict *dict, u64 hash,
                        bool (*is_wanted)(struct walker *w, u64 key, u64 wanted), u64 wanted) {
    u64 slots = slot_count(w, dict->keys), width = index_width(slots), empty = UINT64_MAX >> (64 - 8 * width);
    u64 perturb = hash, slot = hash;
    for (int probes = 0; probes < MAX_PROBES && !w->torn; probes++) {
        u64 index = 0, key;
        slot &= slots - 1;
        read_bytes(w, dict->keys + w->layout->keys_indices + slot * width, &index, width);
        if (index == empty)
            break;
        if (index < dict->count &&
            (dict->entry_size == 2 * WORD || read_word(w, dict->entries + index * dict->entry_size) == hash) &&
            (key = dict_key(w, dict, index)) && is_wanted(w, key, wanted))
            return dict_value(w, dict, index);
        perturb >>= 5;
        slot = 5 * slot + perturb + 1;
    }
    return 0;
}

u64 dict_by_number(struct walker *w, u64 object, i64 number) {
    struct dict dict;
    if (!dict_open(w, object, &dict) || dict.entry_size != 3 * WORD)
        return 0;
    return dict_by_hash(w, &dict, number == -1 ? (u64)-2 : (u64)(number % (i64)HASH_MODULUS), int_equals, number);
}

static bool str_has_hash(struct walker *w, u64 object, u64 hash) {
    return kind_of(w, object) == STR && GET_WORD(w, object, str_hash) == hash;
}

u64 dict_by_str(struct walker *w, u64 object, u64 key) {
    struct dict dict;
    u64 hash = key ? GET_WORD(w, key, str_hash) : 0;
    return key && dict_open(w, object, &dict) ? dict_by_hash(w, &dict, hash, str_has_hash, hash) : 0;
}

u64 object_item(struct walker *w, u64 sequence, enum kind kind, i64 index) {
    u64 size = size_of(w, sequence), at = index < 0 ? size + index : (u64)index;
    if (at >= size)
        return 0;
    u64 items = kind == TUPLE ? sequence + w->layout->tuple_items : GET_WORD(w, sequence, list_items);
    return read_word(w, items + at * WORD);
}

struct name_cache *name_cache(struct walker *w, struct name *name) {
    struct name_cache *cache = &name->cache[w->layout->serial % CACHED_TARGETS];
    if (cache->target != w->layout->serial || cache->cache_epoch != w->cache_epoch)
        *cache = (struct name_cache){.target = w->layout->serial, .cache_epoch = w->cache_epoch};
    return cache;
}

/* Returns the name's cache, after resetting its `class` part unless that describes this version of this class. */
static struct name_cache *class_cache(struct walker *w, struct name *name, u64 type) {
    struct name_cache *cache = name_cache(w, name);
    u64 version = (u32)GET_INT(w, type, type_version);
    /* When a class changes, 3.9 clears this flag and leaves the stale version in place. */
    if (HAS(w, frame_lasti) && !(GET_WORD(w, type, type_flags) & VALID_VERSION))
        version = 0;
    if (!version || cache->class.type != type || cache->class.version != version)
        cache->class = (typeof(cache->class)){type, version, ABSENT, ABSENT, false};
    return cache;
}

static u64 managed_attribute(struct walker *w, u64 object, u64 type, u64 flags, struct name *name) {
    u64 dict = read_word(w, object - w->layout->managed_dict), values = 0;
    if (dict & 1) /* on 3.12, an odd word here is the address of the values, less one */
        values = dict + 1;
    else if (dict)
        return dict_by_name(w, dict, name, MAX_SCAN);
    else if (HAS(w, managed_values))
        values = read_word(w, object - w->layout->managed_values);
    else if (HAS(w, flag_inline_values) && flags & w->layout->flag_inline_values) {
        values = object + GET_WORD(w, type, type_basicsize);
        if (!GET_BYTE(w, values, values_valid))
            return 0;
    }
    if (!values)
        return 0;
    u64 found = 0;
    struct name_cache *cache = class_cache(w, name, type);
    if (cache->class.shared_index != ABSENT) /* a class's shared keys only grow, so the index stays valid */
        found = read_word(w, values + w->layout->values_items + WORD * cache->class.shared_index);
    struct dict shared;
    if (!found && keys_open(w, GET_WORD(w, type, type_shared_keys), values, &shared) &&
        (found = search(w, &shared, name, MAX_SCAN)) && !w->torn && !name->is_prefix)
        cache->class.shared_index = name->hint;
    return found;
}

static u64 own_attribute(struct walker *w, u64 object, u64 type, struct name *name) {
    u64 flags = GET_WORD(w, type, type_flags);
    if (HAS(w, flag_managed_dict) && flags & w->layout->flag_managed_dict)
        return managed_attribute(w, object, type, flags, name);
    u64 offset = GET_WORD(w, type, type_dictoffset);
    if (!offset)
        return 0;
    if ((i64)offset < 0) { /* a negative offset counts from the end of an object of variable size */
        bool negative;
        u64 count = flags & INT_SUBCLASS ? digit_count(w, object, &negative) : size_of(w, object);
        u64 size = GET_WORD(w, type, type_basicsize) + count * GET_WORD(w, type, type_itemsize);
        offset += (size + WORD - 1) / WORD * WORD;
    }
    return dict_by_name(w, read_word(w, object + offset), name, MAX_SCAN);
}

static u64 member_value(struct walker *w, u64 member, u64 object) {
    i32 type = GET_INT(w, member, member_type);
    return type == MEMBER_OBJECT || type == MEMBER_OBJECT_EX ? read_word(w, object + GET_WORD(w, member, member_offset))
                                                             : 0;
}

/* Reads a field that a type written in C exposes, such as a method's __self__. */
static u64 c_member(struct walker *w, u64 object, u64 type, const struct name *name) {
    u64 member = GET_WORD(w, type, type_members), text;
    for (int i = 0; member && i < MAX_MEMBERS && (text = read_word(w, member)); i++, member += w->layout->member_size) {
        u32 same = 0;
        while (same < name->length && read_byte(w, text + same) == name->chars[same] && name->chars[same])
            same++;
        if (same == name->length && (name->is_prefix || !read_byte(w, text + same)))
            return member_value(w, member, object);
    }
    return 0;
}

/* Resolves a class attribute for an instance: to a slot's value, a namedtuple's field, or else the attribute itself. */
static u64 bind(struct walker *w, u64 entry, u64 object, struct name_cache *cache) {
    u64 type = type_of(w, entry);
    if (type == w->layout->member_descriptor_type) {
        u64 member = GET_WORD(w, entry, descriptor_member), value = member_value(w, member, object);
        if (value && !w->torn)
            cache->class.slot_offset = GET_WORD(w, member, member_offset);
        return value;
    }
    if (kind_of(w, object) == TUPLE &&
        (type_is_named(w, type, "_collections._tuplegetter") || type_is_named(w, type, "collections._tuplegetter")))
        return object_item(w, object, TUPLE, bounded(w, GET_WORD(w, entry, object_header)));
    return entry;
}

u64 object_attribute(struct walker *w, u64 object, struct name *name) {
    u64 type = type_of(w, object), found = own_attribute(w, object, type, name);
    if (found)
        return found;
    if (!(GET_WORD(w, type, type_flags) & HEAP_TYPE))
        return c_member(w, object, type, name);
    struct name_cache *cache = class_cache(w, name, type);
    if (cache->class.slot_offset != ABSENT)
        return read_word(w, object + cache->class.slot_offset);
    if (cache->class.lacks_it)
        return 0;
    u64 bases = GET_WORD(w, type, type_mro);
    for (i64 i = 0; bases && i < MAX_BASES && (type = object_item(w, bases, TUPLE, i)); i++)
        if (GET_WORD(w, type, type_flags) & HEAP_TYPE &&
            (found = dict_by_name(w, GET_WORD(w, type, type_dict), name, MAX_SCAN)))
            return bind(w, found, object, cache);
    cache->class.lacks_it = !w->torn;
    return 0;
}

u64 object_lookup(struct walker *w, u64 object, struct name *name) {
    enum kind kind = kind_of(w, object);
    if (name->is_number && (kind == TUPLE || kind == LIST))
        return object_item(w, object, kind, name->number);
    if (kind == DICT) {
        u64 found = name->is_number ? dict_by_number(w, object, name->number) : 0;
        if (found || (found = dict_by_name(w, object, name, MAX_SCAN)) || type_of(w, object) == w->layout->dict_type)
            return found;
    }
    return object_attribute(w, object, name);
}

void *append_value(struct buffer *out, enum tag tag, bool cut, u32 size) {
    struct value_head *head = buffer_extend(out, sizeof *head + size);
    *head = (struct value_head){tag, cut, size};
    return head + 1;
}

void append_punctuation(struct buffer *out, char mark) {
    *(char *)append_value(out, TAG_MARK, false, 1) = mark;
}

static void copy_value(struct walker *w, enum tag tag, bool cut, u64 address, u32 size, struct buffer *out) {
    read_bytes(w, address, append_value(out, tag, cut, size), size);
}

void copy_str(struct walker *w, u64 object, u64 max_length, struct buffer *out) {
    w->torn |= kind_of(w, object) != STR;
    struct text text = text_of(w, object);
    copy_value(w, text.width, text.length > max_length, text.data, MIN(text.length, max_length) * text.width, out);
}

void copy_bytes(struct walker *w, u64 object, u64 max_size, struct buffer *out) {
    u64 size = size_of(w, object);
    copy_value(w, TAG_BYTES, size > max_size, object + w->layout->bytes_data, MIN(size, max_size), out);
}

static bool copy_int(struct walker *w, u64 object, enum tag tag, struct buffer *out) {
    bool negative;
    u64 count = digit_count(w, object, &negative);
    if (count > MAX_DIGITS || (negative && tag == TAG_UUID))
        return false;
    copy_value(w, negative ? TAG_NEGATIVE : tag, false, object + w->layout->int_digits, 4 * count, out);
    return true;
}

void copy_type_name(struct walker *w, u64 object, struct buffer *out) {
    u64 text = GET_WORD(w, type_of(w, object), type_name), length = 0;
    while (length < MAX_TYPE_NAME && read_byte(w, text + length))
        length++;
    copy_value(w, TAG_BYTES, false, text, length, out);
}

static bool copy_uuid(struct walker *w, u64 object, struct buffer *out) {
    w->uuid_int.chars = U"int";
    w->uuid_int.length = 3;
    u64 number = object_attribute(w, object, &w->uuid_int);
    return number && kind_of(w, number) == INT && copy_int(w, number, TAG_UUID, out);
}

bool copy_scalar(struct walker *w, u64 object, u64 max_length, struct buffer *out) {
    u64 type = type_of(w, object);
    enum kind kind;
    if (object == w->layout->none)
        append_value(out, TAG_NONE, false, 0);
    else if (type == w->layout->bool_type)
        append_value(out, object == w->layout->true_object ? TAG_TRUE : TAG_FALSE, false, 0);
    else if (type == w->layout->float_type)
        copy_value(w, TAG_FLOAT, false, object + w->layout->float_value, sizeof(double), out);
    else if ((kind = kind_of(w, object)) == STR)
        copy_str(w, object, max_length, out);
    else if (kind == BYTES)
        copy_bytes(w, object, max_length, out);
    else if (kind == INT)
        return copy_int(w, object, TAG_INT, out);
    else
        return type_is_named(w, type, "UUID") && copy_uuid(w, object, out);
    return true;
}
