/* Decodes Python objects in the open snapshot. An object is represented by its address, and 0 means "none found". */
#pragma once
#include "snapshot.h"

enum kind { OTHER, STR, INT, BYTES, DICT, TUPLE, LIST };

struct dict {
    u64 keys, entries, count, used; /* `count` includes deleted entries, and `used` does not */
    u64 values; /* the array of values of a split dict; otherwise 0 */
    u64 entry_size;
};

#define MAX_BASES 64
#define REFERENCE_TAGS 3 /* from 3.14 on, a frame keeps flags in its references' low bits */

u64 bounded(struct walker *w, u64 length); /* a length that no object can have tears the snapshot, and gives 0 */
u64 type_of(struct walker *w, u64 object);
u64 size_of(struct walker *w, u64 object);
u64 object_item(struct walker *w, u64 sequence, enum kind kind, i64 index); /* a negative index counts from the end */
enum kind kind_of(struct walker *w, u64 object);
bool is_class(struct walker *w, u64 object);
u64 digit_count(struct walker *w, u64 object, bool *negative);
u64 unsigned_int(struct walker *w, u64 object); /* the value of an int from 0 to 2^60 - 1, or else ABSENT */
bool c_string_equals(struct walker *w, u64 text, const char *name);
bool type_is_named(struct walker *w, u64 type, const char *name);
bool derives_from(struct walker *w, u64 object, const char *name); /* whether its type or a base has this name */
/* Copies a string's characters and returns their count, or 0 if there are more than `most`. */
u32 str_copy_chars(struct walker *w, u64 object, u32 *chars, u32 most);
bool str_matches(struct walker *w, u64 object, const struct name *name);
/* These hash the characters, so a string and a name with the same text have the same digest. */
u64 str_digest(struct walker *w, u64 object);
u64 name_digest(const struct name *name);
/* Whether the string equals `name`, or ends in the separator followed by `name`. */
bool str_ends_in(struct walker *w, u64 object, u32 separator, const struct name *name);

bool dict_open(struct walker *w, u64 object, struct dict *dict);
bool keys_open(struct walker *w, u64 keys, u64 values, struct dict *dict); /* of a dict or an instance */
u64 dict_search(struct walker *w, const struct dict *dict, struct name *name, u64 max_scan);
u64 dict_key(struct walker *w, const struct dict *dict, u64 index);
u64 dict_value(struct walker *w, const struct dict *dict, u64 index);
u64 dict_by_name(struct walker *w, u64 object, struct name *name, u64 max_scan);
u64 dict_by_number(struct walker *w, u64 object, i64 number);
u64 dict_by_str(struct walker *w, u64 object, u64 key); /* `key` is a string in the target, already hashed */
u64 dict_by_identity(struct walker *w, u64 object, u64 key); /* for a key that has object's own hash */

/* Appends the head of a wire value, and returns where to write its `size` bytes. */
void *append_value(struct buffer *out, enum tag tag, bool cut, u32 size);
void append_punctuation(struct buffer *out, char mark); /* a TAG_MARK value: our own text, not the target's */
/* These append the object as a wire value. copy_int returns false for one that is too large. */
void copy_str(struct walker *w, u64 object, u64 max_length, struct buffer *out);
void copy_bytes(struct walker *w, u64 object, u64 max_size, struct buffer *out);
bool copy_int(struct walker *w, u64 object, enum tag tag, struct buffer *out);
void copy_value(struct walker *w, enum tag tag, bool cut, u64 address, u32 size, struct buffer *out);
void copy_class_name(struct walker *w, u64 type, struct buffer *out);
