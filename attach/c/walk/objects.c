#include "objects.h"

/* Type flags, which are part of CPython's stable ABI. */
#define INT_SUBCLASS (1u << 24)
#define LIST_SUBCLASS (1u << 25)
#define TUPLE_SUBCLASS (1u << 26)
#define BYTES_SUBCLASS (1u << 27)
#define STR_SUBCLASS (1u << 28)
#define DICT_SUBCLASS (1u << 29)
#define TYPE_SUBCLASS (1u << 31)

#define MAX_LENGTH (1ull << 40)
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

bool is_class(struct walker *w, u64 object) {
    return GET_WORD(w, type_of(w, object), type_flags) & TYPE_SUBCLASS;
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

u64 bounded(struct walker *w, u64 length) {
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

u64 digit_count(struct walker *w, u64 object, bool *negative) {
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

bool keys_open(struct walker *w, u64 keys, u64 values, struct dict *dict) {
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
u64 dict_search(struct walker *w, const struct dict *dict, struct name *name, u64 max_scan) {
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
    return dict_open(w, object, &dict) ? dict_search(w, &dict, name, max_scan) : 0;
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

static bool is_same(struct walker *w, u64 object, u64 wanted) {
    (void)w;
    return object == wanted;
}

u64 dict_by_identity(struct walker *w, u64 object, u64 key) {
    struct dict dict;
    return key && dict_open(w, object, &dict) ? dict_by_hash(w, &dict, key >> 4 | key << 60, is_same, key) : 0;
}

u64 object_item(struct walker *w, u64 sequence, enum kind kind, i64 index) {
    u64 size = size_of(w, sequence), at = index < 0 ? size + index : (u64)index;
    if (at >= size)
        return 0;
    u64 items = kind == TUPLE ? sequence + w->layout->tuple_items : GET_WORD(w, sequence, list_items);
    return read_word(w, items + at * WORD);
}

void *append_value(struct buffer *out, enum tag tag, bool cut, u32 size) {
    struct value_head *head = buffer_extend(out, sizeof *head + size);
    *head = (struct value_head){tag, cut, size};
    return head + 1;
}

void append_punctuation(struct buffer *out, char mark) {
    *(char *)append_value(out, TAG_MARK, false, 1) = mark;
}

void copy_value(struct walker *w, enum tag tag, bool cut, u64 address, u32 size, struct buffer *out) {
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

bool copy_int(struct walker *w, u64 object, enum tag tag, struct buffer *out) {
    bool negative;
    u64 count = digit_count(w, object, &negative);
    if (count > MAX_DIGITS || (negative && tag == TAG_UUID))
        return false;
    copy_value(w, negative ? TAG_NEGATIVE : tag, false, object + w->layout->int_digits, 4 * count, out);
    return true;
}

void copy_class_name(struct walker *w, u64 type, struct buffer *out) {
    u64 text = GET_WORD(w, type, type_name), length = 0;
    while (length < MAX_TYPE_NAME && read_byte(w, text + length))
        length++;
    copy_value(w, TAG_BYTES, false, text, length, out);
}
